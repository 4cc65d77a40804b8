// The inputs above the timeline, and the keyboard on it.

import { describePhase, describeSelection, formatCommand } from "#describe";
import { createElement, getElement, setMessage } from "#dom";
import { moveSpan } from "#rounds";
import { DEFAULT_STATE, formatRounds } from "#state";

const MAX_LISTED_PHASE_COUNT = 2000;

export function connectControls(data, timeline, actions) {
  const { update, stepRounds, zoomToInterval } = actions;
  const showWholeRun = () => update({ rounds: "", time: null, lanes: null });
  const listen = (id, type, callback) => getElement(id).addEventListener(type, callback);
  listen("rounds", "input", ({ target }) => update({ rounds: target.value, time: null, lanes: null }, "rounds"));
  listen("clients", "input", ({ target }) => update({ clients: target.value, lanes: null }, "clients"));
  listen("sort", "change", ({ target }) => update({ sort: target.value, lanes: null }));
  listen("previous", "click", () => stepRounds(-1));
  listen("next", "click", () => stepRounds(1));
  listen("whole-run", "click", showWholeRun);
  listen("reset", "click", () => update(DEFAULT_STATE));
  for (const button of document.querySelectorAll("[data-client]")) {
    button.addEventListener("click", () => actions.filterClients(button.dataset.client));
  }

  const { start, end } = data.phases;
  const options = Array.from(start.slice(0, MAX_LISTED_PHASE_COUNT), (_, index) => `${index + 1}: ${describePhase(data, index)}`);
  getElement("phase").append(...["Offload phases", ...options].map((text) => createElement("option", {}, text)));
  getElement("phase").hidden = !options.length;
  listen("phase", "change", ({ target: { selectedIndex } }) =>
    selectedIndex ? zoomToInterval(start[selectedIndex - 1], end[selectedIndex - 1]) : showWholeRun(),
  );

  const moveTime = (offset, factor) => update({ time: moveSpan(timeline.timeSpan, offset, factor) }, "zoom");
  const moveLanes = (offset, factor) => update({ lanes: moveSpan(timeline.laneSpan, offset, factor) }, "zoom");
  const keyActions = {
    ArrowLeft: () => moveTime(-0.25, 1),
    ArrowRight: () => moveTime(0.25, 1),
    ArrowUp: ({ shiftKey }) => (shiftKey ? moveLanes(0, 0.5) : moveLanes(-0.25, 1)),
    ArrowDown: ({ shiftKey }) => (shiftKey ? moveLanes(0, 2) : moveLanes(0.25, 1)),
    "+": () => moveTime(0, 0.5),
    "=": () => moveTime(0, 0.5),
    "-": () => moveTime(0, 2),
    "[": () => stepRounds(-1),
    "]": () => stepRounds(1),
    Home: showWholeRun,
  };
  listen("timeline-figure", "keydown", (event) => {
    const isBrowserShortcut = (event.ctrlKey || event.metaKey || event.altKey) && !"[]".includes(event.key); // AltGr types brackets
    if (isBrowserShortcut || !Object.hasOwn(keyActions, event.key)) return;
    event.preventDefault();
    keyActions[event.key](event);
  });
}

export function showControls(data, state, view) {
  setValue("rounds", state.time ? (view.rounds ? formatRounds(view.rounds) : "") : state.rounds);
  setValue("clients", state.clients);
  const sort = view.mode === "overview" ? "id" : state.sort; // the overview's lanes are fixed
  setValue("sort", sort);
  getElement("sort").disabled = view.mode === "overview";
  const [start, end] = view.time;
  const isFramed = (time, index) => time >= start && data.phases.end[index] <= end && data.phases.end[index] - time > (end - start) / 2;
  getElement("phase").selectedIndex = state.time ? data.phases.start.findIndex(isFramed) + 1 : 0;
  const unmatched = view.unmatched.map((term) => `“${term}”`).join(" or ");
  const errors = { rounds: view.roundsError, clients: unmatched && `No client's id contains ${unmatched}. An example of an id is “${data.actors.id[0]}”.` };
  for (const [id, error] of Object.entries(errors)) {
    setMessage(`${id}-error`, error);
    getElement(id).ariaInvalid = String(Boolean(error));
  }
  setMessage("description", describeSelection(data, view.rounds, view.time));
  setMessage("notice", view.notice);
  const { command, note } = formatCommand(data, view, sort, location);
  setMessage("command", command);
  setMessage("command-note", note);
}

function setValue(id, value) {
  if (getElement(id).value !== value) getElement(id).value = value; // assigning would move the caret
}

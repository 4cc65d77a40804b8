// Draws a view into the Bokeh timeline, and turns gestures on it into changes of the state.

import { describeRectangle, formatTitle } from "#describe";
import { createElement, findModel, getElement, handleEvent } from "#dom";
import { findRoundAt, moveSpan } from "#rounds";
import { selectLaneTicks, selectRoundTicks } from "#ticks";
import { findRectangleAt, getVerticalExtent } from "#view";

const MAX_MARKED_ROUND_COUNT = 40;
const MAX_HATCHED_BAR_COUNT = 5000;
const MAX_LANE_HEIGHT = 40; // pixels
const MARGIN_FACTOR = 1.02; // so that a slot or an offload at the edge of the view is visible
const HOVER_TOLERANCE = 5; // pixels

export class Timeline {
  #plot;
  #data;
  #view;

  /** `onZoom` gets the spans of the time axis and the lane axis, and `onSelect` a round number. */
  constructor(plot, data, { onZoom, onSelect }) {
    this.#plot = plot;
    this.#data = data;
    handleEvent(plot, "rangesupdate", () => onZoom(this.timeSpan, this.laneSpan));
    handleEvent(plot, "tap", ({ x, y }) => {
      if (x < this.#axisSpan[0] || x > this.#axisSpan[1] || y > this.laneSpan[1]) return;
      const round = this.#view.rectangles?.round?.[this.#findRectangle(x, y)];
      onSelect(round > 0 && round <= data.lastRound ? round : findRoundAt(data, x));
    });
    handleEvent(plot, "mousemove", ({ x, y }) => this.#showTooltip(x, y));
    const container = getElement("timeline-figure");
    container.addEventListener("pointermove", moveTooltip);
    container.addEventListener("pointerleave", () => (getElement("tooltip").hidden = true));
  }

  /** The span of the time axis without its margins. */
  get timeSpan() {
    return moveSpan(this.#axisSpan, 0, 1 / MARGIN_FACTOR);
  }

  get #axisSpan() {
    return [this.#plot.x_range.start, this.#plot.x_range.end];
  }

  get laneSpan() {
    return [this.#plot.y_range.end, this.#plot.y_range.start];
  }

  drawView(view, laneSpan) {
    const plot = this.#plot;
    this.#view = view;
    const [top, bottom] = laneSpan ?? [0, Math.max(view.lanes.edges.at(-1), plot.frame_height / MAX_LANE_HEIGHT)];
    const [start, end] = moveSpan(view.time, 0, MARGIN_FACTOR);
    plot.x_range.setv({ start, end });
    plot.y_range.setv({ start: bottom, end: top });
    plot.title.text = new plot.title.text.constructor({ text: formatTitle(this.#data, view) });
    getElement("tooltip").hidden = true;
    this.#drawBars();
    const criticalLanes = this.#markRounds(top + (6 * (bottom - top)) / plot.frame_height);
    this.#setTicks("lane", selectLaneTicks(view.lanes, [top, bottom], plot.frame_height, criticalLanes));
    this.#setTicks("round", selectRoundTicks(this.#data, view.time, plot.inner_width));
  }

  #drawBars() {
    const [data, view] = [this.#data, this.#view];
    data.kinds.forEach(({ name, hatch }, kind) => {
      const indices = view.drawn.filter((index) => view.rectangles.kind[index] === kind);
      const extents = Array.from(indices, (index) => getVerticalExtent(data, view, index));
      findModel(this.#plot, name).glyph.hatch_pattern = (indices.length <= MAX_HATCHED_BAR_COUNT && hatch) || null;
      this.#setColumns(`${name}-bars`, {
        left: Float64Array.from(indices, (index) => view.rectangles.start[index]),
        right: Float64Array.from(indices, (index) => view.rectangles.end[index]),
        top: Float64Array.from(extents, (extent) => extent[0]),
        bottom: Float64Array.from(extents, (extent) => extent[1]),
        alpha: Float64Array.from(indices, (index) => (view.mode === "bars" && view.isFaded(index) ? 0.2 : 1)),
      });
    });
  }

  /** Mark the offload phases and, among few rounds, how each one ended. Return the lanes that ended them. */
  #markRounds(phaseY) {
    const [{ rounds, phases, actors, bars }, view] = [this.#data, this.#view];
    this.#setColumns("phases", { x: phases.start.map((start, index) => (start + phases.end[index]) / 2), y: phases.start.map(() => phaseY) });
    const [first, last] = view.rounds ?? [1, Infinity];
    const inView = [...rounds.end.keys()].slice(Math.max(first - 1, 0), last);
    const marked = inView.length <= MAX_MARKED_ROUND_COUNT ? inView : [];
    this.#setColumns("round-ends", { x: marked.map((index) => rounds.end[index]) });
    const formulaEnds = marked.map((index) => rounds.end[index] - rounds.duration[index] + rounds.formula?.[index]);
    this.#setColumns("formula-ends", { x: formulaEnds.filter(Number.isFinite) });
    const points = [];
    for (const index of view.mode === "bars" && rounds.cause ? marked : []) {
      const actor = actors.id.indexOf(rounds.endedBy[index]);
      const lane = view.laneByActor[actor];
      if (!(lane >= 0) || ["tie", "deadline"].includes(rounds.cause[index])) continue;
      const own = view.drawn.filter((bar) => bars.actor[bar] === actor && bars.round[bar] === index + 1);
      const x = own.reduce((end, bar) => Math.max(end, bars.end[bar]), 0);
      points.push({ lane, x, y: (view.lanes.edges[lane] + view.lanes.edges[lane + 1]) / 2 });
    }
    this.#setColumns("critical", { x: points.map(({ x }) => x), y: points.map(({ y }) => y) });
    return points.map(({ lane }) => lane);
  }

  #setColumns(name, columns) {
    findModel(this.#plot, name)?.setv({ data: columns });
  }

  #setTicks(name, ticks) {
    const positions = ticks.map(({ tick }) => tick);
    this.#setColumns(`${name}-labels`, { tick: positions, label: ticks.map(({ label }) => label) });
    findModel(this.#plot, `${name}-ticker`).setv({ ticks: positions }, { check_eq: false });
  }

  #findRectangle(x, y) {
    const [[start, end], [top, bottom]] = [this.#axisSpan, this.laneSpan];
    if (x < start || x > end || y < top || y > bottom) return -1;
    return findRectangleAt(this.#data, this.#view, x, y, (HOVER_TOLERANCE * (end - start)) / this.#plot.inner_width);
  }

  #showTooltip(x, y) {
    const index = this.#findRectangle(x, y);
    const fields = index < 0 ? [] : describeRectangle(this.#data, this.#view, index);
    const tooltip = getElement("tooltip");
    tooltip.replaceChildren(...fields.flatMap(([name, value]) => [createElement("dt", {}, name), createElement("dd", {}, value)]));
    tooltip.hidden = index < 0;
  }
}

/** Keep the tooltip beside the pointer, on the side with more room. */
function moveTooltip({ clientX, clientY }) {
  const [x, y] = [clientX > innerWidth / 2, clientY > innerHeight / 2].map((isFar) => (isFar ? "calc(-100% - 14px)" : "14px"));
  Object.assign(getElement("tooltip").style, { left: `${clientX}px`, top: `${clientY}px`, translate: `${x} ${y}` });
}

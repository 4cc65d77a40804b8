// The report's script modules that do not touch the page. test_report.py runs this file.

import assert from "node:assert/strict";
import { test } from "node:test";

const importModule = (name) => import(`../../eafl_des/plots/report/script/${name}.js`);
const { matchClients } = await importModule("clients");
const { formatCommand } = await importModule("describe");
const { findNearestRound } = await importModule("round_chart");
const { findRoundsInSpan } = await importModule("rounds");
const { DEFAULT_STATE, decodeState, encodeState, parseRounds, stepRounds } = await importModule("state");
const { sortRows } = await importModule("table");
const { selectLaneTicks } = await importModule("ticks");

test("the state survives the fragment, and a damaged fragment gives the defaults", () => {
  const state = { ...DEFAULT_STATE, rounds: "2:3", clients: "a&b=#,c d%", sort: "share", time: [-1e-7, 0.1] };
  assert.deepEqual(decodeState(encodeState(state)), state);
  assert.deepEqual(decodeState("#time=5:1&lanes=x&sort=size&other=1"), DEFAULT_STATE);
});

test("rounds are parsed or rejected with a reason", () => {
  const expected = { "": null, 0: [0, 0], " 2 - 4 ": [2, 4], "3:": [3, 9], ":2": [0, 2], "8:99": [8, 9] };
  for (const [text, range] of Object.entries(expected)) assert.deepEqual(parseRounds(text, 9), { range, error: "" });
  for (const text of ["x", "1.5", "-1", "10", "4:2", "1:2:3"]) assert.notEqual(parseRounds(text, 9).error, "");
});

test("a range steps by its length and stops at the run's ends", () => {
  assert.deepEqual(stepRounds([2, 4], 1, 20), [5, 7]);
  assert.deepEqual(stepRounds([2, 4], 1, 5), [3, 5]);
  assert.deepEqual(stepRounds([1, 2], -1, 5), [0, 1]);
  assert.deepEqual(stepRounds(null, -1, 5), [5, 5]);
});

test("an id selects only its client, and a part selects every client that contains it", () => {
  const actors = { id: ["c1", "c10", "a,b", "server"], isClient: [1, 1, 1, 0] };
  assert.deepEqual(matchClients("c1", actors).indices, [0]);
  assert.deepEqual(matchClients("C", actors).indices, [0, 1]);
  assert.deepEqual(matchClients("a,b", actors).indices, [2]);
  assert.deepEqual(matchClients("c10, server", actors), { indices: [1], unmatched: ["server"] });
  assert.equal(matchClients(" , ", actors).indices, null);
});

test("a time span names the rounds that it shows", () => {
  const data = { views: { end: [4, 10, 16, 22] }, lastRound: 3, totalTime: 22 };
  assert.deepEqual(findRoundsInSpan(data, [10, 16]), [2, 2]);
  assert.deepEqual(findRoundsInSpan(data, [3, 99]), [0, 3]);
  assert.equal(findRoundsInSpan(data, [-1, 22]), null);
});

test("a click near an outlier selects it", () => {
  const points = { round: [1, 2, 3], value: [1, 50, 1] };
  assert.equal(findNearestRound(points, 3, 49, [1, 1]), 2);
  assert.equal(findNearestRound(points, 7, 25, [1, 1]), 3);
});

test("missing values sort last in both directions", () => {
  const columns = [{ key: "x", getValue: (row) => [2, NaN, 10, 1][row] }];
  assert.deepEqual([...sortRows([0, 1, 2, 3], columns, "x")], [3, 0, 2, 1]);
  assert.deepEqual([...sortRows([0, 1, 2, 3], columns, "-x")], [2, 0, 3, 1]);
});

test("crowded lanes keep the labels of the prominent and the preferred ones", () => {
  const lanes = { labels: [..."abcdef"], isProminent: [0, 1, 0, 0, 0, 0], edges: [0, 1, 2, 3, 4, 5, 6] };
  assert.deepEqual(selectLaneTicks(lanes, [0, 6], 30, [4]).map(({ label }) => label), ["b", "e"]);
});

test("the command quotes the directory and the ids", () => {
  const data = { actors: { id: ["it's", "a,b"] }, limits: { staticLaneCount: 120 } };
  const view = { rounds: [2, 3], indices: [0, 1], clientOrder: [0, 1] };
  const { command } = formatCommand(data, view, "id", { protocol: "file:", pathname: "/C:/my%20run/report.html" });
  assert.equal(command, `eafl-des gantt 'C:/my run' --rounds=2:3 '--clients=it'\\''s' --clients=a,b --out=view.pdf`);
});

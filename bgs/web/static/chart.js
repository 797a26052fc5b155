// Counts as a bar chart and a table for each camera. Time that was not searched is hatched, so it is never a plain 0.

import { refine, writePeriod } from "./address.js";
import { SECOND, duration } from "./clock.js";
import { count, element, fillTable } from "./dom.js";

const EVERY = { "1s": 1, "5s": 5, "30s": 30, "1min": 60, "5min": 300, "15min": 900, "1h": 3600, "6h": 21600, "1d": 86400 };
const MOST_BARS = 50;
const MOST_LABELS = 5; // on the axis of time

/** The shortest bins that are still wide enough to read. */
export const chooseEvery = (span) => Object.keys(EVERY).find((name) => span / SECOND / EVERY[name] <= MOST_BARS) ?? "1w";

const sum = (rows, name) => rows.reduce((total, row) => total + (row[name] ?? 0), 0);
const labelOf = (row) => row.label ?? "unclassified";
const startOf = (row) => (row.start ? 1000 * Date.parse(row.start) : Math.round(row.elapsed_s * SECOND));

/** Each key with its rows. */
function grouped(rows, keyOf) {
  const groups = new Map(rows.map((row) => [keyOf(row), []]));
  for (const row of rows) groups.get(keyOf(row)).push(row);
  return [...groups];
}

export function showCounts(node, rows, cameras, query) {
  const showing = JSON.stringify([rows, query]);
  if (showing === node.showing) return; // an open table stays open while a job runs
  node.showing = showing;
  const named = (name) => [...cameras.values()].find((camera) => camera.name === name);
  const groups = grouped(rows, (row) => row.camera);
  node.replaceChildren(...groups.map(([name, own]) => figure(named(name), own, query)));
}

function figure(camera, rows, query) {
  const measures = query.line ? ["forward", "backward"] : ["entered"];
  const bins = grouped(rows, startOf);
  const tops = measures.map((name) => Math.max(1, ...bins.map(([, own]) => sum(own, name))));
  const totals = (own) => measures.map((name) => `${count(sum(own, name))} ${name}`).join(", ");
  const half = (own, name, index) => {
    const part = (row) => sized(element("i", { className: labelOf(row) }), "height", row[name] / tops[index]);
    const node = element("span", { className: name }, ...own.filter((row) => row[name]).map(part));
    node.style.flexGrow = tops[index];
    return node;
  };
  const bar = ([start, own], index) => {
    const { duration_s, not_searched_s } = own[0];
    const missed = not_searched_s ? `; ${duration(not_searched_s)} not searched` : "";
    const title = `${camera.clock.full(start)}: ${totals(own)}${missed}`;
    const hatching = sized(element("i", { className: "not-recorded" }), "width", not_searched_s / duration_s);
    // With daily hours a bin is longer than the time that was asked about.
    const stop = bins[index + 1]?.[0] ?? start + Math.max(duration_s, EVERY[query.every] ?? 0) * SECOND;
    const period = writePeriod([start, stop], camera.dated);
    const onclick = () => refine({ show: null, ...period, cameras: camera.id });
    const halves = measures.map((name, at) => half(own, name, at));
    return element("button", { title, ariaLabel: title, tabIndex: -1, onclick }, not_searched_s ? hatching : null, ...halves);
  };
  const scale = measures.map((name, index) => element("span", {}, `${count(tops[index])} ${name}`));
  const stride = Math.ceil(bins.length / MOST_LABELS);
  const tick = ([start], index) => {
    const words = [camera.clock.time(start), element("br"), camera.clock.date(start, false)];
    return index % stride ? null : sized(element("span", {}, ...words), "left", index / bins.length);
  };
  const key = (look, text) => element("span", {}, element("i", { className: look }), text);
  const keys = [...new Set(rows.map(labelOf))].map((label) => key(label, label));
  const bars = bins.map(bar);
  return element(
    "figure",
    {},
    element(
      "figcaption",
      { className: "heading" },
      element("b", {}, camera.name),
      element("span", { className: "totals" }, `${totals(rows)}, in bins of ${query.every}`),
      element("span", { className: "legend" }, ...keys, key("not-recorded", "not searched")),
    ),
    element(
      "div",
      { className: "chart" },
      element("div", { className: "range faint" }, ...scale),
      element("div", { className: "bars" }, ...bars),
      element("div", { className: "ticks faint" }, ...bins.map(tick)),
    ),
    table(camera, rows, measures, (row) => bars[bins.findIndex(([start]) => start === startOf(row))].click()),
  );
}

function sized(node, property, share) {
  node.style[property] = `${100 * share}%`;
  return node;
}

/** It is filled when it is opened. */
function table(camera, rows, measures, choose) {
  const length = (name) => (row) => (row[name] ? duration(row[name]) : "–");
  const start = (row) => element("button", { className: "link", onclick: () => choose(row) }, camera.clock.full(startOf(row)));
  const dwell = [["Mean stay", "number", length("mean_dwell_s")], ["Longest", "number", length("longest_dwell_s")]];
  const columns = [
    ["From", "when", start],
    ["Label", "", labelOf],
    ...measures.map((name) => [name[0].toUpperCase() + name.slice(1), "number", (row) => count(row[name])]),
    ...(measures.includes("entered") ? dwell : []),
    ["Not searched", "number", length("not_searched_s")],
  ];
  const node = element("table");
  const summary = element("summary", { className: "faint" }, measures.includes("entered") ? "Table, with stays" : "Table");
  return element("details", { ontoggle: () => fillTable(node, columns, rows) }, summary, node);
}

// Painting the timeline. `states` is the table in states.py.

import { element, patch } from "./dom.js";

const PADDING = 2;
const REACH = 4; // bins; a brief fault is too thin to point at
const TICK_WIDTH = 76;
const STRIPE = Array.from({ length: 18 }, (_, spot) => [spot % 6, 3 + Math.floor(spot / 6)]);
const COMB = Array.from({ length: 12 }, (_, spot) => [3 * (spot % 2), Math.floor(spot / 2)]);
const DOT = [[2, 2], [2, 3], [3, 2], [3, 3]];
const HATCH = [0, 1, 2, 3, 4, 5].map((x) => [x, 5 - x]);

function colours() {
  const style = getComputedStyle(document.body);
  return (name) => style.getPropertyValue(`--${name}`);
}

function cleared(canvas, width, height) {
  Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  return context;
}

function texture(context, ground, ink, spots) {
  const tile = element("canvas", { width: 6, height: 6 }).getContext("2d");
  tile.fillStyle = ground;
  tile.fillRect(0, 0, 6, 6);
  tile.fillStyle = ink;
  for (const [x, y] of spots) tile.fillRect(x, y, 1, 1);
  return context.createPattern(tile.canvas, "repeat");
}

/** Each stretch of equal values, as [first, stop, value]. */
function* runs(values) {
  for (let first = 0, stop = 1; stop <= values.length; stop++) {
    if (values[stop] === values[first]) continue;
    yield [first, stop, values[first]];
    first = stop;
  }
}

/** As theme.css has them. A state with no look of its own is hatched, and so never passes for quiet. */
function fillOf(context, colour, look) {
  if (look === "quiet" || look === "unreadable") return colour(look);
  if (look === "pending") return texture(context, colour(look), colour("card"), DOT);
  if (look === "blind") return texture(context, colour(look), `${colour("card")}73`, STRIPE);
  if (look === "skimmed") return texture(context, colour("card"), colour(look), COMB);
  if (look === "not-recorded") return texture(context, colour("card"), colour(look), HATCH);
  return texture(context, colour(look) || colour("unsearched"), colour("card"), HATCH);
}

export function fillLegend(node, states, lanes) {
  const occurs = (state) => lanes.some((lane) => lane?.present.some((bits) => bits & (1 << state)));
  const key = (look, text) => element("span", {}, element("i", { className: `look ${look}` }), text);
  const listed = states.filter(({ look, rare }, state) => look !== "quiet" && (!rare || occurs(state)));
  patch(node, [key("activity", "activity"), key("quiet", "quiet"), ...listed.map(({ look, name }) => key(look, name))]);
}

export function paintAxis(canvas, width, clock, [start, stop]) {
  const context = cleared(canvas, width, 22);
  context.font = `12px ${getComputedStyle(canvas).fontFamily}`;
  context.fillStyle = colours()("faint");
  for (const { time, label } of clock.ticks(start, stop, width / TICK_WIDTH)) {
    const x = Math.round(((time - start) / (stop - start)) * width);
    context.fillRect(x, 8, 1, 14);
    if (x + 5 + context.measureText(label).width < width) context.fillText(label, x + 5, 16);
  }
}

/** `lanes` were fetched for the period `fetched`, and are stretched to `period` until fresh ones come. */
export function paintLanes(canvas, [width, pitch], states, lanes, fetched, period) {
  const context = cleared(canvas, width, pitch * lanes.length);
  const colour = colours();
  const fills = states.map(({ look }) => fillOf(context, colour, look));
  const activity = colour("activity");
  const height = pitch - 2 * PADDING;
  let current = null;
  lanes.forEach((lane, row) => {
    if (!lane) return;
    const top = row * pitch + PADDING;
    const x = (bin) => {
      const time = fetched[0] + ((fetched[1] - fetched[0]) * bin) / lane.state.length;
      return Math.round(Math.max(-2, Math.min(width + 2, ((time - period[0]) / (period[1] - period[0])) * width)));
    };
    const fill = (style, first, stop, y, tall, least = 1) => {
      if (style !== current) context.fillStyle = current = style; // setting it parses the colour again
      context.fillRect(x(first), y, Math.max(least, x(stop) - x(first)), tall);
    };
    const where = (test) => [...runs(lane.present.map(test))].filter(([, , found]) => found);

    for (const [first, stop, state] of runs(lane.state)) fill(fills[state], first, stop, top, height);
    // What takes only part of a bin shows as a line along the top.
    for (const [state, { look, fault }] of states.entries()) {
      if (fault) continue;
      const minor = where((bits, bin) => lane.state[bin] !== state && bits & (1 << state));
      for (const [first, stop] of minor) fill(colour(look) || colour("unsearched"), first, stop, top, 3);
    }
    for (const [first, stop, level] of runs(lane.level)) {
      const tall = Math.max(2, Math.round((height - 3) * (level / 99) ** 1.5));
      if (level) fill(activity, first, stop, top + height - tall, tall);
    }
    for (const [state, { fault }] of states.entries()) {
      if (!fault) continue;
      for (const [first, stop] of where((bits) => bits & (1 << state))) fill(fills[state], first, stop, top, height, 2);
    }
  });
}

/** One bin, in words. */
export function describeBin(states, lane, bin) {
  const word = (state) => {
    if (states[state].look === "quiet") return lane.level[bin] ? "activity" : "quiet";
    const here = lane.causes.filter(([first, last, own]) => own === state && first - REACH <= bin && bin <= last + REACH);
    return states[state].name + (here.length ? ` (${[...new Set(here.map((row) => row[3]))].slice(0, 3).join("; ")})` : "");
  };
  const near = lane.present.slice(Math.max(0, bin - REACH), bin + REACH + 1).reduce((all, bits) => all | bits);
  const holds = (state) => (states[state].fault ? near : lane.present[bin]) & (1 << state);
  const others = [...states.keys()].filter((state) => state !== lane.state[bin] && holds(state));
  return [word(lane.state[bin]), ...others.map((state) => `partly ${word(state)}`)].join(", ");
}

/** Whether there are pictures to show. Blind and skimmed ones can be checked by eye. */
export const hasFrames = (states, lane, bin) => states.some(({ frames }, state) => frames && lane.present[bin] & (1 << state));

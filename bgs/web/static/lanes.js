// Painting the timeline.

import { element } from "./dom.js";

export const STATES = ["not recorded", "analysed", "pending", "unreadable", "blind"]; // as in lanes.py
const [NOT_RECORDED, ANALYSED, PENDING, UNREADABLE, BLIND] = STATES.keys();
const PADDING = 2;
const TICK_WIDTH = 76;
const STRIPE = Array.from({ length: 18 }, (_, spot) => [spot % 6, 3 + Math.floor(spot / 6)]);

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
export function paintLanes(canvas, width, pitch, lanes, fetched, period) {
  const context = cleared(canvas, width, pitch * lanes.length);
  const colour = colours();
  const fills = {
    [NOT_RECORDED]: texture(context, colour("card"), colour("not-recorded"), [0, 1, 2, 3, 4, 5].map((x) => [x, 5 - x])),
    [ANALYSED]: colour("quiet"),
    [PENDING]: texture(context, colour("pending"), colour("card"), [[2, 2], [2, 3], [3, 2], [3, 3]]),
    [UNREADABLE]: colour("unreadable"),
    [BLIND]: texture(context, colour("blind"), `${colour("card")}73`, STRIPE),
  };
  const marks = { [NOT_RECORDED]: colour("not-recorded"), [PENDING]: colour("pending"), [ANALYSED]: colour("quiet") };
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
    for (const state of [ANALYSED, NOT_RECORDED, PENDING]) {
      const minor = where((bits, bin) => lane.state[bin] !== state && bits & (1 << state));
      for (const [first, stop] of minor) fill(marks[state], first, stop, top, 3);
    }
    for (const [first, stop, level] of runs(lane.level)) {
      const tall = Math.max(2, Math.round((height - 3) * (level / 99) ** 1.5));
      if (level) fill(activity, first, stop, top + height - tall, tall);
    }
    for (const state of [BLIND, UNREADABLE]) {
      for (const [first, stop] of where((bits) => bits & (1 << state))) fill(fills[state], first, stop, top, height, 2);
    }
  });
}

/** One bin, in words. */
export function describeBin(lane, bin) {
  const word = (state) => {
    if (state === ANALYSED) return lane.level[bin] ? "activity" : "quiet";
    const here = lane.causes.filter(([first, last, own]) => own === state && first <= bin && bin <= last);
    return STATES[state] + (here.length ? ` (${[...new Set(here.map((row) => row[3]))].slice(0, 3).join("; ")})` : "");
  };
  const others = [...STATES.keys()].filter((state) => state !== lane.state[bin] && lane.present[bin] & (1 << state));
  return [word(lane.state[bin]), ...others.map((state) => `partly ${word(state)}`)].join(", ");
}

/** Whether there are pictures to show. Blind ones can be checked by eye. */
export const hasFrames = (lane, bin) => Boolean(lane.present[bin] & ((1 << ANALYSED) | (1 << BLIND)));

// The address holds the whole view, as #JOB?name=value&…, and everything on show follows from it.

import { SECOND } from "./clock.js";

const listeners = [];

/** The view, as text by name. */
export function current() {
  const [, job, query] = location.hash.match(/^#?([^?]*)\??(.*)$/);
  return { ...Object.fromEntries(new URLSearchParams(query)), job };
}

function hashWith(changes) {
  const { job, ...values } = { ...current(), ...changes };
  const query = new URLSearchParams(Object.entries(values).filter(([, value]) => (value ?? "") !== ""));
  return `#${job}${String(query) ? "?" : ""}${String(query).replace(/%(2C|3A|40)/g, decodeURIComponent)}`;
}

/** Writes down what is already on show. */
export function note(changes) {
  const hash = hashWith(changes);
  if (hash !== location.hash) history.replaceState(null, "", hash);
}

/** Changes the view. An empty value removes its name. Back undoes it, unless `replace`. */
export function go(changes, { replace = false } = {}) {
  const hash = hashWith(changes);
  if (hash !== location.hash) history[replace ? "replaceState" : "pushState"](null, "", hash);
  for (const listener of listeners) listener();
}

/** Changes the question, so that its answer is shown from the top. */
export function refine(changes) {
  go({ page: null, item: null, ...(!current().moment && { at: null }), ...changes });
}

export const chooseCameras = (ids) => refine({ cameras: ids.join(","), moment: null, at: null });

export function onChange(listener) {
  listeners.push(listener);
  addEventListener("hashchange", listener);
}

/** A time as `--from` takes it: a date in UTC, or seconds. */
export const writeTime = (time, dated) => (dated ? new Date(time / 1000).toISOString() : (time / SECOND).toFixed(3));

/** What `writeTime` wrote of this kind of time, or null. */
export function readTime(text = "", dated) {
  const time = dated ? text.endsWith("Z") && 1000 * Date.parse(text) : text !== "" && Math.round(text * SECOND);
  return Number.isFinite(time) ? time : null;
}

export const writePeriod = ([start, stop], dated) => ({ from: writeTime(start, dated), to: writeTime(stop, dated) });

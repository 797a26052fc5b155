// What the address asks: the filters that apply, and a description of every filter that it holds.

import { readTime } from "./address.js";

export const SHAPES = ["region", "line"];
const NEEDS = { min_dwell: "region", direction: "line" };
const WORDS = {
  daily: (hours) => `Daily ${hours}`,
  label: (labels) => `Label: ${labels.replaceAll(",", ", ")}`,
  min_duration: (seconds) => `At least ${seconds} s`,
  min_area: (share) => `At least ${percent(share)}% of the picture`,
  id: (id) => `Id ${id}`,
  region: (name) => `Region “${name}”`,
  line: (name) => `Line “${name}”`,
  min_dwell: (seconds) => `Stays ${seconds} s`,
  direction: (direction) => `Crosses ${direction}`,
};

export const splitShape = (text) => text?.split("@") ?? [];
export const percent = (share) => Number((100 * share).toPrecision(10));
export const chosenIds = (view) => view.cameras?.split(",") ?? [];

/** The one camera that is searched, if there is only one. */
function onlyCamera(view, cameras) {
  const ids = new Set(view.cameras ? chosenIds(view) : [...cameras.values()].map((camera) => camera.layer_of));
  return ids.size === 1 ? [...ids][0] : null;
}

/**
 * Each filter as { key, name, text, idle }; `key` is its name in the address, and `idle` why it does not apply.
 * Points belong to the picture that they were drawn on, so they are kept as `region.CAMERA=POINTS`, with
 * `@TIME` for `--view` if the camera moves. A name is for all cameras.
 */
export function filtersOf(view, cameras) {
  const nameOf = (id) => cameras.get(id)?.name ?? id;
  const when = (text) => {
    const camera = [...cameras.values()].find(({ dated }) => readTime(text, dated) !== null);
    return camera ? camera.clock.full(readTime(text, camera.dated)) : text;
  };
  const filters = [];
  const add = (key, name, text, idle) => filters.push({ key, name, text, idle });
  const ids = chosenIds(view);
  if (ids.length) add("cameras", "cameras", ids.length > 3 ? `${ids.length} cameras` : ids.map(nameOf).join(", "));
  if (view.from) add("from", "start", `From ${when(view.from)}`);
  if (view.to) add("to", "end", `To ${when(view.to)}`);

  const unused = view.show === "suppressed" ? "not for this list" : null;
  for (const key of Object.keys(view)) {
    const [, name, id] = key.match(/^(region|line)\.(.+)$/) ?? [];
    const elsewhere = id === onlyCamera(view, cameras) ? null : "only with that camera alone";
    if (name) add(key, name, `${name === "line" ? "Line" : "Region"} on ${nameOf(id)}`, unused ?? elsewhere);
  }
  for (const [name, describe] of Object.entries(WORDS)) {
    const applied = (other) => filters.some((filter) => filter.name === other && !filter.idle);
    const lacking = NEEDS[name] && !applied(NEEDS[name]) ? `needs a ${NEEDS[name]}` : null;
    if (view[name]) add(name, name, describe(view[name]), unused ?? lacking ?? (applied(name) ? "replaced" : null));
  }
  return filters;
}

/** The arguments of the server's `Search`. */
export function searchOf(view, cameras) {
  const applied = filtersOf(view, cameras).filter(({ idle }) => !idle);
  const search = { job: view.job };
  for (const { key, name } of applied) {
    const [value, time] = key.includes(".") ? splitShape(view[key]) : [view[key]];
    Object.assign(search, { [name]: value }, time && { view: time });
  }
  return search;
}

const FIELDS = { label: "Label", daily: "Daily", every: "Every", from: "From", to: "To", line: "line", region: "region" };

/** A remark made for the command line, as the page says it. */
export function sentence(remark) {
  const text = remark
    .replace(/ \(see (`[^`]*`|--view|index\.csv)\)|; see `[^`]*`/g, "")
    .replace(/(^| )--(label|daily|every|from|to|line|region|camera)\b/g, (_, gap, flag) => gap + (FIELDS[flag] ?? flag))
    .replace(/`(.*?)`/g, "“$1”");
  return `${/^\S+: /.test(text) ? text[0] : text[0].toUpperCase()}${text.slice(1)}.`; // a camera keeps its spelling
}

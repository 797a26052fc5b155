// A page of events or changes, as a list or a grid. Each thumbnail costs a decode, so it waits to come into view.

import { go } from "./address.js";
import { ask } from "./api.js";
import { SECOND, duration } from "./clock.js";
import { element } from "./dom.js";

const THUMBNAILS_AT_ONCE = 2; // frames must not wait behind them

export class List {
  rows = [];
  items = new Map(); // by their rows as text, so that pictures and the focus outlast a refresh
  wanted = new Set(); // places in view that have no picture yet
  fetching = 0;
  observer = new IntersectionObserver((entries) => {
    for (const { target, isIntersecting } of entries) this.wanted[isIntersecting ? "add" : "delete"](target);
    this.#illustrate();
  });

  constructor(node) {
    this.node = node;
  }

  get focused() {
    return this.node.contains(document.activeElement);
  }

  get columns() {
    return getComputedStyle(this.node).gridTemplateColumns.split(" ").length;
  }

  fill(rows, job, cameras) {
    const [before, focus] = [this.items, this.focused && document.activeElement];
    if (rows[0]?.key !== this.rows[0]?.key) this.node.scrollTop = 0;
    this.rows = rows;
    this.items = new Map();
    for (const row of rows) {
      const text = JSON.stringify([job, row]);
      this.items.set(text, before.get(text) ?? this.#item(row, job, cameras.get(row.camera), cameras.size > 1));
    }
    this.node.replaceChildren(...this.items.values());
    if (focus) focus.focus({ preventScroll: true });
    this.observer.disconnect();
    this.wanted.clear();
    for (const place of this.node.querySelectorAll(".thumbnail")) if (place.query) this.observer.observe(place);
  }

  /** The chosen row is the list's one stop for the Tab key, and is scrolled to. */
  mark(key) {
    const index = this.rows.findIndex((row) => row.key === key);
    const items = [...this.node.children];
    items.forEach((item, own) => {
      Object.assign(item, { ariaCurrent: String(own === index), tabIndex: own === Math.max(0, index) ? 0 : -1 });
    });
    if (index < 0 || key === this.marked) return;
    this.marked = key;
    const { offsetTop, offsetHeight } = items[index];
    const lowest = offsetTop + offsetHeight - this.node.clientHeight;
    this.node.scrollTop = Math.min(offsetTop, Math.max(lowest, this.node.scrollTop));
  }

  choose(row, { replace = false, focused = false } = {}) {
    go({ item: row.key, moment: null, at: null }, { replace });
    const item = this.node.querySelector("[aria-current=true]");
    if (focused) item?.focus({ preventScroll: true });
    item?.scrollIntoView({ block: "nearest" });
    document.querySelector("#player .screen").scrollIntoView({ block: "nearest" });
  }

  #item(row, job, camera, named) {
    const place = (time, backwards) => {
      const query = { job, camera: row.camera, time, backwards, box: row.box };
      return element("span", { className: "thumbnail", query });
    };
    const pictures = row.change ? beforeAndAfter(row, camera).map((moment) => place(...moment)) : [place(row.time)];
    const time = row.change ? row.time : row.start;
    const length = duration((row.end - row.start) / SECOND);
    const area = row.area && `${(100 * row.area).toLocaleString("en", { maximumSignificantDigits: 2 })}%`;
    const facts = row.change ? [row.change] : [row.label, row.cause, length, area];
    const words = [
      element("span", {}, element("b", {}, camera.clock.time(time, 1)), " ", element("small", {}, camera.clock.date(time))),
      named ? element("small", { className: "camera" }, camera.short) : null,
      element("small", {}, facts.filter(Boolean).join(" · ")),
    ];
    const properties = { className: "event", title: camera.name, row, onclick: () => this.choose(row) };
    const parts = [element("span", { className: "pictures" }, ...pictures), element("span", { className: "words" }, ...words)];
    return element("button", properties, ...parts);
  }

  #illustrate() {
    for (const place of this.wanted) {
      if (this.fetching >= THUMBNAILS_AT_ONCE) return;
      const { query } = place;
      place.query = null;
      this.wanted.delete(place);
      this.observer.unobserve(place);
      if (!query) continue;
      this.fetching++;
      thumbnail(query).then((picture) => {
        place.append(picture);
        this.fetching--;
        this.#illustrate();
      });
    }
  }
}

/** The two moments that show a change, each with whether a gap there is crossed backwards. */
export function beforeAndAfter({ start, end }, { extent: [first, last] }) {
  return [start > first ? [start, true] : [first, false], end < last ? [end, false] : [last - 1, true]];
}

export async function thumbnail(query) {
  try {
    const src = URL.createObjectURL(await ask("thumbnail", query));
    return element("img", { src, alt: "", onload: () => URL.revokeObjectURL(src) });
  } catch (error) {
    return element("span", { className: "missing", title: error.message }, "no picture");
  }
}

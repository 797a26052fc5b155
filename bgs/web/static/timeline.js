// Cameras that share a clock, side by side over a period that can be zoomed and moved.

import { chooseCameras, current, go, readTime, refine, writePeriod } from "./address.js";
import { Latest, ask } from "./api.js";
import { DAY, SECOND } from "./clock.js";
import { clamp, element, fillPager } from "./dom.js";
import { listen } from "./gestures.js";
import { describeBin, fillLegend, hasFrames, paintAxis, paintLanes } from "./lanes.js";
import { chosenIds } from "./question.js";

const CAMERAS_A_PAGE = 50;
const SETTLE_MS = 200; // a zoom has to pause this long before it enters the address, and events are searched
const HINT = "Drag or pinch to zoom; Shift-drag to move; click to see the footage, or why there is none.";

export class Timeline {
  section = document.querySelector("#timeline").content.firstElementChild.cloneNode(true);
  cameras = [];
  page = 0;
  ends = [null, null]; // of the period; null for that of the footage
  fetched = { lanes: {}, period: [0, 1] };

  /** `states` is the table in states.py. */
  constructor(job, clock, states) {
    Object.assign(this, { job, clock, states, dated: Boolean(clock.zone) });
    const part = (selector) => this.section.querySelector(selector);
    Object.assign(this, { part, plot: part(".plot"), hint: part(".hint") });
    this.requests = new Latest(this.section, (message) => (this.hint.textContent = message));
    part("h2").textContent = this.dated ? "Activity" : "Activity, undated";
    part(".in").onclick = () => this.zoom(1 / 3, 0.5);
    part(".out").onclick = () => this.zoom(3, 0.5);
    part(".all").onclick = () => this.moveTo(...this.whole);
    this.explain(null);
    listen(this);
    new ResizeObserver(() => this.width !== this.plot.clientWidth && this.#load()).observe(this.plot);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.#paint());
  }

  get period() {
    const [from, to] = this.ends;
    const [first, last] = this.whole;
    const start = from ?? (to !== null && to <= first ? to - (last - first) : first);
    const stop = to ?? last;
    return [start, stop > start ? stop : start + (last - first)];
  }

  get shown() {
    return this.cameras.slice(this.page * CAMERAS_A_PAGE, (this.page + 1) * CAMERAS_A_PAGE);
  }

  get pitch() {
    return this.cameras.length > 10 ? 24 : 34;
  }

  setCameras(cameras) {
    const extents = cameras.flatMap((camera) => camera.extent ?? []);
    const start = extents.length ? Math.min(...extents) : 0;
    this.whole = [start, Math.max(start + SECOND, ...extents)];
    this.cameras = cameras;
    this.section.style.setProperty("--letters", Math.max(...cameras.map(({ short }) => short.length)));
    return this.#turnTo(this.page);
  }

  /** Takes its period and the chosen cameras from the address. */
  show(view) {
    const ends = [view.from, view.to].map((text) => readTime(text, this.dated));
    if (!this.settling && String(ends) !== String(this.ends)) {
      this.ends = ends;
      this.#load();
    }
    const ids = chosenIds(view);
    const first = this.cameras.findIndex(({ id }) => id === ids[0]);
    const elsewhere = first >= 0 && view.cameras !== this.chosen && !this.shown.some(({ id }) => ids.includes(id));
    this.chosen = view.cameras;
    if (elsewhere) this.#turnTo(Math.floor(first / CAMERAS_A_PAGE));
    this.#markChosen();
  }

  /** Marks the frame on show, whose camera may be another timeline's. */
  mark(camera, time) {
    this.marked = [camera, time];
    const row = this.shown.findIndex(({ id }) => id === camera?.id);
    const playhead = this.part(".playhead");
    playhead.hidden = row < 0;
    if (row < 0) return;
    playhead.style.top = `${row * this.pitch}px`;
    playhead.style.left = `${(100 * (time - this.period[0])) / (this.period[1] - this.period[0])}%`;
  }

  moveTo(start, stop) {
    const [first, last] = this.whole;
    const span = Math.round(clamp(stop - start, SECOND, last - first));
    const from = Math.round(clamp((start + stop - span) / 2, first, last - span));
    const zoomed = span < last - first;
    const period = zoomed ? writePeriod([from, from + span], this.dated) : { from: null, to: null };
    this.ends = zoomed ? [readTime(period.from, this.dated), readTime(period.to, this.dated)] : [null, null];
    this.#load();
    clearTimeout(this.settling);
    this.settling = setTimeout(() => {
      this.settling = null;
      if (this.section.isConnected) refine(period);
    }, SETTLE_MS);
  }

  /** `pivot`, a fraction of the width, stays where it is. */
  zoom(factor, pivot) {
    const zoomed = Math.max(SECOND, (this.period[1] - this.period[0]) * factor);
    const start = this.timeAt(pivot) - pivot * zoomed;
    this.moveTo(start, start + zoomed);
  }

  /** By a fraction of the width. */
  shift(fraction) {
    this.moveTo(this.timeAt(fraction), this.timeAt(1 + fraction));
  }

  across(event) {
    return clamp((event.clientX - this.plot.getBoundingClientRect().left) / this.width, 0, 1);
  }

  timeAt(across) {
    return Math.round(this.period[0] + across * (this.period[1] - this.period[0]));
  }

  /** Says what is under the pointer. */
  explain(event) {
    if (!event) this.hint.textContent = HINT;
    else this.#describe(...this.#spot(event));
  }

  click(event) {
    this.#open(...this.#spot(event));
  }

  /** Of the first chosen camera, for those who have no pointer. */
  showMiddle() {
    const ids = chosenIds(current());
    this.#open(this.shown.find(({ id }) => ids.includes(id)) ?? this.shown[0], this.timeAt(0.5));
  }

  #spot(event) {
    const row = Math.floor((event.clientY - this.plot.getBoundingClientRect().top) / this.pitch);
    return [this.shown[row], this.timeAt(this.across(event))];
  }

  /** Gives whether there are frames to see there. */
  #describe(camera, time) {
    const [start, stop] = this.fetched.period;
    const lane = start <= time && time < stop && this.fetched.lanes[camera?.id];
    if (!lane) return false;
    const bin = Math.floor(((time - start) / (stop - start)) * lane.state.length);
    this.hint.textContent = `${camera.name} · ${this.clock.full(time)} · ${describeBin(this.states, lane, bin)}`;
    return hasFrames(this.states, lane, bin);
  }

  #open(camera, time) {
    if (!this.#describe(camera, time)) return;
    go({ moment: `${camera.id},${time}`, item: null, at: null });
    document.querySelector("#player .screen").scrollIntoView({ block: "nearest" });
  }

  #markChosen() {
    const ids = chosenIds(current());
    [...this.part(".names").children].forEach(({ children: [box, name] }, row) => {
      box.checked = ids.includes(this.shown[row].layer_of);
      name.ariaCurrent = String(box.checked);
    });
  }

  #turnTo(page) {
    this.page = page;
    this.section.style.setProperty("--lane", `${this.pitch}px`);
    const row = ({ name, short, layer_of }) => {
      const others = () => chosenIds(current()).filter((id) => id !== layer_of);
      const onchange = ({ target }) => chooseCameras([...others(), ...(target.checked ? [layer_of] : [])]);
      const box = element("input", { type: "checkbox", ariaLabel: `Search ${name}`, onchange });
      return element("div", {}, box, element("button", { title: name, onclick: () => chooseCameras([layer_of]) }, short));
    };
    const listed = String(this.shown.map(({ id, short }) => id + short));
    if (listed !== this.listed) this.part(".names").replaceChildren(...this.shown.map(row));
    this.listed = listed;
    this.#markChosen();
    const paging = { total: this.cameras.length, page, size: CAMERAS_A_PAGE };
    fillPager(this.part(".pager"), paging, (other) => this.#turnTo(other));
    return this.#load();
  }

  #load() {
    this.#paint();
    const { job, period, width } = this;
    const cameras = this.shown.map(({ id }) => id);
    if (!width || !cameras.length) return;
    return this.requests.run(async () => {
      const bins = Math.min(4000, period[1] - period[0] > DAY ? Math.ceil(width / 2) : width);
      const lanes = await ask("timeline", { job, cameras, start: period[0], stop: period[1], bins });
      this.fetched = { lanes, period };
      this.#paint();
    });
  }

  #paint() {
    this.width = this.plot.clientWidth;
    const lanes = this.shown.map(({ id }) => this.fetched.lanes[id]);
    this.part(".period").textContent = this.clock.period(...this.period);
    this.part(".out").disabled = this.part(".all").disabled = this.ends.every((end) => end === null);
    fillLegend(this.part(".legend"), this.states, lanes);
    paintAxis(this.part(".axis"), this.width, this.clock, this.period);
    const size = [this.width, this.pitch];
    paintLanes(this.plot.firstElementChild, size, this.states, lanes, this.fetched.period, this.period);
    this.mark(...(this.marked ?? []));
  }
}

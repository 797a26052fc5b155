// Cameras that share a clock, side by side over a period that can be zoomed and moved.

import { Latest, ask } from "./api.js";
import { DAY, SECOND } from "./clock.js";
import { clamp, element, fillPager } from "./dom.js";
import { describeBin, hasFrames, paintAxis, paintLanes } from "./lanes.js";

const CAMERAS_A_PAGE = 50;
const CLICK_PIXELS = 4;
const HINT = "Drag to zoom in, or pinch or Ctrl-scroll; Shift-drag to move; click to see the footage.";

export class Timeline {
  section = document.querySelector("#timeline").content.firstElementChild.cloneNode(true);
  cameras = [];
  page = 0;
  zoomed = null; // the period, unless it is all the footage
  fetched = { lanes: {}, period: [0, 1] };

  /** `on` hears of a `camera` being chosen, a `moment` in one, and a new `period`. */
  constructor(job, clock, on) {
    Object.assign(this, { job, clock, on });
    const part = (selector) => this.section.querySelector(selector);
    Object.assign(this, { part, plot: part(".plot"), hint: part(".hint") });
    this.requests = new Latest(this.section, (message) => (this.hint.textContent = message));
    part("h2").textContent = clock.zone ? "Activity" : "Activity, undated";
    part(".in").onclick = () => this.zoom(1 / 3, 0.5);
    part(".out").onclick = () => this.zoom(3, 0.5);
    part(".all").onclick = () => this.moveTo(...this.whole);
    this.hint.textContent = HINT;
    this.plot.onpointerdown = (event) => this.#drag(event);
    this.plot.addEventListener("pointermove", (event) => this.#explain(event));
    this.plot.onpointerleave = () => (this.hint.textContent = HINT);
    this.plot.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });
    new ResizeObserver(() => this.width !== this.plot.clientWidth && this.#load()).observe(this.plot);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.#paint());
  }

  get period() {
    return this.zoomed ?? this.whole;
  }

  get shown() {
    return this.cameras.slice(this.page * CAMERAS_A_PAGE, (this.page + 1) * CAMERAS_A_PAGE);
  }

  get pitch() {
    return this.cameras.length > 10 ? 22 : 34;
  }

  setCameras(cameras) {
    const extents = cameras.flatMap((camera) => camera.extent ?? []);
    const start = extents.length ? Math.min(...extents) : 0;
    this.whole = [start, Math.max(start + SECOND, ...extents)];
    this.cameras = cameras;
    return this.#turnTo(this.page);
  }

  /** Marks the chosen camera, which may be another timeline's, and the frame on show. */
  mark(camera, time = null) {
    this.marked = [camera, time];
    const row = this.shown.findIndex(({ id }) => id === camera?.id);
    [...this.part(".names").children].forEach((name, index) => (name.ariaCurrent = String(index === row)));
    const playhead = this.part(".playhead");
    playhead.hidden = row < 0 || time === null;
    playhead.style.top = `${row * this.pitch}px`;
    playhead.style.left = `${(100 * (time - this.period[0])) / (this.period[1] - this.period[0])}%`;
  }

  reveal(camera, start, stop) {
    this.#turnTo(Math.floor(this.cameras.findIndex(({ id }) => id === camera.id) / CAMERAS_A_PAGE));
    const margin = Math.max(stop - start, 10 * SECOND);
    this.moveTo(start - margin, stop + margin);
  }

  moveTo(start, stop) {
    const [first, last] = this.whole;
    const span = Math.round(clamp(stop - start, SECOND, last - first));
    const from = Math.round(clamp((start + stop - span) / 2, first, last - span));
    this.zoomed = span < last - first ? [from, from + span] : null;
    this.#load();
    this.on.period(this);
  }

  /** `pivot`, a fraction of the width, stays where it is. */
  zoom(factor, pivot) {
    const span = this.period[1] - this.period[0];
    const zoomed = Math.max(SECOND, span * factor);
    const start = this.#timeAt(pivot) - pivot * zoomed;
    this.moveTo(start, start + zoomed);
  }

  #turnTo(page) {
    this.page = page;
    this.section.style.setProperty("--lane", `${this.pitch}px`);
    const name = (camera) => element("button", { title: camera.name, onclick: () => this.on.camera(camera) }, camera.name);
    this.part(".names").replaceChildren(...this.shown.map(name));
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
    this.part(".out").disabled = this.part(".all").disabled = !this.zoomed;
    paintAxis(this.part(".axis"), this.width, this.clock, this.period);
    paintLanes(this.plot.firstElementChild, this.width, this.pitch, lanes, this.fetched.period, this.period);
    this.mark(...(this.marked ?? []));
  }

  #across(event) {
    return clamp((event.clientX - this.plot.getBoundingClientRect().left) / this.width, 0, 1);
  }

  #timeAt(across) {
    return Math.round(this.period[0] + across * (this.period[1] - this.period[0]));
  }

  /** What is under the pointer. */
  #spot(event) {
    const camera = this.shown[Math.floor((event.clientY - this.plot.getBoundingClientRect().top) / this.pitch)];
    const time = this.#timeAt(this.#across(event));
    const [start, stop] = this.fetched.period;
    const lane = start <= time && time < stop ? this.fetched.lanes[camera?.id] : null;
    return { camera, time, lane, bin: lane && Math.floor(((time - start) / (stop - start)) * lane.state.length) };
  }

  #explain(event) {
    const { camera, time, lane, bin } = this.#spot(event);
    if (lane) this.hint.textContent = `${camera.name} · ${this.clock.full(time)} · ${describeBin(lane, bin)}`;
  }

  #wheel(event) {
    const sideways = event.shiftKey ? event.deltaX || event.deltaY : event.deltaX;
    if (event.ctrlKey || event.metaKey) {
      this.zoom(Math.exp(clamp(event.deltaY, -50, 50) / 100), this.#across(event));
    } else if (event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY)) {
      this.moveTo(this.#timeAt(sideways / this.width), this.#timeAt(1 + sideways / this.width));
    } else {
      return; // plain scrolling is the list's
    }
    event.preventDefault();
  }

  #drag(down) {
    if (down.button) return;
    const [from, [start, stop], brush] = [this.#across(down), this.period, this.part(".brush")];
    const swept = (event) => [from, this.#across(event)].sort((a, b) => a - b);
    const moved = (event) => Math.abs(event.clientX - down.clientX) > CLICK_PIXELS;
    this.plot.setPointerCapture(down.pointerId);
    this.plot.onpointermove = (event) => {
      const shift = (from - this.#across(event)) * (stop - start);
      if (down.shiftKey) return this.moveTo(start + shift, stop + shift);
      const [left, right] = swept(event);
      brush.hidden = !moved(event);
      Object.assign(brush.style, { left: `${100 * left}%`, width: `${100 * (right - left)}%` });
    };
    this.plot.onpointerup = this.plot.onpointercancel = (event) => {
      this.plot.onpointermove = this.plot.onpointerup = this.plot.onpointercancel = null;
      brush.hidden = true;
      if (down.shiftKey || event.type === "pointercancel") return;
      if (moved(event)) return this.moveTo(...swept(event).map((across) => this.#timeAt(across)));
      const { camera, time, lane, bin } = this.#spot(event);
      if (lane && hasFrames(lane, bin)) this.on.moment(camera, time);
      else if (camera) this.on.camera(camera);
    };
  }
}

// The heat map on a camera's background, and the filters, of which the region is drawn on it.

import { Latest, ask } from "./api.js";
import { duration } from "./clock.js";
import { clamp, fitStage, notify, plural } from "./dom.js";

const CLICK_PIXELS = 5;
const CLOSING_PIXELS = 12;

const written = (points) => points.map((point) => point.join(",")).join(" ");

export class Scene {
  section = document.querySelector("#scene");
  form = document.querySelector("#filters");
  corners = []; // of a shape that is being clicked out
  size = null; // of the source, in whose pixels regions are

  constructor(onFilter) {
    const part = (selector) => this.section.querySelector(selector);
    Object.assign(this, { part, onFilter, svg: part("svg") });
    this.requests = new Latest(this.section, (message) => notify(part(".notice"), message));
    this.form.onsubmit = (event) => event.preventDefault();
    this.form.onchange = () => this.#setRegion(this.form.region.value);
    part(".clear").onclick = () => this.#setRegion("");
    this.svg.onpointerdown = (event) => (this.down = this.size && !event.button ? event : null);
    this.svg.onpointermove = (event) => this.#preview(event);
    this.svg.onpointerup = (event) => this.#release(event);
    this.svg.onpointercancel = () => (this.down = null);
    document.addEventListener("keydown", ({ key }) => {
      if (key === "Escape" && (this.corners.length || this.form.region.value)) this.#setRegion("");
      if (key === "Enter" && this.corners.length > 2) this.#setRegion(written(this.corners));
    });
  }

  get filters() {
    const { region, min_duration, min_area } = Object.fromEntries(new FormData(this.form));
    return { region, min_duration, min_area: min_area && min_area / 100 };
  }

  show(job, camera, [start, stop]) {
    if (this.showing !== `${job} ${camera.id}`) {
      [this.showing, this.corners, this.size, this.form.region.value] = [`${job} ${camera.id}`, [], null, ""];
      this.part(".picture").hidden = this.part(".layer").hidden = true;
      this.#outline([]);
    }
    this.part(".name").textContent = camera.name;
    return this.requests.run(async (overtaken) => {
      const scene = await ask("scene", { job, camera: camera.id, start, stop });
      if (overtaken()) return;
      this.size = scene.size;
      fitStage(this.part(".stage"), scene.size ?? [16, 9], scene.pixel_aspect);
      Object.assign(this.part(".picture"), { src: scene.picture, hidden: false });
      Object.assign(this.part(".layer"), { src: scene.heat, hidden: false });
      const extent = !camera.dated ? "all" : scene.days === 1 ? "the day" : plural(scene.days, "day");
      this.part(".hottest").textContent = `covered for ${duration(scene.hottest_s)} in ${extent}`;
      this.part(".scale").hidden = !scene.hottest_s;
      const lost = scene.lost && `No background, as the footage cannot be read: ${scene.lost}.`;
      notify(this.part(".notice"), scene.size ? lost : "There are no analysed frames to show yet.");
    });
  }

  #setRegion(text) {
    this.corners = [];
    this.form.region.value = text;
    const numbers = (text.match(/-?\d+(\.\d+)?/g) ?? []).map(Number);
    this.#outline(numbers.flatMap((y, index) => (index % 2 ? [[numbers[index - 1], y]] : [])));
    this.onFilter();
  }

  #outline(points) {
    const [width, height] = this.size ?? [0, 0];
    this.part("polygon").setAttribute("points", written(points));
    this.part("path").setAttribute("d", points.length > 2 ? `M0,0 H${width} V${height} H0 Z M${written(points)} Z` : "");
  }

  #point(event) {
    const { left, top, width, height } = this.svg.getBoundingClientRect();
    const fractions = [(event.clientX - left) / width, (event.clientY - top) / height];
    return fractions.map((fraction, axis) => Math.round(clamp(fraction, 0, 1) * this.size[axis]));
  }

  /** The box that the pointer has dragged out, if it has. */
  #box(event) {
    if (!this.down || this.corners.length) return null;
    if (Math.hypot(event.clientX - this.down.clientX, event.clientY - this.down.clientY) < CLICK_PIXELS) return null;
    const [[x0, y0], [x1, y1]] = [this.#point(this.down), this.#point(event)];
    return [[x0, y0], [x1, y0], [x1, y1], [x0, y1]];
  }

  #preview(event) {
    if (this.down) this.svg.setPointerCapture(event.pointerId);
    const shape = this.corners.length ? [...this.corners, this.#point(event)] : this.#box(event);
    if (shape) this.#outline(shape);
  }

  /** A shape is closed by a click on its first corner, or a second on its last. */
  #release(event) {
    if (!this.down) return;
    const [box, point] = [this.#box(event), this.#point(event)];
    const reach = (CLOSING_PIXELS * this.size[0]) / this.svg.clientWidth;
    const near = (corner) => corner && Math.hypot(corner[0] - point[0], corner[1] - point[1]) < reach;
    this.down = null;
    if (box) this.#setRegion(written(box));
    else if (!near(this.corners[0]) && !near(this.corners.at(-1))) this.corners.push(point);
    else if (this.corners.length > 2) this.#setRegion(written(this.corners));
  }
}

// Drawing a region or a line on a picture, by pointer or by keyboard. Points are in the source's pixels.

import { clamp } from "./dom.js";

const CLICK_PIXELS = 5;
const CLOSING_PIXELS = 12;
const KEY_STEPS = 40; // across the picture
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

export const written = (points) => points.map((point) => point.join(",")).join(" ");

export class Drawing {
  corners = []; // of the shape that is being clicked out
  size = null;
  tool = "region";

  /** `onShape` is given the tool and the text of each finished shape. */
  constructor(svg, onShape) {
    Object.assign(this, { svg, onShape });
    svg.onpointerdown = (event) => (this.down = this.size && !event.button ? event : null);
    svg.onpointermove = (event) => this.#move(event);
    svg.onpointerup = (event) => this.#release(event);
    svg.onpointercancel = svg.onblur = () => this.cancel();
    svg.onkeydown = (event) => this.#press(event);
  }

  /** Drops the unfinished shape, and never a finished one. */
  cancel() {
    Object.assign(this, { corners: [], down: null, cursor: null });
    this.#sketch([]);
  }

  #finish(points) {
    this.cancel();
    this.onShape(this.tool, written(points));
  }

  #sketch(points) {
    this.svg.querySelector(".draft").setAttribute("points", written(points));
    this.svg.querySelector(".corners").setAttribute("d", points.map((point) => `M${point}h0`).join(""));
  }

  #point(event) {
    const { left, top, width, height } = this.svg.getBoundingClientRect();
    const fractions = [(event.clientX - left) / width, (event.clientY - top) / height];
    return fractions.map((fraction, axis) => Math.round(clamp(fraction, 0, 1) * this.size[axis]));
  }

  /** The box or line that the pointer has dragged out, if it has. */
  #dragged(event) {
    if (!this.down) return null;
    if (Math.hypot(event.clientX - this.down.clientX, event.clientY - this.down.clientY) < CLICK_PIXELS) return null;
    if (this.corners.length > 1) return null; // a slip of the hand must not undo a shape's corners
    const [[x0, y0], [x1, y1]] = [this.#point(this.down), this.#point(event)];
    return this.tool === "line" ? [[x0, y0], [x1, y1]] : [[x0, y0], [x1, y0], [x1, y1], [x0, y1]];
  }

  #move(event) {
    if (this.down) this.svg.setPointerCapture(event.pointerId);
    const shape = this.#dragged(event) ?? (this.corners.length ? [...this.corners, this.#point(event)] : null);
    if (shape) this.#sketch(shape);
  }

  #release(event) {
    if (!this.down) return;
    const shape = this.#dragged(event);
    this.down = null;
    if (shape) this.#finish(shape);
    else this.#place(this.#point(event));
  }

  /** A region is closed by a click on its first corner, or a second on its last. */
  #place(point) {
    const reach = (CLOSING_PIXELS * this.size[0]) / this.svg.clientWidth;
    const near = (corner) => corner && Math.hypot(corner[0] - point[0], corner[1] - point[1]) < reach;
    const closing = near(this.corners[0]) || near(this.corners.at(-1));
    if (!closing) this.corners.push(point);
    if (this.tool === "line" ? this.corners.length > 1 : closing && this.corners.length > 2) this.#finish(this.corners);
    else this.#sketch(this.corners);
  }

  #press(event) {
    const { key } = event;
    if (!this.size || !(key in ARROWS || [" ", "Enter", "Escape"].includes(key))) return;
    event.preventDefault();
    if (key === "Escape") return this.cancel();
    if (key === "Enter" && this.corners.length > 2) return this.#finish(this.corners);
    this.cursor ??= this.size.map((side) => Math.round(side / 2));
    if (!(key in ARROWS)) return this.#place(this.cursor);
    const moved = (side, axis) => this.cursor[axis] + (ARROWS[key][axis] * side * (event.shiftKey ? 5 : 1)) / KEY_STEPS;
    this.cursor = this.size.map((side, axis) => Math.round(clamp(moved(side, axis), 0, side)));
    this.#sketch([...this.corners, this.cursor]);
  }
}

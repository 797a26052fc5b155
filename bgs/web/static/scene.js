// The heat map on a camera's background, with the region and the line that are drawn on it.

import { current, go, readTime, refine, writeTime } from "./address.js";
import { Latest, ask } from "./api.js";
import { duration } from "./clock.js";
import { element, fitStage, notify, patch, plural } from "./dom.js";
import { Drawing, written } from "./drawing.js";
import { SHAPES, splitShape } from "./question.js";

const HINTS = {
  region: "Drag a box, or click the corners of a shape.",
  line: "Drag a line along the ground. Its arrow points forward.",
};

export class Scene {
  section = document.querySelector("#scene");
  form = document.querySelector("#shapes");
  written = {}; // so that a field which is being typed in is left alone

  constructor() {
    const part = (selector) => this.section.querySelector(selector);
    Object.assign(this, { part, drawing: new Drawing(part("svg"), (kind, text) => this.#set(kind, text)) });
    this.requests = new Latest(this.section, (message) => notify(part(".notice"), message));
    this.form.onsubmit = (event) => event.preventDefault();
    this.form.onchange = ({ target: { name, value } }) => {
      if (SHAPES.includes(name)) this.#set(name, value.trim());
      else refine({ [name]: value });
    };
    part(".toggle input").onchange = ({ target }) => go({ heat: target.checked ? null : "off" }, { replace: true });
    for (const button of part(".tools").children) button.onclick = () => this.#pick(button.value);
    this.#pick("region");
  }

  /** `search` has the filters that apply. */
  show(view, search, camera, [start, stop]) {
    if (`${view.job} ${camera.id}` !== this.showing) {
      this.showing = `${view.job} ${camera.id}`;
      this.drawing.size = this.time = null;
      this.drawing.cancel();
      this.part(".picture").hidden = this.part(".layer").hidden = true;
    }
    this.camera = camera;
    Object.assign(this.part(".name"), { textContent: camera.short, title: camera.name });
    this.section.classList.toggle("unmasked", view.heat === "off");
    this.section.classList.toggle("idle", !search.region && !search.line);
    this.part(".toggle input").checked = view.heat !== "off";
    this.#showShapes(view);
    // A name's points are on the camera's first frame.
    const drawn_at = search.region || search.line ? (readTime(search.view, camera.dated) ?? camera.extent?.[0]) : null;
    const query = { job: view.job, camera: camera.id, start, stop, drawn_at };
    const asked = JSON.stringify([query, camera.version]);
    if (asked === this.asked) return;
    this.asked = asked;
    return this.requests.run(async (overtaken) => {
      const scene = await ask("scene", query);
      if (!overtaken()) this.#draw(scene);
    });
  }

  #draw(scene) {
    this.drawing.size = scene.size;
    this.time = scene.time;
    fitStage(this.part(".stage"), scene.size ?? [16, 9], scene.pixel_aspect);
    Object.assign(this.part(".picture"), { src: scene.picture, hidden: false });
    Object.assign(this.part(".layer"), { src: scene.heat, hidden: false });
    const extent = !this.camera.dated ? "all" : scene.days === 1 ? "the day" : plural(scene.days, "day");
    this.part(".hottest").textContent = `covered for ${duration(scene.hottest_s)} in ${extent}`;
    this.part(".scale").hidden = !scene.hottest_s;
    const lost = scene.lost && `No background, as the footage cannot be read: ${scene.lost}.`;
    notify(this.part(".notice"), scene.size ? lost : "There are no analysed frames to show yet.");
    this.#showShapes(current());
  }

  #pick(tool) {
    this.drawing.cancel();
    this.drawing.tool = tool;
    for (const button of this.part(".tools").children) button.ariaPressed = String(button.value === tool);
    this.part(".hint").textContent = HINTS[tool];
  }

  #named(kind, text) {
    const named = this.camera.shapes[kind];
    return Object.hasOwn(named, text.toLowerCase()) ? named[text.toLowerCase()] : null;
  }

  /** Points choose the camera that they are on; a name from the job file is for every camera that has it. */
  #set(kind, text) {
    const { layer_of, dated } = this.camera;
    const time = this.time === null ? "" : `@${writeTime(1000 * Math.ceil(this.time / 1000), dated)}`;
    if (!text || this.#named(kind, text)) refine({ [kind]: text, [`${kind}.${layer_of}`]: null });
    else refine({ [kind]: null, [`${kind}.${layer_of}`]: text + time, cameras: layer_of });
  }

  #showShapes(view) {
    const values = { min_dwell: view.min_dwell, direction: view.direction };
    for (const kind of SHAPES) {
      values[kind] = splitShape(view[`${kind}.${this.camera.layer_of}`])[0] ?? view[kind];
      const names = Object.keys(this.camera.shapes[kind]).map((value) => element("option", { value }));
      patch(this.form[kind].list, names);
    }
    for (const [name, value] of Object.entries(values)) if (value !== this.written[name]) this.form[name].value = value ?? "";
    this.written = values;

    const [region, line] = SHAPES.map((kind) => this.#named(kind, values[kind] ?? "") ?? pointsIn(values[kind] ?? ""));
    const [width, height] = this.drawing.size ?? [0, 0];
    const shown = width > 0;
    this.section.classList.toggle("drawn", region.length + line.length > 0);
    this.part(".region").setAttribute("points", shown ? written(region) : "");
    this.part(".outside").setAttribute("d", shown && region.length > 2 ? `M0,0 H${width} V${height} H0 Z M${written(region)} Z` : "");
    this.part(".line").setAttribute("d", shown && line.length === 2 ? arrowed(line, width / 14) : "");
  }
}

function pointsIn(text) {
  const numbers = (text.match(/-?\d+(\.\d+)?/g) ?? []).map(Number);
  return numbers.flatMap((y, index) => (index % 2 ? [[numbers[index - 1], y]] : []));
}

/** The line, with an arrow from its middle that points forward. */
function arrowed([[x0, y0], [x1, y1]], length) {
  const scale = length / (Math.hypot(x1 - x0, y1 - y0) || 1);
  const [dx, dy] = [(x1 - x0) * scale, (y1 - y0) * scale];
  const at = (along, across) => [(x0 + x1) / 2 + along * dx - across * dy, (y0 + y1) / 2 + along * dy + across * dx];
  return `M${x0},${y0} L${x1},${y1} M${at(0, 0)} L${at(0, 1)} M${at(-0.3, 0.6)} L${at(0, 1)} L${at(0.3, 0.6)}`;
}

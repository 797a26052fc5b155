// The results of the chosen job: which camera and period are on show, and the parts that follow from them.

import { ask } from "./api.js";
import { Clock } from "./clock.js";
import { notify } from "./dom.js";
import { EventList } from "./events.js";
import { Player } from "./player.js";
import { FaultList } from "./progress.js";
import { Scene } from "./scene.js";
import { Timeline } from "./timeline.js";

const SETTLE_MS = 150; // a zoom has to pause this long before events are searched

export class Review {
  panels = document.querySelector("#review");
  scene = new Scene(() => this.#search());
  events = new EventList((event) => this.player.showEvent(this.job, this.camera, event));
  player = new Player((camera, time) => this.#timelineOf(camera)?.mark(camera, time));
  faults = ["unreadable", "blind"].map((state) => new FaultList(state, (...stretch) => this.#reveal(...stretch)));

  constructor() {
    document.addEventListener("keydown", (event) => this.#press(event));
  }

  open(job) {
    Object.assign(this, { job, camera: null, cameras: new Map(), timelines: new Map() });
    document.querySelector("#timelines").replaceChildren();
    document.querySelector("#about").textContent = "";
    notify(document.querySelector("#no-results"), null);
    this.panels.hidden = true;
    this.player.clear();
    for (const list of this.faults) list.clear();
  }

  /** Brings up to date whatever has changed. False if the results could not be read. */
  async refresh() {
    const { job } = this;
    let trouble = null;
    try {
      const found = await ask("cameras", { job });
      if (job === this.job) await this.#update(found);
    } catch (error) {
      trouble = `Only progress can be shown, as the server cannot read this job's results: ${error.message}.`;
    }
    if (job === this.job) notify(document.querySelector("#no-results"), trouble);
    return !trouble;
  }

  async #update({ cameras, method, source, timezone }) {
    const before = this.cameras;
    const changed = (camera) => camera.version !== before.get(camera.id)?.version;
    const work = [];
    const about = { textContent: `${method ?? "tiles"} on ${source.split("/").at(-1)}`, title: source };
    Object.assign(document.querySelector("#about"), about);
    this.cameras = new Map(cameras.map((camera) => [camera.id, camera]));
    this.hasMasks = Boolean(method);
    for (const dated of [true, false]) {
      const own = cameras.filter((camera) => camera.dated === dated);
      if (!own.length) continue;
      const timeline = this.timelines.get(dated) ?? this.#addTimeline(dated, new Clock(dated ? timezone : null));
      for (const camera of own) camera.clock = timeline.clock;
      if (own.some(changed)) work.push(timeline.setCameras(own));
    }
    if (cameras.some(changed)) work.push(...this.faults.map((list) => list.show(this.job, this.cameras)));
    const current = this.cameras.get(this.camera?.id);
    if (!current && cameras.length) {
      work.push(this.#choose(cameras.find(({ begun }) => begun) ?? cameras[0]));
    } else if (current && changed(current)) {
      this.camera = current;
      work.push(this.#showCamera({ keepPage: true }));
    }
    await Promise.all(work);
  }

  #addTimeline(dated, clock) {
    const timeline = new Timeline(this.job, clock, {
      camera: (camera) => this.#choose(camera),
      moment: (camera, time) => {
        this.#choose(camera);
        this.events.choose(null);
        if (this.hasMasks) this.player.showMoment(this.job, camera, time);
      },
      period: (moved) => {
        if (moved !== this.#timelineOf(this.camera)) return;
        clearTimeout(this.settling);
        this.settling = setTimeout(() => this.camera && this.#showCamera(), SETTLE_MS);
      },
    });
    this.timelines.set(dated, timeline);
    document.querySelector("#timelines").append(timeline.section);
    return timeline;
  }

  #reveal(camera, start, stop) {
    this.#choose(camera);
    this.#timelineOf(camera).reveal(camera, start, stop);
  }

  #timelineOf(camera) {
    return this.timelines.get(camera?.dated);
  }

  #choose(camera) {
    if (camera.id === this.camera?.id) return;
    this.camera = camera;
    this.player.clear();
    this.events.choose(null);
    for (const timeline of this.timelines.values()) timeline.mark(camera);
    return this.#showCamera();
  }

  async #showCamera(options) {
    this.panels.hidden = !this.hasMasks;
    if (!this.hasMasks) return;
    const scene = this.scene.show(this.job, this.camera, this.#timelineOf(this.camera).period);
    await Promise.all([scene, this.#search(options)]);
  }

  async #search(options) {
    const { camera } = this;
    const [start, stop] = this.#timelineOf(camera).period;
    await this.events.show(camera, { job: this.job, start, stop, ...this.scene.filters }, options);
    const [first] = this.events.rows;
    if (camera === this.camera && first && !this.player.reel) this.events.choose(first);
  }

  #press(event) {
    const typing = event.target.matches("select, input:not([type=range], [type=checkbox])");
    const pressing = event.key === " " && event.target.matches("summary, [type=checkbox], button:not(.event)");
    if (this.panels.hidden || typing || pressing || event.ctrlKey || event.metaKey || event.altKey) return;
    const frames = event.shiftKey ? 10 : 1;
    const action = {
      ArrowLeft: () => this.player.step(-frames),
      ArrowRight: () => this.player.step(frames),
      ArrowUp: () => this.events.step(-1),
      ArrowDown: () => this.events.step(1),
      " ": () => this.player.togglePlay(),
      m: () => this.player.masked.click(),
      M: () => this.player.masked.click(),
    }[event.key];
    if (!action) return;
    event.preventDefault();
    action();
  }
}

// The results of the chosen job: its cameras, and the parts of the page that follow from them and the address.

import { current, note, onChange, refine, writePeriod } from "./address.js";
import { ask } from "./api.js";
import { Clock, SECOND } from "./clock.js";
import { notify } from "./dom.js";
import { copyLink } from "./downloads.js";
import { Filters } from "./filters.js";
import { listenToKeys } from "./keys.js";
import { shortNames } from "./names.js";
import { Player } from "./player.js";
import { FaultList } from "./progress.js";
import { chosenIds, searchOf } from "./question.js";
import { Results } from "./results.js";
import { Scene } from "./scene.js";
import { Timeline } from "./timeline.js";

const QUICK_EVENTS = 500_000; // with more, the page opens on one camera, as searching all takes seconds

export class Review {
  panels = ["#bar", "#filters", "#review"].map((selector) => document.querySelector(selector));
  timelines = new Map(); // by whether they are dated
  filters = new Filters();
  scene = new Scene();
  results = new Results(() => this.#follow());
  player = new Player((camera, time) => this.timelines.forEach((timeline) => timeline.mark(camera, time)));
  faults = ["unreadable", "blind"].map((state) => new FaultList(state, reveal));

  constructor() {
    listenToKeys(this.results, this.player);
    onChange(() => this.#render());
    document.querySelector("#link").onclick = copyLink;
  }

  open(job) {
    Object.assign(this, { job, cameras: new Map(), timelines: new Map() });
    document.querySelector("#timelines").replaceChildren();
    document.querySelector("#about").textContent = "";
    notify(document.querySelector("#no-results"), null);
    for (const panel of this.panels) panel.hidden = true;
    this.results.clear();
    this.player.show({}, null);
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

  async #update({ cameras, method, source, timezone, states, labels }) {
    const before = this.cameras;
    const changed = (camera) => camera.version !== before.get(camera.id)?.version;
    const work = [];
    const about = { textContent: `${method ?? "tiles"} on ${source.split("/").at(-1)}`, title: source };
    Object.assign(document.querySelector("#about"), about);
    shortNames(cameras.map(({ name }) => name)).forEach((short, index) => (cameras[index].short = short));
    this.cameras = new Map(cameras.map((camera) => [camera.id, camera]));
    this.hasMasks = Boolean(method);
    this.filters.setLabels(labels);
    const large = cameras.reduce((total, camera) => total + camera.about_events, 0) > QUICK_EVENTS;
    if (large && !before.size && !location.hash.includes("?")) note({ cameras: firstBegun(cameras).id });
    for (const dated of [true, false]) {
      const own = cameras.filter((camera) => camera.dated === dated);
      if (!own.length) continue;
      const timeline = this.timelines.get(dated) ?? this.#addTimeline(new Clock(dated ? timezone : null), states);
      for (const camera of own) camera.clock = timeline.clock;
      if (own.some(changed)) work.push(timeline.setCameras(own));
    }
    if (cameras.some(changed)) work.push(...this.faults.map((list) => list.show(this.job, this.cameras)));
    await Promise.all([...work, this.#render(true)]);
  }

  #addTimeline(clock, states) {
    const timeline = new Timeline(this.job, clock, states);
    this.timelines.set(timeline.dated, timeline);
    document.querySelector("#timelines").append(timeline.section);
    return timeline;
  }

  /** The chosen cameras that exist, or else all. */
  #searched(view) {
    const chosen = chosenIds(view).flatMap((id) => this.cameras.get(id) ?? []);
    return chosen.length ? chosen : [...this.cameras.values()];
  }

  #render(afresh = false) {
    const view = current();
    if (view.job !== this.job || !this.cameras.size) return;
    for (const timeline of this.timelines.values()) timeline.show(view);
    for (const panel of this.panels) panel.hidden = !this.hasMasks;
    if (!this.hasMasks) return;
    const zoomed = [...this.timelines.values()].find(({ ends }) => ends.some((end) => end !== null));
    const timeline = zoomed ?? this.timelines.get(this.#searched(view).some(({ dated }) => dated));
    this.filters.show(view, this.cameras, timeline);
    const listed = this.results.show(view, this.cameras, timeline.period[1] - timeline.period[0], afresh);
    this.#follow();
    return listed;
  }

  /** The player shows the chosen row or moment. The scene is that camera's, if it is among those searched. */
  #follow() {
    const view = current();
    const [, id, moment] = view.moment?.match(/^(.+),(-?\d{1,17})$/) ?? [];
    const row = this.results.chosen;
    const camera = this.cameras.get(id ?? row?.camera) ?? null;
    this.player.show(view, camera, id ? { moment: Number(moment) } : { row });
    const searched = this.#searched(view);
    const candidates = [camera, this.cameras.get(this.scene.camera?.id)];
    const shown = candidates.find((own) => searched.some((other) => other.id === own?.layer_of)) ?? firstBegun(searched);
    this.scene.show(view, searchOf(view, this.cameras), shown, this.timelines.get(shown.dated).period);
  }
}

const firstBegun = (cameras) => cameras.find(({ begun }) => begun) ?? cameras[0];

function reveal(camera, start, stop) {
  const margin = Math.max(stop - start, 10 * SECOND);
  const period = writePeriod([Math.max(0, start - margin), stop + margin], camera.dated);
  refine({ cameras: camera.layer_of, ...period, moment: null, at: null });
}

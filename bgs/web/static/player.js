// Stepping through frames with their masks. They come from the server in runs, of which a few are kept.

import { Latest, ask, pause } from "./api.js";
import { SECOND } from "./clock.js";
import { element, fitStage, notify } from "./dom.js";

const RUNS_KEPT = 12;
const AROUND_EVENT = SECOND;
const AROUND_MOMENT = 15 * SECOND;
const LONGEST_WAIT_MS = 1000; // between frames, in slow footage and across gaps

/** The frames of one camera, with the boxes of one event. */
class Reel {
  runs = [];
  asked = new Map(); // requests under way

  constructor(query) {
    this.query = query;
  }

  /** The frame on show at `time`; between segments the next, or `backwards` the one before. */
  async frameAt(time, backwards = false) {
    const run = this.#held(time) ?? (await this.#fetch(time, backwards));
    return run.frames.findLast((frame) => frame.time <= time) ?? run.frames[0];
  }

  prefetch(time) {
    if (!this.#held(time)) this.#fetch(time, false).catch(() => {}); // it is reported when the frame is needed
  }

  #held(time) {
    return this.runs.find((run) => run.frames[0].time <= time && time < run.stop);
  }

  #fetch(time, backwards) {
    const key = `${time} ${backwards}`;
    const keep = (run) => {
      run.frames.forEach((frame, index) => Object.assign(frame, { run, stop: run.frames[index + 1]?.time ?? run.stop }));
      this.runs = [run, ...this.runs].slice(0, RUNS_KEPT);
      return run;
    };
    if (!this.asked.has(key)) {
      const request = ask("frames", { ...this.query, time, backwards });
      this.asked.set(key, request.then(keep).finally(() => this.asked.delete(key)));
    }
    return this.asked.get(key);
  }
}

export class Player {
  section = document.querySelector("#player");
  frame = null;
  playing = null; // a token, so that only the latest loop goes on
  steps = 0; // asked for and not yet taken

  constructor(onFrame) {
    const part = (selector) => this.section.querySelector(selector);
    Object.assign(this, { part, onFrame, slider: part("[type=range]"), masked: part("[type=checkbox]") });
    this.requests = new Latest(this.section, (message) => {
      this.#stop();
      notify(part(".notice"), `${message[0].toUpperCase()}${message.slice(1)}.`);
    });
    part(".back").onclick = () => this.step(-1);
    part(".forward").onclick = () => this.step(1);
    part(".play").onclick = () => this.togglePlay();
    this.masked.onchange = () => this.section.classList.toggle("unmasked", !this.masked.checked);
    this.slider.oninput = () => {
      this.#stop();
      this.#seek(this.start + Math.round(this.slider.value * SECOND));
    };
    this.clear();
  }

  clear() {
    this.#stop();
    this.reel = this.frame = null;
    this.part(".picture").hidden = this.part(".layer").hidden = true;
    this.part("rect").setAttribute("width", 0);
    this.part(".clock").textContent = "";
    this.part(".file").textContent = "Choose an event, or click the timeline.";
    notify(this.part(".notice"), null);
    for (const control of this.part(".transport").children) control.disabled = true;
  }

  showEvent(job, camera, event) {
    const query = { job, camera: camera.id, event: [event.start, event.piece] };
    return this.#open(camera, query, event.start - AROUND_EVENT, event.end + AROUND_EVENT, event.peak_time);
  }

  showMoment(job, camera, time) {
    return this.#open(camera, { job, camera: camera.id }, time - AROUND_MOMENT, time + AROUND_MOMENT, time);
  }

  /** By a number of frames, which may lead beyond the slider's ends. */
  step(frames) {
    if (!this.frame) return;
    this.#stop();
    this.steps += frames;
    this.#show(async (reel) => {
      let [frame, left] = [this.frame, this.steps];
      this.steps = 0;
      for (; left; left -= Math.sign(left)) frame = await reel.frameAt(left > 0 ? frame.stop : frame.time - 1, left < 0);
      return frame;
    });
  }

  async togglePlay() {
    if (this.playing || !this.frame) return this.#stop();
    const token = (this.playing = {});
    this.part(".play").textContent = "Pause";
    if (this.frame.stop >= this.stop) await this.#seek(this.start);
    let due = performance.now();
    while (this.playing === token && this.frame.stop < this.stop) {
      const { time, stop, run } = this.frame;
      if (run.stop < this.stop) this.reel.prefetch(run.stop);
      due = Math.max(performance.now(), due + Math.min(LONGEST_WAIT_MS, (stop - time) / 1000));
      await pause(due - performance.now());
      if (this.playing === token) await this.#seek(stop);
    }
    if (this.playing === token) this.#stop();
  }

  #stop() {
    this.playing = null;
    this.part(".play").textContent = "Play";
  }

  #open(camera, query, start, stop, time) {
    this.#stop();
    const [first, last] = camera.extent;
    Object.assign(this, { camera, start: Math.max(first, start), stop: Math.min(last, stop), frame: null, steps: 0 });
    this.reel = new Reel(query);
    this.slider.max = (this.stop - this.start - 1) / SECOND;
    return this.#seek(time);
  }

  #seek(time) {
    return this.#show((reel) => reel.frameAt(time));
  }

  #show(find) {
    const { reel } = this;
    return this.requests.run(async (overtaken) => {
      if (reel !== this.reel) return;
      const frame = await find(reel);
      // Decoded first, so that a picture never appears under the mask of another.
      const sources = [frame.picture, frame.mask].filter(Boolean);
      await Promise.all(sources.map((src) => element("img", { src }).decode()));
      if (reel !== this.reel) return;
      this.#draw(frame);
      if (!overtaken()) this.slider.value = (frame.time - this.start) / SECOND;
    });
  }

  #draw(frame) {
    this.frame = frame;
    fitStage(this.part(".stage"), frame.run.size, frame.run.pixel_aspect);
    Object.assign(this.part(".picture"), { src: frame.picture, hidden: false });
    Object.assign(this.part(".layer"), frame.mask && { src: frame.mask }, { hidden: !frame.mask });
    ["x", "y", "width", "height"].forEach((name, index) => this.part("rect").setAttribute(name, frame.box?.[index] ?? 0));
    this.part(".clock").textContent = this.camera.clock.full(frame.time, 3);
    this.part(".file").textContent = `${frame.file}, at ${frame.offset_s.toFixed(2)} s`;
    const lost = frame.lost && `Only the mask is shown, as the footage cannot be read: ${frame.lost}.`;
    const why = frame.blind ? `the camera was blind (${frame.blind})` : (frame.lost ?? "it was unreadable");
    notify(this.part(".notice"), frame.analysed ? lost : `This frame was not analysed: ${why}.`);
    for (const control of this.part(".transport").children) control.disabled = false;
    this.onFrame(this.camera, frame.time);
  }
}

// Playing and stepping through frames with their masks.

import { current, go, note } from "./address.js";
import { Latest, pause } from "./api.js";
import { SECOND, duration } from "./clock.js";
import { clamp, element, fitStage, notify } from "./dom.js";
import { download } from "./downloads.js";
import { Frames } from "./frames.js";
import { sentence } from "./question.js";
import { Subject } from "./subject.js";

const AROUND_EVENT = SECOND;
const AROUND_MOMENT = 15 * SECOND;
const HELD = 3; // usual lengths of a frame; one that lasts longer is followed by a gap
const NOTE_MS = 300; // browsers limit how often the address may change

export class Player {
  section = document.querySelector("#player");
  subject = new Subject();
  frame = null;
  playing = null; // a token, so that only the latest loop goes on
  steps = 0; // asked for and not yet taken

  constructor(onFrame) {
    const part = (selector) => this.section.querySelector(selector);
    Object.assign(this, { part, onFrame, slider: part("[type=range]"), masked: part(".toggle input") });
    this.requests = new Latest(this.section, (message) => {
      this.#stop();
      notify(part(".notice"), sentence(message));
    });
    part(".back").onclick = () => this.step(-1);
    part(".forward").onclick = () => this.step(1);
    part(".play").onclick = () => this.togglePlay();
    const source = (time) => ({ job: current().job, camera: this.camera.id, time });
    part(".still").onclick = () => download("still", source(this.frame.time), "the still");
    part(".clip").onclick = () => download("clip", { ...source(this.row.time), id: this.row.id }, "the clip");
    this.masked.onchange = () => go({ mask: this.masked.checked ? null : "off" }, { replace: true });
    this.slider.oninput = () => {
      this.#stop();
      this.#seek(this.start + Math.round(this.slider.value * SECOND));
    };
    this.show({}, null);
  }

  /** A `row` of the list, or else the camera's `moment`; with no camera, nothing. */
  show(view, camera, { row, moment } = {}) {
    this.masked.checked = view.mask !== "off";
    this.section.classList.toggle("unmasked", !this.masked.checked);
    const showing = JSON.stringify(camera && [view.job, camera.id, moment, row]);
    if (showing === this.showing) return;
    this.#clear();
    Object.assign(this, { showing, camera, row });
    this.subject.show(view.job, camera, row);
    if (!camera) return;
    const [first, last] = camera.extent ?? [moment, moment];
    const around = !row ? AROUND_MOMENT : row.change ? 0 : AROUND_EVENT;
    this.start = Math.max(first, (row?.start ?? moment) - around);
    this.stop = Math.min(last, (row?.end ?? moment) + around);
    this.slider.max = (this.stop - this.start - 1) / SECOND;
    this.frames = new Frames({ job: view.job, camera: camera.id, event: row?.piece && [row.start, row.piece] });
    // A row is first shown at its most telling frame, but plays from its start.
    const at = /^-?\d{1,17}$/.test(view.at) ? Number(view.at) : null;
    this.poster = Boolean(row) && at === null;
    const time = at ?? row?.time ?? moment;
    this.#show((frames) => frames.at(time), time);
  }

  /** By a number of frames, which may lead beyond the slider's ends. */
  step(count) {
    if (!this.frame) return;
    this.#stop();
    this.poster = false;
    this.steps += count;
    this.#show(async (frames) => {
      let [frame, left] = [this.frame, this.steps];
      this.steps = 0;
      for (; left; left -= Math.sign(left)) {
        const next = await frames.at(left > 0 ? frame.stop : frame.time - 1, left < 0);
        this.#mindGap(...(left > 0 ? [frame, next] : [next, frame]));
        frame = next;
      }
      return frame;
    });
  }

  /** By the clock: frames are left out if drawing falls behind, and the clock waits while they are fetched. */
  async togglePlay() {
    if (this.playing || !this.frames) return this.#stop();
    const token = (this.playing = {});
    const wanted = () => this.playing === token;
    this.part(".play").textContent = "Pause";
    if (this.poster || !this.frame || this.frame.stop >= this.stop) await this.#seek(this.start);
    if (!wanted()) return;
    // With a run in hand, it starts smoothly.
    if (this.frame.run.stop < this.stop) await this.frames.at(this.frame.run.stop).catch(() => {});
    let origin = null; // the footage's time when the browser's clock was at 0
    while (wanted() && this.frame.stop < this.stop) {
      const { frame, frames } = this;
      origin ??= frame.time - 1000 * performance.now();
      frames.prefetch(frame.run.stop, this.stop, wanted);
      await pause((endOf(frame) - origin) / 1000 - performance.now());
      if (!wanted()) return;
      const run = endOf(frame) === frame.stop && frames.held(frame.stop);
      const due = run ? clamp(origin + 1000 * performance.now(), frame.stop, Math.min(run.stop, this.stop) - 1) : frame.stop;
      await this.#show(async () => {
        this.#mindGap(frame, await frames.at(frame.stop));
        return frames.at(Math.round(due));
      });
      if (!run) origin = null;
    }
    if (wanted()) this.#stop();
  }

  #stop() {
    if (this.playing) this.#noteFrame();
    this.playing = null;
    this.part(".play").textContent = "Play";
  }

  #clear() {
    this.#stop();
    clearTimeout(this.noting);
    Object.assign(this, { frames: null, frame: null, steps: 0 });
    this.part(".picture").hidden = this.part(".layer").hidden = true;
    this.part("rect").setAttribute("width", 0);
    this.part(".clock").textContent = this.part(".file").textContent = "";
    for (const name of [".notice", ".gap"]) notify(this.part(name), null);
    for (const control of this.section.querySelectorAll(".transport > *")) control.disabled = true;
    this.onFrame?.(null);
  }

  #noteFrame() {
    clearTimeout(this.noting);
    this.noting = setTimeout(() => this.frame && note({ at: this.frame.time }), NOTE_MS);
  }

  #mindGap(frame, next) {
    if (next.time > endOf(frame)) this.#sayGap(Math.min(frame.stop, frame.time + frame.run.usual), next.time);
  }

  async #sayGap(start, stop) {
    const { frames } = this;
    if (stop - start < SECOND / 10) return;
    const remarks = await frames.gap(start, stop).catch(() => []);
    const skipped = `Skipped ${duration((stop - start) / SECOND)} with no frames before ${this.camera?.clock.time(stop)}.`;
    if (frames === this.frames) notify(this.part(".gap"), [skipped, ...remarks.map(sentence)].join(" "));
  }

  #seek(time) {
    this.poster = false;
    notify(this.part(".gap"), null);
    return this.#show((frames) => frames.at(time), time);
  }

  /** `time` is the one that was asked for, which may have no frame. */
  #show(find, time = Infinity) {
    const { frames } = this;
    return this.requests.run(async (overtaken) => {
      if (frames !== this.frames) return;
      const frame = await find(frames);
      // Decoded first, so that a picture never appears under the mask of another.
      const sources = [frame.picture, frame.mask].filter(Boolean);
      await Promise.all(sources.map((src) => element("img", { src }).decode()));
      if (frames !== this.frames) return;
      if (frame.time > time) this.#sayGap(time, frame.time);
      if (!this.poster && !this.playing) this.#noteFrame();
      this.#draw(frame);
      if (!overtaken()) this.slider.value = (frame.time - this.start) / SECOND;
    });
  }

  #draw(frame) {
    this.frame = frame;
    fitStage(this.part(".stage"), frame.run.size, frame.run.pixel_aspect);
    Object.assign(this.part(".picture"), { src: frame.picture, hidden: false });
    Object.assign(this.part(".layer"), frame.mask && { src: frame.mask }, { hidden: !frame.mask });
    const box = this.row?.piece ? frame.box : this.row?.box;
    ["x", "y", "width", "height"].forEach((name, index) => this.part("rect").setAttribute(name, box?.[index] ?? 0));
    this.part(".clock").textContent = this.camera.clock.full(frame.time, 3);
    this.part(".file").textContent = `${frame.file}, at ${frame.offset_s.toFixed(2)} s`;
    const lost = frame.lost && `Only the mask is shown, as the footage cannot be read: ${frame.lost}.`;
    const unread = frame.skimmed ? `it was skimmed, and ${frame.skimmed}` : (frame.lost ?? "it was unreadable");
    const why = frame.blind ? `the camera was blind (${frame.blind})` : unread;
    notify(this.part(".notice"), frame.analysed ? lost : `This frame was not analysed: ${why}.`);
    for (const control of this.section.querySelectorAll(".transport > *")) control.disabled = false;
    this.part(".clip").disabled = !this.row?.id;
    this.onFrame(this.camera, frame.time);
  }
}

const endOf = (frame) => Math.min(frame.stop, frame.time + HELD * frame.run.usual);

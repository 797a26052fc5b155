// The frames of one camera, with the boxes of one event. They come from the server in runs, of which a few are kept.

import { ask } from "./api.js";

const RUNS_KEPT = 12;
const RUNS_AHEAD = 4;

export class Frames {
  runs = [];
  asked = new Map(); // requests under way

  constructor(query) {
    this.query = query;
  }

  /** The frame on show at `time`; between segments the next, or `backwards` the one before. */
  async at(time, backwards = false) {
    const run = this.held(time) ?? (await this.#fetch(time, backwards));
    return run.frames.findLast((frame) => frame.time <= time) ?? run.frames[0];
  }

  /** The run that has been fetched for this time, if any. */
  held(time) {
    return this.runs.find((run) => run.frames[0].time <= time && time < run.stop);
  }

  /** Fetches the next few runs from `time` on, one after another, for as long as they are `wanted`. */
  async prefetch(time, stop, wanted) {
    try {
      for (let ahead = 0; ahead < RUNS_AHEAD && time < stop && wanted(); ahead++) time = (await this.at(time)).run.stop;
    } catch {} // it is reported when the frame is needed
  }

  /** What was not searched between two times, as the command line says it. */
  gap(start, stop) {
    return ask("gap", { job: this.query.job, camera: this.query.camera, start, stop });
  }

  #fetch(time, backwards) {
    const key = `${time} ${backwards}`;
    const keep = (run) => {
      run.frames.forEach((frame, index) => Object.assign(frame, { run, stop: run.frames[index + 1]?.time ?? run.stop }));
      const lengths = run.frames.map((frame) => frame.stop - frame.time).sort((a, b) => a - b);
      Object.assign(run, { key, usual: lengths[(lengths.length - 1) >> 1] });
      this.runs = [run, ...this.runs].slice(0, RUNS_KEPT);
      return run;
    };
    const across = this.runs.find((run) => run.key === key); // a time in a gap is held by no run
    if (across) return across;
    if (!this.asked.has(key)) {
      const request = ask("frames", { ...this.query, time, backwards });
      this.asked.set(key, request.then(keep).finally(() => this.asked.delete(key)));
    }
    return this.asked.get(key);
  }
}

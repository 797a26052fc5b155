// The tables at the top: jobs, the chosen job's cameras, and what it could not read or see.

import { ask } from "./api.js";
import { SECOND, duration } from "./clock.js";
import { count, element, fillPager, fillTable, plural } from "./dom.js";

/** A job that is held up, as by having no workers, is not shown as running. */
const stateOf = (job) => (job.state === "running" && job.trouble && !job.fps ? "waiting" : job.state);

function paceColumns(isRunning) {
  const left = (row) => (row.seconds_left == null ? "?" : duration(Math.max(0, row.seconds_left)));
  const unreadable = (row) => element("span", { className: row.unreadable ? "bad" : "" }, count(row.unreadable));
  return [
    ["Progress", "bar", (row) => element("progress", { max: row.total || 1, value: row.frames ?? 0 })],
    ["Frames", "number", (row) => (row.total ? `${count(row.frames)} of ${count(row.total)}` : "–")],
    ["Frames/s", "number", (row) => (row.fps ? row.fps.toLocaleString("en") : "–")],
    ["Time left", "number", (row) => (isRunning(row) && row.frames < row.total ? left(row) : "–")],
    ["Unreadable", "number", unreadable],
  ];
}

export function showJobs(jobs, chosen) {
  const name = (job) => {
    const properties = { href: `#${job.id}`, title: job.out ?? "", ariaCurrent: String(job === chosen) };
    const trouble = job.trouble ? element("div", { className: "bad" }, job.trouble) : null;
    return element("div", {}, element("a", properties, job.name), trouble);
  };
  const state = (job) => {
    const badge = element("span", { className: "state" }, stateOf(job));
    badge.dataset.state = stateOf(job);
    return badge;
  };
  const isRunning = (job) => stateOf(job) === "running";
  const columns = [["Job", "name", name], ["State", "", state], ...paceColumns(isRunning)];
  fillTable(document.querySelector("#jobs"), columns, jobs);

  const details = document.querySelector("#camera-progress");
  if (details.hidden && chosen?.state === "running") details.open = true;
  details.hidden = !chosen?.cameras.length;
  const cameraColumns = [["Camera", "name", (camera) => camera.name], ...paceColumns(() => isRunning(chosen))];
  fillTable(details.querySelector("table"), cameraColumns, chosen?.cameras ?? []);
}

/** The stretches of one `state`: unreadable or blind. */
export class FaultList {
  page = 0;

  constructor(state, onChoose) {
    Object.assign(this, { state, onChoose, details: document.getElementById(state) });
  }

  clear() {
    this.job = null;
    this.details.hidden = true;
  }

  /** `cameras` maps ids to cameras. */
  async show(job, cameras) {
    this.job = job;
    const found = await ask(this.state, { job, page: this.page });
    if (job !== this.job) return;
    const camera = (row) => cameras.get(row.camera);
    const when = (row) => {
      const onclick = () => this.onChoose(camera(row), row.start, row.stop);
      return element("button", { className: "link", onclick }, camera(row).clock.full(row.start));
    };
    const length = (row) => (row.stop > row.start ? duration((row.stop - row.start) / SECOND) : "unknown");
    const columns = [
      ["Camera", "name", (row) => camera(row).name],
      ["From", "when", when],
      ["Length", "number", length],
      ["File", "file", (row) => row.file],
      ["Cause", "", (row) => row.cause],
    ];
    const title = this.state[0].toUpperCase() + this.state.slice(1);
    this.details.hidden = !found.total;
    this.details.querySelector("summary").textContent = `${title} footage, in ${plural(found.total, "place")}`;
    this.details.querySelector("table").replaceChildren(); // cells that look alike may lead to different cameras
    fillTable(this.details.querySelector("table"), columns, found.rows.filter(camera));
    fillPager(this.details.querySelector(".pager"), found, (page) => {
      this.page = page;
      this.show(job, cameras);
    });
  }
}

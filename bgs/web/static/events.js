// One camera's events, a page at a time.

import { Latest, ask } from "./api.js";
import { SECOND, duration } from "./clock.js";
import { count, element, fillPager, notify } from "./dom.js";

const THUMBNAILS_AT_ONCE = 2; // each costs a decode, and frames must not wait behind them

export class EventList {
  section = document.querySelector("#events");
  page = 0;
  rows = [];
  chosen = null;
  thumbnails = new Map(); // promises of images, for the events on show

  constructor(onChoose) {
    const part = (selector) => this.section.querySelector(selector);
    Object.assign(this, { part, onChoose, list: part(".list") });
    this.requests = new Latest(this.section, (message) => {
      this.#fill({ rows: [], total: 0, page: 0, size: 1 });
      part(".count").textContent = "";
      notify(part(".notice"), message);
    });
    part("select").onchange = () => this.#load(0);
  }

  /** `query` is the job, the period and the filters. */
  show(camera, query, { keepPage = false } = {}) {
    if (camera.id !== this.camera?.id || query.job !== this.query.job) {
      this.rows = [];
      this.list.replaceChildren();
    }
    Object.assign(this, { camera, query });
    return this.#load(keepPage ? this.page : 0);
  }

  choose(event) {
    this.chosen = event;
    this.#mark();
    if (event) this.onChoose(event);
  }

  /** To the next or the previous event, over the edge of the page if need be. */
  async step(direction) {
    const index = this.rows.findIndex((row) => row.piece === this.chosen?.piece);
    let event = this.rows[index < 0 ? 0 : index + direction];
    const page = this.page + direction;
    if (!event && page >= 0 && page <= this.lastPage) {
      await this.#load(page);
      event = this.rows.at(direction > 0 ? 0 : -1);
    }
    if (!event) return;
    this.choose(event);
    this.list.querySelector("[aria-current=true]").scrollIntoView({ block: "nearest" });
  }

  #load(page) {
    const query = { ...this.query, camera: this.camera.id, order: this.part("select").value, page };
    return this.requests.run(async (overtaken) => {
      const found = await ask("events", query);
      if (overtaken()) return;
      const nothing = `No events in the analysed footage${query.region ? " enter this region" : " of this period"}.`;
      notify(this.part(".notice"), found.total ? null : nothing);
      this.part(".count").textContent = count(found.total) + (query.region ? " in the region" : "");
      const why = (state) => (state === "blind" ? ` (${found.blind.join(", ")})` : "");
      const missed = Object.entries(found.unsearched).map(([state, s]) => `${s ? duration(s) : "some"} ${state}${why(state)}`);
      notify(this.part(".hidden-region"), found.hidden.map(sentence).join(" ") || null);
      notify(this.part(".unsearched"), missed.length ? `Not searched: ${missed.join(", ")}.` : null);
      this.#fill(found);
    });
  }

  #fill(found) {
    if (found.page !== this.page) this.list.scrollTop = 0;
    Object.assign(this, { rows: found.rows, page: found.page, lastPage: Math.ceil(found.total / found.size) - 1 });
    this.list.replaceChildren(...found.rows.map((event) => this.#item(event)));
    fillPager(this.part(".pager"), found, (page) => this.#load(page));
    this.#mark();
    this.#illustrate(found.rows, [...this.list.querySelectorAll(".thumbnail")]);
  }

  #item(event) {
    const { clock } = this.camera;
    const area = (100 * event.area).toLocaleString("en", { maximumSignificantDigits: 2 });
    const words = [
      element("b", {}, clock.time(event.start, 1)),
      element("small", {}, clock.date(event.start)),
      element("small", {}, `${duration((event.end - event.start) / SECOND)} · ${area}% of picture`),
    ];
    const properties = { className: "event", title: event.file ?? "", onclick: () => this.choose(event) };
    return element("button", properties, element("span", { className: "thumbnail" }), element("span", {}, ...words));
  }

  #mark() {
    const items = [...this.list.children];
    items.forEach((item, index) => (item.ariaCurrent = String(this.rows[index].piece === this.chosen?.piece)));
  }

  /** Fetches thumbnails in order, for as long as their events are on show. */
  #illustrate(events, places) {
    const source = { job: this.query.job, camera: this.camera.id };
    const queries = events.map((event) => ({ ...source, time: event.peak_time, box: event.peak_box }));
    const keys = queries.map((query) => JSON.stringify(query));
    this.thumbnails = new Map([...this.thumbnails].filter(([key]) => keys.includes(key)));
    const waiting = keys.keys();
    const work = async () => {
      for (const index of waiting) {
        if (!places[index].isConnected) return;
        if (!this.thumbnails.has(keys[index])) this.thumbnails.set(keys[index], thumbnail(queries[index]));
        places[index].append(await this.thumbnails.get(keys[index]));
      }
    };
    for (let worker = 0; worker < THUMBNAILS_AT_ONCE; worker++) work();
  }
}

/** A remark made for the command line, as the page says it. */
function sentence(remark) {
  return `${remark[0].toUpperCase()}${remark.slice(1).replace(/ \(see .*\)|`/g, "")}.`;
}

async function thumbnail(query) {
  try {
    const src = URL.createObjectURL(await ask("thumbnail", query));
    return element("img", { src, alt: "", onload: () => URL.revokeObjectURL(src) });
  } catch (error) {
    return element("span", { className: "missing", title: error.message }, "no picture");
  }
}

// The answer to the question in the address, with what it may lack, or why it is empty.

import { current, go, note, refine } from "./address.js";
import { Latest, ask } from "./api.js";
import { chooseEvery, showCounts } from "./chart.js";
import { count, element, fillPager, notify, plural } from "./dom.js";
import { download } from "./downloads.js";
import { List } from "./list.js";
import { searchOf, sentence } from "./question.js";

const NOUNS = { events: "event", changes: "lasting change", suppressed: "set-aside change", counts: null };
const NOTHING = { rows: [], remarks: [], total: 0, page: 0, size: 1 };

export const kindOf = (view) => (Object.hasOwn(NOUNS, view.show) ? view.show : "events");

export class Results {
  section = document.querySelector("#results");
  list = new List(this.section.querySelector(".list"));
  found = NOTHING;

  /** `onLoad` hears of each new answer. */
  constructor(onLoad) {
    const part = (selector) => this.section.querySelector(selector);
    Object.assign(this, { part, onLoad, requests: new Latest(this.section) });
    for (const tab of part(".tabs").children) tab.onclick = () => refine({ show: tab.value, moment: null, at: null });
    for (const select of this.section.querySelectorAll("select")) {
      select.onchange = () => refine({ [select.name]: select.value });
    }
    part(".layout").onclick = () => go({ layout: current().layout === "grid" ? null : "grid" });
    part(".set-aside").onclick = () => refine({ show: "suppressed" });
    part(".csv").onclick = () => download("table", { ...this.query, order: null, kind: this.kind }, "the table");
    part(".reel").onclick = () => download("reel", { ...this.query, order: null }, "the reel");
  }

  clear() {
    this.asked = null;
    this.#fill(NOTHING, null);
  }

  /** The row that the address names, unless the answer on show is about to be replaced. */
  get chosen() {
    return this.found.rows.find(({ key }) => key && key === current().item);
  }

  /** `span` is the length of the period on show. Asks again if the question has changed, or `afresh`. */
  show(view, cameras, span, afresh) {
    const kind = kindOf(view);
    const query = searchOf(view, cameras);
    if (kind === "events") query.order = view.order;
    if (kind === "counts") query.every = view.every ?? chooseEvery(span);
    this.#showControls(view, kind);
    this.list.mark(view.item);
    const asked = JSON.stringify([kind, query]);
    const place = kind === "counts" ? {} : { page: view.page, item: view.item };
    const held = view.item ? this.chosen : Number(view.page ?? 0) === this.found.page;
    if (asked === this.asked && held && !afresh && !this.requests.busy) return this.#settle();
    return this.requests.run(async (overtaken) => {
      let [found, trouble] = [NOTHING, "Draw a line on the picture to count what crosses it, or a region to count what enters"];
      try {
        if (kind !== "counts" || query.line || query.region) [found, trouble] = [await ask(kind, { ...query, ...place }), null];
      } catch (error) {
        trouble = error.message;
      }
      if (overtaken() || view.job !== current().job) return;
      Object.assign(this, { asked, kind, query, cameras });
      this.#fill({ ...NOTHING, ...found }, trouble);
      this.#settle();
      this.onLoad();
    });
  }

  /** To another row, over the edge of the page if need be. */
  async step(rows) {
    await this.requests.idle;
    const { page, total, size } = this.found;
    const index = this.found.rows.indexOf(this.chosen);
    const target = index < 0 ? page * size : page * size + index + rows;
    if (target < 0 || target >= total) return;
    const focused = this.list.focused;
    if (Math.floor(target / size) !== page) {
      go({ page: Math.floor(target / size), item: null, moment: null, at: null }, { replace: true });
      await this.requests.idle;
    }
    const row = this.found.rows[target % size];
    if (row) this.list.choose(row, { replace: true, focused });
  }

  /** The address names a row that is listed, or a moment, and never one that the list has lost. */
  #settle() {
    const first = current().moment ? null : this.found.rows[0]?.key;
    note({ page: this.found.page || null, ...(!this.chosen && { item: first, ...(!current().moment && { at: null }) }) });
    this.list.mark(current().item);
  }

  #showControls(view, kind) {
    const { part } = this;
    for (const tab of part(".tabs").children) tab.ariaPressed = String((tab.value || "events") === kind);
    Object.assign(part("[name=order]"), { value: view.order ?? "", hidden: kind !== "events" });
    Object.assign(part("[name=every]"), { value: view.every ?? "", hidden: kind !== "counts" });
    Object.assign(part(".layout"), { ariaPressed: String(view.layout === "grid"), hidden: kind === "counts" });
    part(".reel").hidden = kind !== "events";
    this.section.parentElement.dataset.layout = kind === "counts" ? kind : view.layout === "grid" ? "grid" : "list";
  }

  #fill(found, trouble) {
    const { part, kind } = this;
    const noun = NOUNS[kind];
    this.found = found;
    const cut = found.matches > found.total ? `, the first ${count(found.total)} listed` : "";
    part(".count").textContent = found.matches === undefined ? "" : plural(found.matches, noun) + cut;
    notify(part(".notice"), trouble ? sentence(trouble) : found.searched === undefined ? null : whyEmpty(found, noun));
    part(".remarks").replaceChildren(...found.remarks.map((remark) => element("li", {}, sentence(remark))));
    const causes = Object.entries(found.set_aside ?? {}).map(([cause, number]) => `${cause} (${count(number)})`);
    notify(part(".set-aside"), causes.length ? `Set aside as no object: ${causes.join(", ")}` : null);
    part(".csv").disabled = part(".reel").disabled = !found.rows.length;
    this.list.fill(noun ? found.rows : [], this.query?.job, this.cameras);
    showCounts(part(".charts"), noun ? [] : found.rows, this.cameras, this.query);
    fillPager(part(".pager"), found, (page) => refine({ page: page || null }));
  }
}

function whyEmpty({ searched, unfiltered }, noun) {
  if (!searched) return "Nothing was searched: these cameras have no analysed footage at these times.";
  if (!unfiltered) return `No ${noun}s in the analysed footage.`;
  return `The filters leave out ${unfiltered === 1 ? "the" : "all"} ${plural(unfiltered, noun)} of these cameras in this period.`;
}

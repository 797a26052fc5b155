// The form of filters, and the bar that keeps the active ones in view.

import { current, readTime, refine, writeTime } from "./address.js";
import { ask } from "./api.js";
import { element, notify, patch } from "./dom.js";
import { filtersOf, percent, sentence } from "./question.js";

export class Filters {
  form = document.querySelector("#filters");
  chips = document.querySelector("#chips");
  written = {}; // so that a field which is being typed in is left alone

  constructor() {
    this.form.onsubmit = (event) => event.preventDefault();
    this.form.onchange = ({ target }) => this.#change(target);
    this.chips.onclick = ({ target }) => {
      const keys = target.closest("button")?.value.split(" ");
      if (!keys) return;
      refine(Object.fromEntries(keys.map((key) => [key, null])));
      if (!this.chips.contains(document.activeElement)) this.chips.focus();
    };
  }

  setLabels(labels) {
    const box = (value) => element("label", {}, element("input", { type: "checkbox", name: "label", value }), value);
    if (!this.form.label) this.form.querySelector(".labels").append(...labels.map(box));
  }

  /** `timeline` is the one whose clock typed times are most likely on. */
  show(view, cameras, timeline) {
    this.timeline = timeline;
    const typed = (text) => {
      const time = readTime(text, timeline.dated);
      return time === null ? text : timeline.clock.typed(time);
    };
    const values = { ...view, from: typed(view.from), to: typed(view.to) };
    values.min_area &&= percent(view.min_area);
    for (const input of this.form.querySelectorAll("input:not([type=checkbox])")) {
      if (values[input.name] !== this.written[input.name]) input.value = values[input.name] ?? "";
    }
    for (const box of this.form.label) box.checked = Boolean(view.label?.split(",").includes(box.value));
    if (values.from !== this.written.from || values.to !== this.written.to) this.#complain(null);
    this.written = values;
    this.form.from.placeholder = timeline.clock.typed(timeline.whole[0]);
    this.form.to.placeholder = timeline.clock.typed(timeline.whole[1]);
    this.#showChips(filtersOf(view, cameras), view);
  }

  #showChips(filters, view) {
    const chip = ({ key, text, idle }) => {
      const properties = { className: idle ? "chip idle" : "chip", value: key, title: "Remove this filter" };
      return element("button", properties, idle ? `${text} (off: ${idle})` : text);
    };
    const all = [!view.cameras && "All cameras", !view.from && !view.to && "all the footage"].filter(Boolean);
    const clear = element("button", { className: "link", value: filters.map(({ key }) => key).join(" ") }, "Clear all");
    const scope = element("span", { className: "faint" }, all.join(", ").replace(/^a/, "A"));
    patch(this.chips, [scope, ...filters.map(chip), ...(filters.length ? [clear] : [])]);
  }

  #complain(message) {
    notify(this.form.querySelector(".notice"), message && sentence(message));
  }

  async #change({ name, value }) {
    value = value.trim();
    this.#complain(null);
    if (name === "label") value = new FormData(this.form).getAll("label").join(",");
    if (name === "min_area") value &&= Number((value / 100).toPrecision(10));
    if ((name === "from" || name === "to") && value) {
      const { dated, clock, period } = this.timeline;
      const day = dated && /^\d\d?(:\d\d){1,2}$/.test(value) ? clock.typed(period[0]).slice(0, 11) : "";
      try {
        const found = await ask("moment", { job: current().job, text: day + value });
        value = writeTime(found.time, found.dated);
      } catch (error) {
        return this.#complain(`${error.message}. The period has not changed`);
      }
    }
    refine({ [name]: value });
  }
}

// Asking the server. The views and their arguments are in views.py.

export const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

export async function ask(view, parameters = {}) {
  const given = Object.entries(parameters).filter(([, value]) => (value ?? "") !== "");
  const response = await fetch(`api/${view}?${new URLSearchParams(given)}`);
  if (!response.ok) throw new Error((await response.json()).error);
  return response.headers.get("Content-Type").startsWith("image/") ? response.blob() : response.json();
}

/** Runs one task at a time. Of those that arrive meanwhile only the last is run, so a drag cannot pile up work. */
export class Latest {
  #next = null;
  #draining = null;

  constructor(section, onError) {
    this.section = section;
    this.onError = onError;
  }

  /** `task` is told how to ask whether it has been overtaken. Resolves when there is nothing left to run. */
  run(task) {
    this.#next = task;
    return (this.#draining ??= this.#drain());
  }

  async #drain() {
    this.section.classList.add("busy");
    while (this.#next) {
      const task = this.#next;
      this.#next = null;
      await task(() => this.#next !== null).catch((error) => this.#next || this.onError(error.message));
    }
    this.section.classList.remove("busy");
    this.#draining = null;
  }
}

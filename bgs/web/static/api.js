// Asking the server. The views and their arguments are in views.py.

export const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

// The link's token is in a cookie by now, so it leaves the address bar and the history.
const token = new URLSearchParams(location.search).get("token");
history.replaceState(null, "", location.pathname + location.hash);

/** The server cannot answer for now. `reason` is "stopped", "token" or "job". */
export class Unavailable extends Error {
  constructor(reason) {
    super("the server is not available");
    this.reason = reason;
  }
}

/** Asks once. Gives the `body`, parsed or as a blob, and the `headers`. */
export async function respond(view, parameters, signal) {
  const given = Object.entries(parameters).filter(([, value]) => (value ?? "") !== "");
  let response, body;
  try {
    response = await fetch(`api/${view}?${new URLSearchParams(given)}`, { signal });
    const isFile = /^(image|video|text\/csv)/.test(response.headers.get("Content-Type"));
    body = await (isFile ? response.blob() : response.json());
  } catch {
    throw new Unavailable("stopped"); // or a proxy, or a scheduler that has no page yet, has answered
  }
  if (response.ok) return { body, headers: response.headers };
  // A frame in another site, such as a notebook, is given no cookies.
  if (body.missing === "token" && token && !parameters.token) return respond(view, { ...parameters, token }, signal);
  throw body.missing ? new Unavailable(body.missing) : new Error(body.error);
}

export const request = async (view, parameters) => (await respond(view, parameters)).body;

const waiting = [];

/** Lets the requests that found the server unavailable go on, now that it lists this job. */
export function resume(job) {
  for (const resolve of waiting.splice(0)) resolve(job);
}

/** Asks about a job, through any restart of the server, for as long as that job is the one on show. */
export async function ask(view, parameters) {
  while (true) {
    try {
      return await request(view, parameters);
    } catch (error) {
      if (!(error instanceof Unavailable)) throw error;
      if ((await new Promise((resolve) => waiting.push(resolve))) !== parameters.job) throw error;
    }
  }
}

/** Runs one task at a time. Of those that arrive meanwhile only the last is run, so a drag cannot pile up work. */
export class Latest {
  #next = null;
  #draining = null;

  constructor(section, onError = reportError) {
    this.section = section;
    this.onError = onError;
  }

  get busy() {
    return this.#draining !== null;
  }

  /** Resolves when there is nothing left to run. */
  get idle() {
    return this.#draining;
  }

  /** `task` is told how to ask whether it has been overtaken. Gives `idle`. */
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

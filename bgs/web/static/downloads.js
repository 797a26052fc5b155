// Taking things from the page: files, one at a time, and the link to this view.

import { request, respond } from "./api.js";
import { element, notify } from "./dom.js";
import { sentence } from "./question.js";

const KEPT_MS = 60_000; // for the browser to save it
const status = document.querySelector("#status");
let running = null;

function say(message, action = "Close") {
  status.hidden = !message;
  notify(status.querySelector("span"), message);
  status.querySelector("button").textContent = action;
  status.querySelector("input").hidden = true;
}

status.querySelector("button").onclick = () => {
  running?.abort();
  say(null);
};

/** Saves a view's file. `what` names it meanwhile. */
export async function download(view, parameters, what) {
  if (running) return say(`Wait for ${running.what}, or cancel it.`, "Cancel");
  const { signal } = (running = Object.assign(new AbortController(), { what }));
  say(`Making ${what}…`, "Cancel");
  try {
    const { body, headers } = await respond(view, parameters, signal);
    const name = decodeURIComponent(headers.get("Content-Disposition").split("''")[1]);
    const href = URL.createObjectURL(body);
    element("a", { href, download: name }).click();
    setTimeout(() => URL.revokeObjectURL(href), KEPT_MS);
    const omissions = JSON.parse(headers.get("Bgs-Omissions") ?? "[]");
    say(omissions.length ? `Saved ${name}, but note: ${omissions.map(sentence).join(" ")}` : null);
  } catch (error) {
    if (!signal.aborted) say(`Could not make ${what}. ${sentence(error.message)}`);
  }
  running = null;
}

/** Shows the link too, as a browser lets only some pages use the clipboard. */
export async function copyLink() {
  try {
    const token = await request("token", {});
    const link = `${location.origin}${location.pathname}${token && `?token=${token}`}${location.hash}`;
    say(`The link to this view${token && ", with the server's token: treat it as a password"}.`, running ? "Cancel" : "Close");
    Object.assign(status.querySelector("input"), { value: link, hidden: false }).select();
    navigator.clipboard?.writeText(link).catch(() => {});
  } catch (error) {
    say(sentence(error.message));
  }
}

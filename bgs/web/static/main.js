// Follows the jobs, and keeps the chosen one's results fresh.

import { ask, pause } from "./api.js";
import { notify } from "./dom.js";
import { showJobs } from "./progress.js";
import { Review } from "./review.js";

const POLL_MS = 1000;
const REFRESH_MS = 3000;
const REST = 10; // times as long as a refresh took, so that watching costs a job little

const review = new Review();
const refreshed = { progress: null, due: 0, busy: false };

/** Results are read again only if the job has moved on, or they could not be read before. */
async function refresh(job) {
  const progress = JSON.stringify([job.id, job.state, job.frames, job.total]);
  const began = performance.now();
  if (job.id !== review.job) {
    review.open(job.id);
    Object.assign(refreshed, { progress: null, due: 0 });
  }
  if (refreshed.busy || began < refreshed.due || progress === refreshed.progress) return;
  refreshed.busy = true;
  const read = await review.refresh();
  const due = performance.now() + Math.max(REFRESH_MS, REST * (performance.now() - began));
  refreshed.busy = false;
  if (job.id === review.job) Object.assign(refreshed, { progress: read ? progress : null, due });
}

async function poll() {
  const wanted = location.hash.slice(1);
  const { dashboard, jobs } = await ask("jobs", { job: wanted });
  if (wanted !== location.hash.slice(1)) return;
  const chosen = jobs.find(({ id }) => id === wanted) ?? jobs[0];
  if (chosen && chosen.id !== wanted) {
    history.replaceState(null, "", `#${chosen.id}`);
    return poll();
  }
  document.querySelector("#dask").hidden = !dashboard;
  document.title = chosen ? `${chosen.name} · bgs` : "bgs";
  showJobs(jobs, chosen);
  if (chosen) refresh(chosen);
}

async function pollSafely() {
  let trouble = null;
  try {
    await poll();
  } catch (error) {
    const gone = "The server has stopped. To go on looking at these results, run bgs report on them.";
    trouble = error instanceof TypeError ? gone : error.message;
  }
  notify(document.querySelector("#offline"), trouble);
}

addEventListener("hashchange", pollSafely);
await pollSafely();
while (true) {
  await pause(POLL_MS);
  if (!document.hidden) await pollSafely();
}

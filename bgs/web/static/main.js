// Follows the jobs, and keeps the chosen one's results fresh.

import { current, note } from "./address.js";
import { Unavailable, pause, request, resume } from "./api.js";
import { notify } from "./dom.js";
import { showJobs } from "./progress.js";
import { Review } from "./review.js";

const POLL_MS = 1000;
const REFRESH_MS = 3000;
const REST = 10; // times as long as a refresh took, so that watching costs a job little
const NOTICES = {
  stopped:
    "The server has stopped, or has restarted and has had no job since. This page goes on when it is back. " +
    "To look at the results without it, run “bgs report” on them.",
  token:
    "This page needs the server's token, which is new each time that it starts. Open the whole link that bgs " +
    "printed, in this tab or another. For a scheduler, “bgs page --scheduler ADDRESS” prints it again.",
  job:
    "The server does not list this job: it has restarted, or the job has yet to begin. The job appears here " +
    "when it runs. To look at its results now, run “bgs report” on them.",
};

const review = new Review();
const refreshed = { progress: null, due: 0, busy: false };

/** Results are read again only if the job has moved on, or they could not be read before. */
async function refresh(job) {
  const progress = JSON.stringify([job.id, job.state, job.frames, job.total]);
  const began = performance.now();
  if (refreshed.busy || began < refreshed.due || progress === refreshed.progress) return;
  refreshed.busy = true;
  const read = await review.refresh();
  const due = performance.now() + Math.max(REFRESH_MS, REST * (performance.now() - began));
  refreshed.busy = false;
  if (job.id === review.job) Object.assign(refreshed, { progress: read ? progress : null, due });
}

/** Shows the job that the address names, and never another in its place. */
async function poll() {
  const wanted = current().job;
  const { dashboard, jobs } = await request("jobs", { job: wanted });
  if (wanted !== current().job) return;
  if (!wanted && jobs.length) {
    note({ job: jobs[0].id });
    return poll();
  }
  const chosen = jobs.find(({ id }) => id === wanted);
  document.querySelector("#dask").hidden = !dashboard;
  document.title = chosen ? `${chosen.name} · bgs` : "bgs";
  showJobs(jobs, chosen);
  if (wanted !== review.job) {
    review.open(wanted);
    Object.assign(refreshed, { progress: null, due: 0 });
  }
  if (!chosen) return wanted ? NOTICES.job : "No job has run on this scheduler yet.";
  resume(chosen.id);
  refresh(chosen);
}

async function pollSafely() {
  let notice;
  let stale = false;
  try {
    notice = await poll();
  } catch (error) {
    notice = error instanceof Unavailable ? NOTICES[error.reason] : error.message;
    stale = true;
  }
  notify(document.querySelector("#offline"), notice);
  // Its states and rates would be out of date.
  document.querySelector("#progress").hidden = stale;
}

addEventListener("hashchange", pollSafely);
await pollSafely();
while (true) {
  await pause(POLL_MS);
  if (!document.hidden) await pollSafely();
}

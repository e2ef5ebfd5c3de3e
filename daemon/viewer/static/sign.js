// Says, over the images, whenever they are not live.

import { byId, el, refill } from "./dom.js";
import { duration } from "./format.js";
import { currentRun, expectFrames, pace } from "./pace.js";
import { emit, headers, on, state } from "./state.js";

const STALE_AFTER_S = 2;
const SWEEP_STALE_AFTER_S = 10;
const MUTE_AFTER_MS = 6000;
let progress = { key: "", at: 0 };

/** For how many seconds a run has owed us a picture; 0 if it does not. */
function staleFor({ sweep, frame_rate_hz }) {
  const exposure_s = Math.max(0, ...headers().map((header) => header.meta.exposure_s ?? 0));
  const frames = Math.max(1, ...headers().map((header) => header.sources.length));
  const sweeping = ["running", "pausing"].includes(sweep?.state);
  const { silent_s } = pace();
  if (sweeping && !state.picture?.headers.raw) {
    // Bands come together near a sweep's end, so until then it is the sweep that must move.
    const key = `${sweep.recording} ${sweep.done}`;
    if (key !== progress.key) progress = { key, at: performance.now() };
    const stuck_s = (performance.now() - progress.at) / 1000;
    return stuck_s > SWEEP_STALE_AFTER_S + 2 * exposure_s && silent_s > SWEEP_STALE_AFTER_S
      ? stuck_s
      : 0;
  }
  const period_s =
    frames * Math.max(exposure_s, frame_rate_hz ? Math.min(1 / frame_rate_hz, 2) : 0);
  const allowed_s = sweeping ? SWEEP_STALE_AFTER_S + 2 * exposure_s : STALE_AFTER_S + 2 * period_s;
  return silent_s > allowed_s ? silent_s : 0;
}

/** A kind, a headline and a line of detail. */
function verdict() {
  const { status, connected } = state;
  if (status === undefined) return ["connecting", "Connecting", ""];
  if (!connected)
    return [
      "gone",
      "Viewer stopped",
      state.problem || "Start it again, and this page will reconnect.",
    ];
  if (!status || performance.now() - state.statusAt > MUTE_AFTER_MS) {
    return ["gone", "No daemon", `${state.problem ?? ""} This page will reconnect by itself.`];
  }
  if (state.position) return ["playback", "Playback", "not live"];
  if (state.hold) return ["held", "Held", "not live; press H to release"];
  const { age_s } = pace();
  const shown = age_s == null ? "" : `last frame ${duration(age_s)} ago`;
  const end = status.runs.at(-1);
  if (status.state === "idle" && end?.outcome === "failed")
    return ["stale", "Run failed", end.reason];
  if (status.state === "idle") return ["stopped", "Stopped", shown];
  if (status.sweep?.state === "paused") return ["held", "Paused", shown];
  if (status.sweep?.state === "waiting") return ["held", "Between repeats", shown];
  const silent_s = staleFor(status);
  if (silent_s) return ["stale", "Stale picture", `No new frame for ${duration(silent_s)}`];
  if (state.picture?.newest?.run !== currentRun())
    return ["due", "Waiting", shown || "for a frame"];
  return ["live", "Live", ""];
}

function update() {
  const [kind, headline, detail] = verdict();
  if (!["live", "due"].includes(kind) && headline !== "Stale picture") expectFrames();
  if (document.body.dataset.picture !== kind) document.body.dataset.picture = kind;
  byId("sign").hidden = kind === "live";
  refill(byId("sign"), [headline, detail], () => [el("b", {}, headline), detail]);
  emit("verdict", { kind, headline });
}

let timer;
function watch() {
  clearInterval(timer);
  if (document.hidden) return;
  state.statusAt = performance.now();
  expectFrames();
  timer = setInterval(update, 500);
  update();
}

on("status", update);
on("painted", ({ newest }) => (!newest || document.body.dataset.picture !== "live") && update());
on(
  "change",
  () => (state.hold || state.position || document.body.dataset.picture !== "live") && update(),
);
document.addEventListener("visibilitychange", watch);
watch();

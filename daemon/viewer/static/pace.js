// How fast new frames reach the screen, how old they are when they do, and which run they are of.

import { headers, on, state } from "./state.js";

const WINDOW_MS = 3000;
let recent = [];
let taken = 0;
let freshAt = 0;

on("painted", ({ newest }) => {
  if (!newest || newest.time_ns === taken) return;
  [taken, freshAt] = [newest.time_ns, performance.now()];
  const paint = { at: freshAt, seq: newest.seq, latency_ms: Date.now() - taken / 1e6 };
  recent = [...recent.filter(({ at }) => at > freshAt - WINDOW_MS), paint];
  document.dispatchEvent(new CustomEvent("stokesd-paint", { detail: paint }));
});

// After a lapse, what is on screen is no longer the stream's newest.
const lapse = () => state.picture && (state.picture.newest = null);
document.addEventListener("visibilitychange", lapse);
on("connected", lapse);
on("daemon", lapse);

/** Frames are due from now: silence before this moment says nothing about the run. */
export function expectFrames() {
  freshAt = performance.now();
}

/** The run that is going, or the last. Its frames can come before the status that names it. */
export function currentRun() {
  const streamed = state.picture?.newest?.run;
  const ended = state.status.runs.some((end) => end.run === streamed);
  return streamed && !ended ? streamed : state.status.run;
}

export function pace() {
  const silent_s = (performance.now() - freshAt) / 1000;
  const span_s = recent.length > 1 ? (recent.at(-1).at - recent[0].at) / 1000 : 0;
  const latencies = recent.map((paint) => paint.latency_ms).sort((a, b) => a - b);
  const painting = recent.at(-1)?.at > performance.now() - WINDOW_MS;
  const going = painting && state.status?.state === "running";
  const shown_ns = Math.max(0, ...headers().map((header) => header.time_ns));
  return {
    silent_s,
    age_s: shown_ns ? Math.max(0, Date.now() / 1e3 - shown_ns / 1e9) : null,
    rate_hz: going && span_s > 1 ? (recent.length - 1) / span_s : null,
    latency_ms: going ? latencies[latencies.length >> 1] : null,
  };
}

// How fast new frames reach the screen, and how old they are when they do.

import { on, state } from "./state.js";

const WINDOW_MS = 3000;
let recent = [];
let newest = 0;
let freshAt = 0;

on("painted", (picture) => {
  const taken = Math.max(
    0,
    ...Object.values(picture.headers).map((header) => header.time_ns / 1e6),
  );
  if (picture.recording || !taken || taken === newest) return;
  [newest, freshAt] = [taken, performance.now()];
  const paint = { at: freshAt, latency_ms: Date.now() - taken };
  recent = [...recent.filter(({ at }) => at > freshAt - WINDOW_MS), paint];
  document.dispatchEvent(new CustomEvent("stokesd-paint", { detail: paint }));
});

/** Frames are due from now: silence before this moment says nothing about the run. */
export function expectFrames() {
  freshAt = performance.now();
}

export function pace() {
  const silent_s = (performance.now() - freshAt) / 1000;
  const span_s = recent.length > 1 ? (recent.at(-1).at - recent[0].at) / 1000 : 0;
  const latencies = recent.map((paint) => paint.latency_ms).sort((a, b) => a - b);
  const going = silent_s * 1000 < WINDOW_MS && state.status?.state === "running";
  return {
    silent_s,
    age_s: newest ? (Date.now() - newest) / 1000 : null,
    rate_hz: going && span_s ? (recent.length - 1) / span_s : null,
    latency_ms: going ? latencies[latencies.length >> 1] : null,
  };
}

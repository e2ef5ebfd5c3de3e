// Start, stop and record.

import { byId, el, press, select, setText, toast } from "./dom.js";
import { bytes, counted, duration } from "./format.js";
import { command } from "./link.js";
import { change, on, state } from "./state.js";

const sample = el("input.grow", {
  id: "sample",
  placeholder: "Sample name",
  ariaLabel: "Sample name",
  maxLength: 200,
});
const contents = select(
  { default: "Raw", shown: "Raw + shown" },
  { id: "contents", title: "What to record" },
);
const progress = el("p.hint", { id: "recording-progress" });
const space = el("span.place", { id: "space-left" });
const head = el("div.row", {}, el("h4.grow", {}, "Recording"), space);
byId("recorder").append(el("div.stack", {}, head, el("div.row", {}, sample, contents), progress));
sample.addEventListener("keydown", ({ key }) => key === "Enter" && sample.blur());

const recording = () => ["armed", "recording"].includes(state.status?.recording.state);
let switching = false;

/** A sweep always records, and takes its name from a recording that was armed before it. */
export async function nameSweep() {
  if (state.status?.rig !== "lctf" || !sample.value || state.status.recording.state === "armed")
    return;
  if (state.status.state === "idle") await command("record", { sample: sample.value });
}

export function start() {
  change({ hold: false });
  nameSweep()
    .then(() => command("start"))
    .catch(toast);
}

export const stop = () => command("stop").catch(toast);

export async function toggleRecording() {
  if (switching) return;
  switching = true;
  const shown = state.picture?.panels
    .map((panel) => panel.product)
    .filter((name) => state.status?.products[name]);
  const products = contents.value === "shown" ? [...new Set(["raw", ...(shown ?? [])])] : null;
  try {
    const now = await (recording()
      ? command("record_stop")
      : command("record", { sample: sample.value, products }));
    if (state.status)
      show({ ...state.status, recording: Object.assign(state.status.recording, now) });
  } catch (error) {
    toast(error);
  }
  switching = false;
}

function describe({ state: phase, id, outcome, reason, frames, elapsed_s, bytes: size }) {
  const amount = `${duration(elapsed_s)} · ${counted(frames, "frame")} · ${bytes(size)}`;
  if (phase === "armed") return "Armed: recording begins with the next run.";
  if (phase !== "idle") return phase === "recording" ? amount : `Finishing · ${amount}`;
  if (!id) return "Nothing recorded yet.";
  return outcome === "failed" ? `Failed: ${reason}` : `Saved ${counted(frames, "frame")} as ${id}`;
}

function show(status) {
  const barred = !status?.may_control;
  byId("start").disabled = barred || status.state === "running";
  byId("stop").disabled = Boolean(status) && barred; // A silent daemon may yet hear it.
  byId("record").disabled = barred;
  press(byId("record"), recording());
  sample.disabled = contents.disabled = barred || recording();
  const now = status?.recording;
  const going = now?.state === "recording" ? duration(now.elapsed_s) : "Armed";
  setText(byId("record").firstChild, recording() ? going : "Record");
  if (!now) return;
  setText(progress, describe(now));
  progress.classList.toggle("bad", now.outcome === "failed");
  const time = now.time_left_s == null ? "" : ` · ${duration(now.time_left_s)}`;
  setText(space, now.space_left_bytes == null ? "" : `${bytes(now.space_left_bytes)}${time} left`);
  space.title = now.folder;
}

on("status", show);
byId("start").onclick = start;
byId("stop").onclick = stop;
byId("record").onclick = toggleRecording;

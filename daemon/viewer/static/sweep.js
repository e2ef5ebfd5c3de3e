// Planning a spectral sweep, and following it.

import { actionButton, el, field, setText } from "./dom.js";
import { bytes, duration, filledIn, number, typed } from "./format.js";
import { command } from "./link.js";
import { on } from "./state.js";
import { nameSweep } from "./transport.js";

const FIELDS = {
  wavelengths_nm: ["Wavelengths", "nm", "A list, or START:STOP:STEP"],
  angles_deg: ["Angles", "°", "A list, or paper, optimal4, optimal5, optimal6 or one-shot"],
  exposure_s: ["Exposure", "s", "auto, one value, or one for each band"],
  average: ["Average", "frames", "Frames at each position"],
  repeats: ["Repeats", "", "How many sweeps"],
  interval_s: ["Interval", "s", "From the start of one repeat to the start of the next"],
};
const GOING = ["running", "pausing", "paused", "waiting"];

const inputs = Object.keys(FIELDS).map((name) => el("input", { name, autocomplete: "off" }));
const [estimate, where, error] = [
  el("p.hint", { id: "sweep-estimate" }),
  el("p.hint"),
  el("p.error"),
];
const [phase, left] = [el("h3.grow", { id: "sweep-state" }), el("span.hint")];
const problems = el("p.error");
const bar = el("progress", { value: 0 });

async function sweep(dry_run) {
  const { frames, duration_s, size_bytes, warnings } = await command("sweep", {
    plan: filledIn(inputs),
    dry_run,
  });
  estimate.textContent = [
    `${frames} frames, ${duration(duration_s)}, ${bytes(size_bytes)}.`,
    ...warnings,
  ].join(" ");
}

const action = (label, work) => actionButton(label, error, work);
const begin = action("Start sweep", () =>
  sweep(true)
    .then(nameSweep)
    .then(() => sweep(false)),
);
const pause = action("Pause", () => command("sweep_pause"));
const resume = action("Resume", () => command("sweep_resume"));
const abort = action("Abort", () => command("sweep_abort"));
begin.classList.add("go", "grow");

const progress = el(
  "div.item.stack",
  {},
  el("div.row", {}, phase, left),
  bar,
  where,
  problems,
  el("div.row", {}, pause, resume, abort),
);
const fields = inputs.map((input) =>
  field(FIELDS[input.name][0], input, ...FIELDS[input.name].slice(1)),
);
const preview = action("Preview", () => command("preview"));
preview.title = "Run the camera alone, to focus and to move devices by hand";
const buttons = el(
  "div.row",
  {},
  preview,
  action("Estimate", () => sweep(true)),
  begin,
);
export const sweepPage = {
  node: el("div.stack", {}, progress, ...fields, buttons, estimate, error),
};

/** An even series as START:STOP:STEP. */
function brief(value) {
  const step = Array.isArray(value) && value.length > 3 && value[1] - value[0];
  const even = step && value.every((each, at) => Math.abs(each - value[0] - at * step) < 1e-6);
  return even ? `${value[0]}:${value.at(-1)}:${+step.toFixed(6)}` : typed(value);
}

on("status", (status) => {
  if (status?.rig !== "lctf") return;
  for (const input of inputs)
    input.placeholder = brief(status.settings.acquisition[input.name]) || "default";
  const now = status.sweep;
  progress.hidden = !now;
  if (!now) return;
  const going = GOING.includes(now.state);
  setText(phase, now.state.charAt(0).toUpperCase() + now.state.slice(1));
  setText(left, going ? `${duration(now.remaining_s)} left` : "");
  Object.assign(bar, { max: now.total || 1, value: now.done });
  const facts = [
    `${now.done} of ${now.total}`,
    going && now.wavelength_nm != null && `${number(now.wavelength_nm)} nm`,
    going && now.waveplate_deg != null && `${now.waveplate_deg.toFixed(1)}°`,
    now.repeats > 1 && `repeat ${now.repeat + 1} of ${now.repeats}`,
    now.retries && `${now.retries} retried`,
  ];
  setText(where, facts.filter(Boolean).join(" · "));
  setText(problems, now.problems.join("\n"));
  pause.hidden = !going || now.state === "paused";
  resume.hidden = !["paused", "aborted", "failed"].includes(now.state);
  abort.hidden = !going;
});

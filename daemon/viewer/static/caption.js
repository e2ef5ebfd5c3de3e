// The words on a panel.

import { number, withUnit } from "./format.js";
import { currentRun } from "./pace.js";
import { state } from "./state.js";

/** The value at the cursor or point, and its index along each axis. */
export function readingOf({ reading: { value, pixel }, space, unit }) {
  const axes = space.split(",").reverse();
  return [
    value == null ? "masked" : withUnit(number(value), unit),
    axes.map((axis, at) => `${axis} ${pixel[at]}`).join("  "),
  ];
}

/** What an image was made of, where the other panels would mislead: a sweep's camera is not at
 * the wavelength of their band, and an en-face view may be older than their region. */
export function madeOf(product, { meta }) {
  if (product === "en_face") return `z ${meta.depths_px.join(" to ")}`;
  if (state.rig !== "lctf" || product !== "raw") return "";
  const { role, wavelength_nm, waveplate_deg } = meta;
  if (role === "dark") return "dark";
  return [wavelength_nm && `${number(wavelength_nm)} nm`, waveplate_deg?.toFixed(1).concat("°")]
    .filter(Boolean)
    .join(" · ");
}

export function caveats(product, { meta, run }) {
  const live = !state.picture.recording && state.status;
  return [
    product === "estimated_stokes" && "estimated",
    product === "optic_axis" && !meta.axis_calibrated && "apparent axis",
    meta.problem,
    live && run !== currentRun() && "earlier run",
    live && meta.revision < state.status.revision && "earlier settings",
  ].filter(Boolean);
}

export function waitingNote(layer) {
  if (!state.status) return "";
  if (state.position) return "Reading the recording";
  if (state.hold) return "Not in the held picture";
  const sweeping = state.rig === "lctf" && layer !== "raw";
  if (state.status.state === "running")
    return sweeping ? "Waiting for a complete band" : "Waiting for a frame";
  return sweeping ? "Run a sweep to see this" : "Start to see this";
}

// The recordings in the daemon's data folder.

import { button, el } from "./dom.js";
import { counted } from "./format.js";
import { setPanels, showRig } from "./layouts.js";
import { command } from "./link.js";
import { RIGS } from "./rigs.js";
import { on, state } from "./state.js";

const node = el("div.stack");
export const recordingsPage = { node, shown: list };

/** The panels start empty, so that no image stays on under another source's name. */
function showAfresh(rig) {
  if (rig === state.rig) setPanels(state.panels);
  else showRig(rig);
}

function open(recording) {
  // Steps go by the product with the fewest frames, such as a sweep's bands.
  const held = Object.entries(recording.frames).filter(([, count]) => count);
  const [product, count] = held.sort(
    ([a, m], [b, n]) => m - n || +/stokes/.test(b) - +/stokes/.test(a),
  )[0];
  const position = { id: recording.id, rig: recording.rig, product, index: 0 };
  Object.assign(state, {
    position,
    recording: { ...recording, count },
    hold: false,
    wavelength: null,
  });
  showAfresh(recording.rig);
}

export function backToLive() {
  Object.assign(state, { position: null, recording: null, wavelength: null });
  showAfresh(state.status?.rig ?? state.rig);
}

function line(recording) {
  const frames = Math.max(0, ...Object.values(recording.frames));
  const facts = [new Date(recording.created).toLocaleString(), counted(frames, "frame")];
  if (recording.outcome !== "completed") facts.push(recording.outcome);
  const properties = {
    onclick: () => open(recording),
    title: recording.path,
    disabled: !frames || !RIGS[recording.rig],
  };
  const name = el("b", {}, recording.sample || recording.id);
  return el("button.recording", properties, name, el("span.place", {}, facts.join(" · ")));
}

async function list() {
  try {
    const { folder, recordings } = await command("recordings");
    const head = el("div.row", {}, el("span.hint.grow", {}, folder), button("Refresh", list));
    node.replaceChildren(head, ...recordings.map(line));
    if (!recordings.length) node.append(el("p.hint", {}, "No recordings yet."));
  } catch (error) {
    node.replaceChildren(el("p.error", {}, error.message));
  }
}

on("event", (event) => event.subject === "recording" && node.isConnected && list());

// Which rig is on screen and which panels it has. The browser remembers them for each rig.

import { RIGS } from "./rigs.js";
import { catalogue, change, emit, on, panelFor, scans, state } from "./state.js";

const storageKey = () => `stokesd.1.${state.rig}`;
let stored = "";

/** The rig's layers, and any further products that the daemon has. */
export function layerTitles() {
  const titles = Object.fromEntries(
    Object.entries(catalogue.layers[state.rig]).map(([key, l]) => [key, l.title]),
  );
  const covered = Object.values(catalogue.layers[state.rig]).map((layer) => layer.product);
  for (const name of Object.keys(state.status?.rig === state.rig ? state.status.products : {})) {
    if (!covered.includes(name) && !RIGS[state.rig].notLayers?.test(name)) titles[name] ??= name;
  }
  return titles;
}

export function setPanels(panels) {
  Object.assign(state, { panels, selected: 0, cursor: null });
  emit("layout");
  change();
}

/** Keeps the first panels, and adds layers that are not on screen yet. */
export function setPanelCount(count) {
  const shown = state.panels.map((panel) => panel.layer);
  const spare = [
    ...new Set([
      ...Object.values(RIGS[state.rig].layouts).flat(),
      ...Object.keys(layerTitles()),
      ...shown,
    ]),
  ];
  const more = [...spare.filter((layer) => !shown.includes(layer)), ...spare].map(panelFor);
  setPanels(
    count === 1 ? [state.panels[state.selected]] : [...state.panels, ...more].slice(0, count),
  );
}

/** A layout's panels, less those that this daemon cannot give, for which others stand in. */
export function layout(name) {
  const refused =
    state.position || state.rig === "lctf" ? {} : (state.status?.refused_products ?? {});
  const usable = (key) => !(catalogue.layers[state.rig][key].product in refused);
  const wanted = RIGS[state.rig].layouts[name];
  const spare = Object.keys(catalogue.layers[state.rig]).filter(
    (key) => usable(key) && !wanted.includes(key),
  );
  const others = spare.filter((key) => key !== "en_face");
  return wanted.map((key) => (usable(key) ? key : (others.shift() ?? key)));
}

export function showRig(rig) {
  if (rig === state.rig) return;
  stored = "";
  Object.assign(state, {
    rig,
    plots: RIGS[rig].plots,
    zoom: {},
    region: null,
    wavelength: null,
    tool: "pan",
  });
  Object.assign(state, { point: [0.5, scans() ? 0.25 : 0.5], pointSpace: "" });
  const first = Object.keys(RIGS[rig].layouts)[0];
  setPanels(JSON.parse(localStorage.getItem(storageKey())) ?? layout(first).map(panelFor));
  stored = JSON.stringify(state.panels);
}

on("status", (status) => status && !state.position && showRig(status.rig));

on("change", () => {
  const text = JSON.stringify(state.panels);
  if (stored && text !== stored) localStorage.setItem(storageKey(), text);
  stored &&= text;
});

// What the page knows, and how its parts hear of changes.

export const catalogue = await (await fetch("catalogue.json")).json();

export const state = {
  connected: false,
  /** The daemon's status; null while it does not answer, undefined before it has been asked. */
  status: undefined,
  /** The rig on screen, which is the recording's while one is open. */
  rig: null,
  /** `{ layer, limits, colours }` for each panel; null limits are automatic. */
  panels: [],
  plots: [],
  showPlots: true,
  trueAspect: true,
  selected: 0,
  tool: "pan",
  hold: false,
  /** `{ factor, x, y }` by space. Panels with the same axes move together. `whole` shows all. */
  zoom: {},
  cursor: null,
  point: [0.5, 0.5],
  pointSpace: "",
  region: null,
  regionSpace: "",
  /** A rectangle that is being dragged: `{ space, tool, corners }`. */
  draft: null,
  wavelength: null,
  /** `{ id, rig, product, index }`, and the recording's line in the listing. */
  position: null,
  recording: null,
  picture: null,
  /** Counts the `layout` topic, so that a picture made for earlier panels is known. */
  layoutCount: 0,
};

const listeners = {};

/**
 * Topics: `connected`, `daemon` (a new one answers), `status`, `event`, `verdict` (live or not),
 * `picture` (it has just arrived), `painted` (it is on screen),
 * `layout` (the rig or the panels were replaced) and `change` (anything else in `state`).
 */
export function on(topic, listener) {
  (listeners[topic] ??= []).push(listener);
}

export function emit(topic, detail) {
  for (const listener of listeners[topic] ?? []) listener(detail);
}

export function change(values = {}) {
  Object.assign(state, values);
  emit("change");
}

/** A product with no layer of its own is shown as it is. */
export const layerOf = (key) =>
  catalogue.layers[state.rig]?.[key] ?? {
    title: key,
    product: key,
    colours: "viridis",
    limits: null,
  };

/** Whether a rig's images are B-scans, and not a camera's. */
export const scans = (rig = state.rig) => rig.endsWith("oct");

/** Those of the frames on screen. */
export const headers = () => Object.values(state.picture?.headers ?? {});

export const panelFor = (layer) => ({
  layer,
  limits: layerOf(layer).limits,
  colours: layerOf(layer).colours,
});

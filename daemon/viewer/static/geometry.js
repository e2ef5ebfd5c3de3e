// Where an image lies in its panel. Places in an image are fractions across and down.

import { clamp } from "./format.js";
import { state } from "./state.js";

const MAX_PIXEL_SIZE = 64;
const PAN_MARGIN = 0.15;
const WHOLE = { factor: 1, x: 0.5, y: 0.5 };

/** Until the user zooms, a B-scan far deeper than its panel opens on its top, where the sample is. */
function zoomOf(info, area) {
  if (state.zoom[info.space]) return state.zoom[info.space];
  const spare = area.width / area.height / (aspect(info) ?? Infinity);
  return info.space === "z,x" && !state.zoom.whole && spare > 2.5
    ? { factor: Math.min(spare, 2.5), x: 0.5, y: 0 }
    : WHOLE;
}

/** Width over height; null if the image has none, as a spectrum does, and should fill its panel. */
export function aspect({ shape: [columns, rows], spacing_um: [across, down], space }) {
  if (!state.trueAspect) return null;
  if (across && down) return (columns * across) / (rows * down);
  return space === "y,x" ? columns / rows : null;
}

/** The whole image's rectangle, which is larger than `area` when zoomed in. */
export function placement(info, area) {
  const ratio = aspect(info) ?? area.width / area.height;
  const { factor, x, y } = zoomOf(info, area);
  const fitted = factor * Math.min(area.width, area.height * ratio);
  const [width, height] = [fitted, fitted / ratio].map((side) => Math.max(1, Math.round(side)));
  const start = (room, size, middle) =>
    Math.round(size <= room ? (room - size) / 2 : clamp(room / 2 - middle * size, room - size, 0));
  return { left: start(area.width, width, x), top: start(area.height, height, y), width, height };
}

/** The part of `box` that is inside `area`. */
export function visiblePart(box, area) {
  const [left, top] = [Math.max(box.left, 0), Math.max(box.top, 0)];
  const width = Math.min(box.left + box.width, area.width) - left;
  return { left, top, width, height: Math.min(box.top + box.height, area.height) - top };
}

/** The part of the image in view, and a margin to pan into: left, top, right and bottom. */
export function windowOf(box, area) {
  const seen = visiblePart(box, area);
  const edge = (start, size, at) =>
    clamp((seen[start] + at * seen[size] - box[start]) / box[size], 0, 1);
  return [-PAN_MARGIN, 1 + PAN_MARGIN].flatMap((at) => [
    edge("left", "width", at),
    edge("top", "height", at),
  ]);
}

/** Where a window of the image lies on screen. */
export const partOf = (box, [left, top, right, bottom]) => ({
  left: box.left + left * box.width,
  top: box.top + top * box.height,
  width: (right - left) * box.width,
  height: (bottom - top) * box.height,
});

/** Zooms by `ratio`, and brings the place `at` under the pointer. */
export function moveView(info, area, at, pointer, ratio = 1) {
  const box = placement(info, area);
  const before = zoomOf(info, area).factor;
  const most = Math.max(4, (before * MAX_PIXEL_SIZE * info.shape[0]) / box.width);
  const factor = clamp(before * ratio, 1, most);
  const middle = (room, size, axis) =>
    at[axis] + ((room / 2 - pointer[axis]) * before) / (size * factor);
  state.zoom[info.space] = {
    factor,
    x: middle(area.width, box.width, 0),
    y: middle(area.height, box.height, 1),
  };
}

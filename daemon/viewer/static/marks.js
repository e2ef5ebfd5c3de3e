// What is drawn on an image: hatching, scale bars, points and regions.

import { theme } from "./dom.js";
import { roundDown } from "./format.js";

const tile = Object.assign(document.createElement("canvas"), { width: 7, height: 7 });
{
  const pen = tile.getContext("2d", { alpha: false });
  pen.fillStyle = "#151b24";
  pen.fillRect(0, 0, 7, 7);
  pen.fillStyle = "#2c3644";
  for (let at = 0; at < 7; at++) pen.fillRect(at, 6 - at, 1, 1);
}

export function hatch(pen, { left, top, width, height }) {
  pen.fillStyle = pen.hatching ??= pen.createPattern(tile, "repeat");
  pen.imageSmoothingEnabled = false;
  pen.fillRect(left, top, width, height);
}

export function write(pen, text, x, y, colour, align = "left") {
  Object.assign(pen, { fillStyle: colour, textAlign: align, textBaseline: "middle" });
  pen.fillText(text, x, y);
}

function label(pen, text, x, y, colour) {
  pen.fillStyle = "#000a";
  pen.fillRect(x - 3, y - 8, pen.measureText(text).width + 6, 15);
  write(pen, text, x, y, colour);
}

/** One bar where both axes have the same scale, and otherwise one for each. */
export function scaleBars(pen, info, box, seen) {
  const bars = [box.width, box.height].map((size, axis) => {
    const micrometres = info.spacing_um[axis];
    const perPixel = (info.shape[axis] * (micrometres ?? 1)) / size;
    const length = roundDown(perPixel * Math.min(110, (axis ? seen.height : seen.width) / 4));
    const [amount, unit] = !micrometres
      ? [length, "px"]
      : length < 1000
        ? [length, "µm"]
        : [length / 1000, "mm"];
    return {
      perPixel,
      micrometres,
      size: length / perPixel,
      text: `${+amount.toPrecision(3)} ${unit}`,
    };
  });
  const [across, down] = bars;
  const alike =
    !across.micrometres === !down.micrometres &&
    Math.abs(across.perPixel / down.perPixel - 1) < 0.01;
  const [x, y] = [seen.left + 10, Math.round(seen.top + seen.height - 11)];
  const strokes = [
    [x, y, across.size, 2],
    ...(alike ? [] : [[x, y + 2 - down.size, 2, down.size]]),
  ];
  pen.fillStyle = "#000a";
  for (const [left, top, width, height] of strokes)
    pen.fillRect(left - 1, top - 1, width + 2, height + 2);
  pen.fillStyle = "#fff";
  for (const stroke of strokes) pen.fillRect(...stroke);
  label(pen, across.text, x + across.size + 7, y + 1, "#fff");
  if (!alike) label(pen, down.text, x + 1, y - down.size - 9, "#fff");
}

/** Thumbs at the edges, as of a scroll bar, so that a zoomed view is never taken for the whole. */
export function extentMarks(pen, box, seen) {
  const [across, down] = [seen.width / box.width, seen.height / box.height];
  const [left, top] = [
    seen.left + (seen.left - box.left) * across,
    seen.top + (seen.top - box.top) * down,
  ];
  pen.fillStyle = theme.accent;
  if (across < 0.99)
    pen.fillRect(left, seen.top + seen.height - 2, Math.max(6, seen.width * across), 2);
  if (down < 0.99)
    pen.fillRect(seen.left + seen.width - 2, top, 2, Math.max(6, seen.height * down));
}

/** Strokes the current path so that it shows on any colour. */
function outline(pen, colour) {
  Object.assign(pen, { strokeStyle: "#0009", lineWidth: 3 }).stroke();
  Object.assign(pen, { strokeStyle: colour, lineWidth: 1 }).stroke();
}

const onScreen = (box, x, y) => [
  Math.floor(box.left + x * box.width) + 0.5,
  Math.floor(box.top + y * box.height) + 0.5,
];

export function crosshair(pen, box, at, colour) {
  const [x, y] = onScreen(box, ...at);
  pen.beginPath();
  for (const [dx, dy] of [
    [1, 0],
    [-1, 0],
    [0, 1],
    [0, -1],
  ]) {
    pen.moveTo(x + 3 * dx, y + 3 * dy);
    pen.lineTo(x + 9 * dx, y + 9 * dy);
  }
  outline(pen, colour);
}

/** A dashed line through `at`: down the image for axis 1, across it for axis 0. */
export function guide(pen, box, seen, at, axis, colour) {
  const [x, y] = onScreen(box, ...at);
  pen.beginPath();
  pen.moveTo(axis ? x : seen.left, axis ? seen.top : y);
  pen.lineTo(axis ? x : seen.left + seen.width, axis ? seen.top + seen.height : y);
  pen.setLineDash([3, 5]);
  Object.assign(pen, { strokeStyle: `${colour}99`, lineWidth: 1 }).stroke();
  pen.setLineDash([]);
}

export function rectangle(pen, box, [left, top, right, bottom], colour, text) {
  const [[x0, y0], [x1, y1]] = [onScreen(box, left, top), onScreen(box, right, bottom)];
  pen.beginPath();
  pen.rect(x0, y0, x1 - x0, y1 - y0);
  outline(pen, colour);
  if (text) label(pen, text, x0 + 5, y0 + 10, colour);
}

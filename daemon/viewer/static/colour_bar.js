// The scale beside an image, with its unit and the look of a masked pixel.

import { theme } from "./dom.js";
import { ticks, unitName } from "./format.js";
import { hatch, write } from "./marks.js";
import { catalogue } from "./state.js";

export const COLOUR_BAR_WIDTH = 60;

export function colourBar(
  pen,
  left,
  height,
  { limits: [low, high], unit },
  colours,
  { masked, composite },
) {
  pen.fillStyle = theme.card;
  pen.fillRect(left, 0, COLOUR_BAR_WIDTH, height);
  const [x, top, bottom] = [left + 8, 22, height - (masked || composite ? 28 : 10)];
  const gradient = pen.createLinearGradient(0, bottom, 0, top);
  const table = catalogue.colours[colours];
  for (let at = 0; at < table.length; at += 11) {
    gradient.addColorStop(at / (table.length - 1), `rgb(${table[at]})`);
  }
  pen.fillStyle = gradient;
  pen.fillRect(x, top, 9, bottom - top);
  const step =
    unit === "°" && high - low >= 90 && high - low <= 360 ? (high - low > 90 ? 45 : 15) : undefined;
  for (const [value, text] of ticks(low, high, Math.min(8, (bottom - top) / 30), step)) {
    const y = Math.round(bottom - ((value - low) / (high - low)) * (bottom - top));
    write(pen, text, x + 14, y, theme.soft);
    pen.fillRect(x + 9, y, 3, 1);
  }
  const room = COLOUR_BAR_WIDTH - 10;
  if (pen.measureText(unit).width <= room) write(pen, unitName(unit), x, 8, theme.soft);
  else {
    pen.save();
    pen.translate(left + COLOUR_BAR_WIDTH - 7, (top + bottom) / 2);
    pen.rotate(-Math.PI / 2);
    write(pen, unit, 0, 0, theme.faint, "center");
    pen.restore();
  }
  if (composite) Object.assign(pen, { fillStyle: "#777" }).fillRect(x, height - 17, 9, 9);
  else if (masked) hatch(pen, { left: x, top: height - 17, width: 9, height: 9 });
  else return;
  Object.assign(pen, { strokeStyle: "#4b5a6d", lineWidth: 1 }).strokeRect(
    x - 0.5,
    height - 17.5,
    10,
    10,
  );
  write(pen, "mask", x + 14, height - 12, theme.faint);
}

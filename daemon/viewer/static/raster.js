// Colouring the server's bytes (see levels.py): 0 is masked, 255 saturated, and the rest are levels.

import { catalogue } from "./state.js";

const SATURATED = [255, 48, 48];
const pack = ([r, g, b], gain = 1) =>
  0xff000000 | ((b * gain) << 16) | ((g * gain) << 8) | (r * gain);
const tables = new Map();

/** A pixel for each byte. A composite has two bytes, and is gray where only its colour is masked. */
function table(name, composite) {
  const key = `${name} ${composite}`;
  if (!tables.has(key)) {
    const colours = [[190, 190, 190], ...catalogue.colours[name], SATURATED];
    const pixels = new Int32Array(composite ? 65536 : 256);
    for (let at = composite ? 256 : 1; at < pixels.length; at++) {
      pixels[at] = pack(colours[at & 255], composite ? ((at >> 8) - 1) / 254 : 1);
    }
    tables.set(key, pixels);
  }
  return tables.get(key);
}

/** One image's `window`, no finer than the screen shows it, with masked pixels transparent. */
export class Raster {
  canvas = document.createElement("canvas");

  load({ size: [width, height], window, planes }, bytes) {
    if (this.image?.width !== width || this.image.height !== height) {
      Object.assign(this.canvas, { width, height });
      this.image = new ImageData(width, height);
    }
    Object.assign(this, { bytes, window, composite: planes === 2, colouredAs: null });
    this.masked = bytes.includes(0, (planes - 1) * width * height);
  }

  colour(name) {
    if (this.colouredAs === name) return;
    this.colouredAs = name;
    const { bytes } = this;
    const pixels = table(name, this.composite);
    const out = new Int32Array(this.image.data.buffer);
    const count = out.length;
    if (this.composite)
      for (let i = 0; i < count; i++) out[i] = pixels[bytes[i] | (bytes[count + i] << 8)];
    else for (let i = 0; i < count; i++) out[i] = pixels[bytes[i]];
    this.canvas.getContext("2d").putImageData(this.image, 0, 0);
  }
}

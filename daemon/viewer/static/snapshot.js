// Saving what is on screen: as a picture, or as the arrays behind it.

import { caveats, madeOf } from "./caption.js";
import { download, el, theme, toast } from "./dom.js";
import { request } from "./link.js";
import { write } from "./marks.js";
import { panels } from "./stage.js";
import { layerOf, state } from "./state.js";

const FOOT = 26;

function factsOf({ header, info }) {
  if (!header) return [];
  const nm = state.rig === "lctf" && header.meta.wavelength_nm;
  const source = madeOf(info.product, header) || (nm && `${nm} nm`);
  return [`frame ${header.seq}`, source, ...caveats(info.product, header)];
}

export function saveImage() {
  const header = panels.find((panel) => panel.header)?.header;
  if (!header) return toast(new Error("There is no picture to save yet."));
  const whole = panels[0].node.parentNode.getBoundingClientRect();
  const [width, height] = [whole.width, whole.height + FOOT];
  const canvas = el("canvas", {
    width: width * devicePixelRatio,
    height: height * devicePixelRatio,
  });
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  Object.assign(pen, { fillStyle: theme.card, font: `13px ${theme.sans}` }).fillRect(
    0,
    0,
    width,
    height,
  );
  for (const panel of panels) {
    const box = panel.canvas.getBoundingClientRect();
    const [x, y] = [Math.round(box.left - whole.left), Math.round(box.top - whole.top)];
    pen.drawImage(
      panel.canvas,
      x,
      y,
      panel.canvas.width / devicePixelRatio,
      panel.canvas.height / devicePixelRatio,
    );
    const title = [layerOf(panel.settings.layer).title, ...factsOf(panel)];
    write(pen, title.filter(Boolean).join("  ·  "), x + 10, y - 13, theme.text);
  }
  const taken = new Date(header.time_ns / 1e6).toISOString();
  const foot = [
    header.meta.simulated && "SIMULATED",
    `stokesd ${state.rig}`,
    `run ${header.run}`,
    taken,
  ];
  write(pen, foot.filter(Boolean).join("  ·  "), 10, height - FOOT / 2, theme.soft);
  canvas.toBlob((blob) => download(`${state.rig}.png`, blob));
}

export function saveValues() {
  if (!panels.some((panel) => panel.header))
    return toast(new Error("There is no picture to save yet."));
  request({ type: "values" }).then(
    ({ payload }) => download(`${state.rig}.npz`, new Blob([payload])),
    toast,
  );
}

// The keyboard.

import { saveImage } from "./snapshot.js";
import { change, state } from "./state.js";
import { setPlaying, step } from "./timeline.js";
import { start, stop, toggleRecording } from "./transport.js";

const KEYS = {
  s: start,
  x: stop,
  r: toggleRecording,
  p: saveImage,
  h: () => change({ hold: !state.hold }),
  f: () => change({ zoom: { whole: true } }),
  " ": () => setPlaying(),
  arrowleft: () => step(-1),
  arrowright: () => step(1),
};

document.onkeydown = (event) => {
  const key = event.key?.toLowerCase() ?? "";
  const { target } = event;
  if (key === "escape") target.blur?.();
  const choosing = key !== "x" && target.matches?.("select");
  const typing = choosing || target.matches?.("input:not([type=checkbox], [type=range])");
  const widgetsOwn =
    (key === " " && target.matches?.("button, input, summary")) ||
    (key.startsWith("arrow") && target.type === "range");
  const held = event.repeat && !key.startsWith("arrow");
  if (
    !Object.hasOwn(KEYS, key) ||
    typing ||
    widgetsOwn ||
    held ||
    event.ctrlKey ||
    event.metaKey ||
    event.altKey
  )
    return;
  event.preventDefault();
  KEYS[key]();
};

// A menu that kept the focus would take the next key as a choice.
document.addEventListener("change", ({ target }) => target.matches("select") && target.blur());

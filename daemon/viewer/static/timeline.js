// The slider below the images: a recording's frames, or a live cube's wavelengths.

import { button, byId, el, press, setText } from "./dom.js";
import { clamp, duration, number } from "./format.js";
import { backToLive } from "./recordings.js";
import { change, on, state } from "./state.js";

const [title, name, readout] = [el("h4"), el("span.hint"), el("output")];
const age = el("span.hint.age");
const slider = el("input", { type: "range", min: 0, ariaLabel: "Frame or wavelength" });
const follow = button("Follow sweep", () =>
  change({ wavelength: state.wavelength ? null : state.picture?.wavelength_nm }),
);
const play = button("Play", () => setPlaying(!playing), "Space");
const close = button("Back to live", backToLive);
const steps = el(
  "div.segments",
  {},
  button("◂", () => step(-1), "Left arrow"),
  button("▸", () => step(1), "Right arrow"),
);
byId("timeline").append(title, name, steps, slider, readout, age, play, follow, close);
let playing = false;

function goTo(index) {
  const { position, recording, picture } = state;
  if (position) change({ position: { ...position, index: clamp(index, 0, recording.count - 1) } });
  else if (picture?.bands.length)
    change({ wavelength: picture.bands[clamp(index, 0, picture.bands.length - 1)] });
}

export const step = (by) => goTo(slider.valueAsNumber + by);

export function setPlaying(now = !playing) {
  playing = now && Boolean(state.position);
  if (playing) goTo((state.position.index + 1) % state.recording.count);
  press(play, playing);
}

function refresh() {
  const { position, recording, picture } = state;
  const bands = picture?.bands ?? [];
  byId("timeline").hidden = !position && state.rig !== "lctf";
  play.hidden = close.hidden = !position;
  follow.hidden = Boolean(position);
  press(follow, state.wavelength == null);
  setText(title, position ? "Playback" : "Wavelength");
  const range = bands.length > 1 ? `${number(bands[0])} to ${number(bands.at(-1))} nm` : "";
  setText(name, position ? recording.sample || recording.id : range);
  slider.max = Math.max(0, (position ? recording.count : bands.length) - 1);
  slider.value = position
    ? position.index
    : bands.indexOf(state.wavelength ?? picture?.wavelength_nm);
  const frame =
    picture?.recording && position && `${picture.recording.index + 1} of ${recording.count}`;
  const band = picture?.wavelength_nm && `${number(picture.wavelength_nm)} nm`;
  const stokes = !position && (picture?.headers.stokes ?? picture?.headers.estimated_stokes);
  setText(
    age,
    stokes ? `taken ${duration(Math.max(0, Date.now() / 1e3 - stokes.time_ns / 1e9))} ago` : "",
  );
  setText(readout, [band, frame].filter(Boolean).join(" · "));
}

slider.oninput = () => goTo(slider.valueAsNumber);
on("change", refresh);
on("status", refresh);
on("picture", refresh);
on("painted", (picture) => {
  const { position, recording } = state;
  if (!playing || (position && picture.recording?.index !== position.index)) return;
  if (position && position.index < recording.count - 1) step(1);
  else setPlaying(false);
});

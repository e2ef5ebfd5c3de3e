// Each device's health and position, and moves by hand.

import { actionButton, el, refill, setText, terms } from "./dom.js";
import { described, labelled, parse } from "./format.js";
import { command } from "./link.js";
import { on } from "./state.js";

const MOVES = {
  rotator: "angle_deg",
  filter: "wavelength_nm",
  camera: "exposure_s",
  spectrometer: "exposure_s",
};
const node = el("div.stack");
export const devicesPage = { node };
let cards = {};

function card(name, { kind }) {
  const [health, identity, position, error] = [el("span"), el("p.hint"), el("dl"), el("p.error")];
  const action = (label, key, value) =>
    actionButton(label, error, () => command("set", { [`devices.${name}.${key}`]: value() }));
  const controls = [];
  if (MOVES[kind]) {
    const [label, unit] = labelled(MOVES[kind]);
    const input = el("input.grow", {
      name: `${name}.${MOVES[kind]}`,
      placeholder: `${label} (${unit})`,
      size: 1,
    });
    const move = action(kind === "rotator" ? "Move" : "Set", MOVES[kind], () => parse(input.value));
    input.addEventListener("keydown", ({ key }) => key === "Enter" && move.click());
    controls.push(input, move);
  }
  if (kind === "rotator") controls.push(action("Home", "home", () => true));
  if (kind === "shutter")
    controls.push(
      action("Open", "beam", () => true),
      action("Close", "beam", () => false),
    );
  const head = el("div.row", {}, el("h3.grow", {}, name), health);
  const moves = controls.length > 0 && el("div.row", {}, ...controls);
  return {
    node: el("div.item.stack", {}, el("div", {}, head, identity), position, moves, error),
    show(device) {
      const { vendor, model, serial } = device.identity;
      const again = device.reconnections ? `, reconnected ${device.reconnections}×` : "";
      setText(health, device.healthy ? `healthy${again}` : "failed");
      health.className = device.healthy ? "good" : "bad";
      setText(identity, device.error ?? [vendor, model, serial].filter(Boolean).join(" · "));
      refill(position, described(device.position), terms);
    },
  };
}

on("daemon", ({ devices }) => {
  cards = Object.fromEntries(
    Object.entries(devices).map(([name, device]) => [name, card(name, device)]),
  );
  node.replaceChildren(...Object.values(cards).map((each) => each.node));
});

on("status", (status) =>
  Object.entries(status?.devices ?? {}).forEach(([name, device]) => cards[name].show(device)),
);

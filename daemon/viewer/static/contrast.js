// A panel's contrast and colour map.

import { el, field, select } from "./dom.js";
import { change, layerOf, panelFor } from "./state.js";

const MAPS = {
  gray: "Gray",
  viridis: "Viridis",
  magma: "Magma",
  cividis: "Cividis",
  dusk: "Dusk",
  split: "Diverging",
};

export function contrastForm(panel) {
  const { settings } = panel;
  const limitInput = (name) =>
    el("input", { type: "number", step: "any", name, onchange: setByHand });
  const [low, high] = [limitInput("low"), limitInput("high")];
  const automatic = el("input", { type: "checkbox", name: "automatic" });
  const colours = select(layerOf(settings.layer).cyclic ? { wheel: "Cyclic" } : MAPS, {
    name: "colours",
  });
  const reset = el("button", { onclick: () => set(panelFor(settings.layer)) }, "Reset");

  function set(values) {
    Object.assign(settings, values);
    change();
  }

  function setByHand() {
    const valid = low.valueAsNumber < high.valueAsNumber;
    for (const input of [low, high]) input.classList.toggle("unsent", !valid);
    if (valid) set({ limits: [low.valueAsNumber, high.valueAsNumber] });
  }

  automatic.onchange = () =>
    set({ limits: automatic.checked ? null : (panel.info?.limits ?? [0, 1]) });
  colours.onchange = () => set({ colours: colours.value });
  const rows = [
    field("Automatic", automatic),
    field("Upper", high),
    field("Lower", low),
    field("Colours", colours),
  ];
  const node = el("div.contrast.stack", {}, ...rows, reset);
  node.refresh = () => {
    const limits = settings.limits ?? panel.info?.limits ?? ["", ""];
    const editing = [low, high].includes(document.activeElement);
    if (!editing) [low.value, high.value] = limits;
    if (!editing) for (const input of [low, high]) input.classList.remove("unsent");
    automatic.checked = !settings.limits;
    colours.value = settings.colours;
  };
  node.refresh();
  return node;
}

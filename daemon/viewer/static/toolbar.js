// Layouts, mouse tools and snapshots.

import { button, byId, el, press } from "./dom.js";
import { layout, setPanelCount, setPanels } from "./layouts.js";
import { RIGS } from "./rigs.js";
import { saveImage, saveValues } from "./snapshot.js";
import { change, on, panelFor, state } from "./state.js";
import { setTargetFree } from "./target_free.js";

let toggles = [];

function toggle(label, isOn, onclick, title) {
  const node = button(label, onclick, title);
  toggles.push([node, isOn]);
  return node;
}

const segments = (...nodes) => el("div.segments", {}, ...nodes);
const flag = (label, key, title) =>
  toggle(
    label,
    () => state[key],
    () => change({ [key]: !state[key] }),
    title,
  );
const tool = (label, name, title) =>
  toggle(
    label,
    () => state.tool === name,
    () => change({ tool: name }),
    title,
  );

on("layout", () => {
  toggles = [];
  const shown = () => String(state.panels.map((panel) => panel.layer));
  const layouts = Object.keys(RIGS[state.rig].layouts).map((name) =>
    toggle(
      name,
      () => shown() === String(layout(name)),
      () => setPanels(layout(name).map(panelFor)),
    ),
  );
  const counts = [1, 2, 4, 6].map((count) =>
    toggle(
      String(count),
      () => state.panels.length === count,
      () => setPanelCount(count),
      "How many panels",
    ),
  );
  const tools = [
    tool("Pan", "pan", "Drag to pan, scroll to zoom, click to set the point"),
    tool("Region", "region", "Drag a region for statistics (or hold Shift)"),
  ];
  if (state.rig === "underwater") {
    tools.push(tool("Target-free", "target-free", "Drag over water that holds no target"));
    tools.push(
      button("Find", () => setTargetFree(null), "Let the daemon find the target-free region"),
    );
  }
  byId("toolbar").replaceChildren(
    segments(...layouts),
    segments(...counts),
    el("span.gap"),
    segments(...tools),
    segments(
      button(
        "Fit",
        () => change({ zoom: { whole: true } }),
        "Show whole images (F, or double-click)",
      ),
      flag("True aspect", "trueAspect", "Otherwise images fill their panels"),
      flag("Plots", "showPlots", "Hidden plots cost the daemon nothing"),
      flag("Hold", "hold", "Freeze the picture; acquisition goes on (H)"),
    ),
    segments(
      button("Snapshot", saveImage, "Save the panels as a PNG (P)"),
      button("Values", saveValues, "Save their true values as NPZ"),
    ),
  );
});

on("change", () => toggles.forEach(([node, isOn]) => press(node, isOn())));

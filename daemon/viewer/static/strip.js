// The plots below the images. They are redrawn less often than the images, to keep those fast.

import { Chart } from "./chart.js";
import { byId } from "./dom.js";
import { RegionChart } from "./region.js";
import { PLOT_TITLES } from "./rigs.js";
import { on, state } from "./state.js";

const REDRAW_MS = 150;
const root = byId("strip");
let charts = [];
let region;
let timer = null;

function redraw() {
  timer = null;
  if (root.hidden) return;
  for (const [name, chart] of charts) chart.show(state.picture?.plots[name]);
  region?.redraw();
}

on("layout", () => {
  charts = state.plots.map((name) => [name, new Chart(name, PLOT_TITLES[name])]);
  region = new RegionChart();
  root.replaceChildren(...charts.map(([, chart]) => chart.node), region.chart.node);
});

on("picture", (picture) => {
  if (picture !== state.picture) return;
  region?.add(picture);
  timer ??= setTimeout(redraw, REDRAW_MS);
});

on("change", () => (root.hidden = !state.showPlots));

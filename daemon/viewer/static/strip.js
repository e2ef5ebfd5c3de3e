// The plots below the images.

import { Chart } from "./chart.js";
import { byId } from "./dom.js";
import { RegionChart } from "./region.js";
import { PLOT_TITLES } from "./rigs.js";
import { on, state } from "./state.js";

const root = byId("strip");
let charts = [];
let region;
let plots = {};

function redraw() {
  if (root.hidden) return;
  for (const [name, chart] of charts) chart.show(plots[name]);
  region?.redraw();
}

on("layout", () => {
  charts = state.plots.map((name) => [name, new Chart(name, PLOT_TITLES[name])]);
  [region, plots] = [new RegionChart(), {}];
  root.replaceChildren(...charts.map(([, chart]) => chart.node), region.chart.node);
});

on("picture", (picture) => {
  if (picture !== state.picture) return;
  region?.add(picture);
  if (!picture.plots) return;
  plots = picture.plots;
  // The images go first.
  requestAnimationFrame(() => setTimeout(redraw));
});

on("change", () => (root.hidden = !state.showPlots));

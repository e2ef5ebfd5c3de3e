// The grid of panels, and the loop that feeds it: tell the view, pull a picture, paint, pull again.

import { COLOUR_BAR_WIDTH } from "./colour_bar.js";
import { byId } from "./dom.js";
import { aspect } from "./geometry.js";
import { send } from "./link.js";
import { Panel } from "./panel.js";
import { emit, on, scans, state } from "./state.js";

const HEAD_HEIGHT = 35;
const root = byId("panels");
export const panels = [];
let toldView = "";
let scheduled = false;
let unpainted = null;

function tellView() {
  const view = {
    type: "view",
    visible: !document.hidden,
    hold: state.hold,
    panels: panels.map((panel) => panel.request()),
    plots: state.showPlots ? state.plots : [],
    selected: state.selected,
    cursor: state.cursor?.at ?? null,
    point: state.point,
    region: state.region,
    region_space: state.regionSpace,
    wavelength_nm: state.wavelength,
    recording: state.position,
    layout: state.layoutCount,
  };
  const text = JSON.stringify(view);
  if (text !== toldView) send(view);
  toldView = text;
}

/** As many columns as make the images largest. */
function arrange() {
  const count = panels.length;
  const ratios = panels.map((panel) => (panel.ready && aspect(panel.info)) || (scans() ? 2 : 1.1));
  const { width, height } = root.box ?? { width: 0, height: 0 };
  const coverage = (columns) =>
    ratios.reduce((sum, ratio) => {
      const side = Math.min(
        width / columns - COLOUR_BAR_WIDTH,
        (height / (count / columns) - HEAD_HEIGHT) * ratio,
      );
      return sum + Math.max(side, 0) ** 2 / ratio;
    }, 0);
  // Narrow panels cramp their headings, so they must gain a good deal.
  const worth = (columns) => coverage(columns) * (width / columns < 330 ? 0.6 : 1);
  const options = [1, 2, 3, 4, 6].filter((columns) => count % columns === 0);
  const best = options.reduce((a, b) => (worth(b) > worth(a) ? b : a));
  if (root.columns !== best) root.style.gridTemplateColumns = `repeat(${best}, minmax(0, 1fr))`;
  root.columns = best;
}

function paint() {
  scheduled = false;
  const picture = unpainted;
  unpainted = null;
  arrange();
  tellView();
  if (picture) send({ type: "pull" });
  for (const panel of panels) panel.draw();
  // The next animation frame begins once the browser has handed this one to the screen.
  if (picture) requestAnimationFrame(() => emit("painted", picture));
}

function schedule() {
  if (!scheduled) requestAnimationFrame(paint);
  scheduled = true;
}

on("picture", (picture) => {
  unpainted = picture;
  schedule();
  if (picture.layout !== state.layoutCount) return;
  state.picture = picture;
  let offset = 0;
  picture.panels.forEach((info, at) => {
    const size = info.pixels ? info.pixels.size[0] * info.pixels.size[1] * info.pixels.planes : 0;
    panels[at].load(info, size && picture.payload.subarray(offset, offset + size));
    offset += size;
  });
});

on("layout", () => {
  Object.assign(state, { layoutCount: state.layoutCount + 1, picture: null });
  panels.splice(0, Infinity, ...state.panels.map((_, index) => new Panel(index)));
  root.replaceChildren(...panels.map((panel) => panel.node));
  schedule();
});

on("connected", () => {
  toldView = "";
  tellView();
  send({ type: "pull" });
});

on("change", schedule);
on("status", schedule);
document.addEventListener("visibilitychange", tellView);
new ResizeObserver(([entry]) => {
  root.box = entry.contentRect;
  schedule();
}).observe(root);

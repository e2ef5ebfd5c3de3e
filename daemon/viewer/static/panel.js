// One image, with its menu, its reading and its colour bar.

import { caveats, madeOf, readingOf, waitingNote } from "./caption.js";
import { COLOUR_BAR_WIDTH, colourBar } from "./colour_bar.js";
import { contrastForm } from "./contrast.js";
import { el, fitCanvas, select, setText, theme } from "./dom.js";
import { partOf, placement, visiblePart, windowOf } from "./geometry.js";
import { addGestures } from "./gestures.js";
import { layerTitles } from "./layouts.js";
import { crosshair, extentMarks, guide, hatch, rectangle, scaleBars } from "./marks.js";
import { Raster } from "./raster.js";
import { change, layerOf, panelFor, scans, state } from "./state.js";
import { targetFree } from "./target_free.js";

/** From this many screen pixels to one of the image, pixels are drawn as squares. */
const CRISP_FROM = 3;

export class Panel {
  raster = new Raster();
  canvas = el("canvas");
  reading = el("output.reading");
  place = el("span.place");
  setting = el("span.setting");
  tag = el("span.tag");
  note = el("div.note");

  constructor(index) {
    this.index = index;
    this.settings = state.panels[index];
    const { layer } = this.settings;
    this.menu = select({ ...layerTitles(), [layer]: layerOf(layer).title }, { ariaLabel: "Layer" });
    this.menu.value = layer;
    this.menu.onchange = () => this.show(this.menu.value);
    this.mode = el("button.quiet", {
      title: "Contrast and colours",
      onclick: () => this.toggleContrast(),
    });
    const head = el("div.head", {}, this.menu, this.setting, this.reading, this.place, this.mode);
    this.node = el("section.panel", {}, head, this.canvas, this.tag, this.note);
    fitCanvas(this.canvas, (width, height) => {
      this.area = {
        width: Math.max(1, Math.floor(width) - COLOUR_BAR_WIDTH),
        height: Math.ceil(height),
      };
      this.drawnAs = this.barDrawnAs = null;
      this.draw();
      change();
    });
    addGestures(this);
  }

  get ready() {
    return Boolean(
      this.area && this.info?.shape && this.info.layer === this.settings.layer && this.raster.bytes,
    );
  }

  get header() {
    return this.ready ? state.picture.headers[this.info.product] : null;
  }

  show(layer) {
    Object.assign(this.settings, panelFor(layer));
    if (this.contrast) this.toggleContrast();
    this.menu.blur();
    change({ selected: this.index });
  }

  toggleContrast() {
    this.contrast?.remove();
    this.contrast = this.contrast ? null : this.node.appendChild(contrastForm(this));
  }

  /** What the server needs to know; see `Panel` in messages.py. */
  request() {
    const { layer, limits } = this.settings;
    const area = this.area ?? { width: innerWidth, height: innerHeight };
    const box = this.ready ? placement(this.info, area) : { left: 0, top: 0, ...area };
    const size = [box.width, box.height].map((side) => Math.ceil(side * devicePixelRatio) || 1);
    return { layer, limits, size, window: this.ready ? windowOf(box, area) : undefined };
  }

  load(info, bytes) {
    this.info = info;
    if (!bytes) return;
    this.raster.load(info.pixels, bytes);
    this.drawnAs = null;
  }

  draw() {
    this.caption();
    if (!this.area) return;
    const { info, area, raster, settings, ready } = this;
    const pen = this.canvas.getContext("2d");
    const box = ready && placement(info, area);
    const { cursor, point, region, draft, showPlots } = state;
    const drawnAs = JSON.stringify([
      box,
      settings.colours,
      cursor,
      point,
      region,
      draft,
      showPlots,
      state.pointSpace,
    ]);
    if (drawnAs === this.drawnAs) return;
    this.drawnAs = drawnAs;
    Object.assign(pen, { fillStyle: theme.well, font: `11px ${theme.sans}` });
    pen.fillRect(0, 0, area.width + (ready ? 0 : COLOUR_BAR_WIDTH + 1), area.height);
    if (!ready) return void (this.barDrawnAs = null);

    const seen = visiblePart(box, area);
    pen.save();
    pen.beginPath();
    pen.rect(seen.left, seen.top, seen.width, seen.height);
    pen.clip();
    const part = partOf(box, raster.window);
    if (raster.masked) hatch(pen, visiblePart(part, area));
    raster.colour(settings.colours);
    pen.imageSmoothingEnabled =
      Math.min(box.width / info.shape[0], box.height / info.shape[1]) < CRISP_FROM;
    pen.drawImage(raster.canvas, part.left, part.top, part.width, part.height);
    this.annotate(pen, box, seen);
    pen.restore();

    const barDrawnAs = JSON.stringify([
      info.limits,
      info.unit,
      settings.colours,
      raster.masked,
      raster.composite,
    ]);
    if (barDrawnAs !== this.barDrawnAs)
      colourBar(pen, area.width, area.height, info, settings.colours, raster);
    this.barDrawnAs = barDrawnAs;
  }

  annotate(pen, box, seen) {
    const { space } = this.info;
    const { cursor, point, region, draft } = state;
    const meta = this.header.meta;
    if (space === "line,x")
      guide(pen, box, seen, [0, (meta.scan_line + 0.5) / meta.scan_lines], 0, theme.good);
    else if (state.showPlots && state.rig !== "lctf")
      guide(pen, box, seen, point, +(space !== "y,x"), theme.accent);
    if (this.hasPoint) crosshair(pen, box, point, theme.accent);
    if (targetFree() && draft?.tool !== "target-free")
      rectangle(pen, box, targetFree(), theme.good, "target-free");
    if (region && state.regionSpace === space && draft?.tool !== "region")
      rectangle(pen, box, region, theme.warn);
    if (draft?.space === space)
      rectangle(pen, box, draft.corners, draft.tool === "region" ? theme.warn : theme.good);
    if (cursor?.space === space) crosshair(pen, box, cursor.at, "#fff");
    scaleBars(pen, this.info, box, seen);
    extentMarks(pen, box, seen);
  }

  get hasPoint() {
    return (state.pointSpace || (scans() ? "z,x" : "y,x")) === this.info.space;
  }

  caption() {
    const { info, ready, header, settings } = this;
    const read = ready && (state.cursor ? state.cursor.space === info.space : this.hasPoint);
    const [value, place] = read ? readingOf(info) : ["", ""];
    setText(this.reading, value);
    setText(this.place, place);
    setText(this.tag, ready ? caveats(info.product, header).join(" · ") : "");
    setText(this.setting, ready ? madeOf(info.product, header) : "");
    setText(
      this.note,
      ready ? "" : (info?.layer === settings.layer && info.note) || waitingNote(settings.layer),
    );
    setText(this.mode, settings.limits ? "fixed" : "auto");
    this.node.classList.toggle(
      "selected",
      state.selected === this.index && state.panels.length > 1,
    );
    this.contrast?.refresh();
  }
}

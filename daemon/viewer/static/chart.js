// A card with a few curves; see `Plot` in plots.py.

import { el, fitCanvas, refill, setText, theme } from "./dom.js";
import { roundDown, ticks } from "./format.js";
import { write } from "./marks.js";

const COLOURS = [theme.accent, theme.warn, "#c79bf2"];
const MARGIN = { left: 46, right: 12, top: 8, bottom: 20 };

function extent(lists, least = 0) {
  let [low, high] = [Infinity, -Infinity];
  for (const list of lists)
    for (const v of list) if (v != null) [low, high] = [Math.min(low, v), Math.max(high, v)];
  if (low > high) return [0, 1];
  const flat = !least && high - low <= 1e-6 * Math.abs(high);
  const pad = flat ? Math.abs(high) / 20 || 1 : Math.max(0, least - (high - low)) / 2;
  return [low - pad, high + pad];
}

export class Chart {
  canvas = el("canvas");
  warning = el("span.tag.bad");
  legend = el("span.row.legend");
  figures = el("div.figures");
  note = el("div.note");

  constructor(name, title, ...tools) {
    this.title = el("h3", {}, title);
    const head = el("div.head", {}, this.title, this.warning, this.legend, ...tools);
    this.node = el(
      "section.plot",
      { id: `plot-${name}` },
      head,
      this.figures,
      this.canvas,
      this.note,
    );
    fitCanvas(this.canvas, (width, height) => {
      this.size = { width, height };
      this.show(this.plot);
    });
  }

  show(plot) {
    this.plot = plot;
    const names = Object.keys(plot?.series ?? {});
    setText(this.note, plot?.note ?? "");
    setText(this.warning, plot?.warning ?? "");
    refill(this.figures, Object.entries(plot?.facts ?? {}), (facts) =>
      facts.flatMap(([label, text]) => [el("span", {}, label), el("b", {}, text)]),
    );
    refill(this.legend, [names.length > 1 ? names : [], plot?.y_label ?? ""], ([shown, y]) => {
      const keys = shown.map((name) => el("span", {}, `━ ${name}`));
      keys.forEach((key, at) => (key.style.color = COLOURS[at]));
      return [...keys, el("span.place", {}, y)];
    });
    if (!this.size) return;
    const pen = this.canvas.getContext("2d");
    Object.assign(pen, { fillStyle: theme.card, font: `10px ${theme.sans}`, lineWidth: 1 });
    pen.fillRect(0, 0, this.size.width + 1, this.size.height + 1);
    if (names.length && plot.x.length) this.draw(pen, plot);
  }

  /** Round limits that stay put while the curves fit them fairly well. */
  steadyLimits(plot) {
    const [low, high] = extent(Object.values(plot.series), plot.y_least);
    const [was, is] = [this.limits, high - low];
    if (!was || low < was[0] || high > was[1] || was[1] - was[0] > 2.2 * is) {
      const step = roundDown(is / 4);
      const bottom = step * Math.floor(low / step - 0.2);
      this.limits = [low >= 0 ? Math.max(0, bottom) : bottom, step * Math.ceil(high / step + 0.2)];
    }
    return this.limits;
  }

  draw(pen, plot) {
    const [left, top] = [MARGIN.left, MARGIN.top];
    const [right, bottom] = [this.size.width - MARGIN.right, this.size.height - MARGIN.bottom];
    const [x0, x1] = plot.x_limits ?? extent([plot.x]);
    const [y0, y1] = plot.y_limits ?? this.steadyLimits(plot);
    const toX = (x) => left + ((x - x0) / (x1 - x0)) * (right - left);
    const toY = (y) => bottom - ((y - y0) / (y1 - y0)) * (bottom - top);

    for (const [value, text] of ticks(y0, y1, Math.max(5, (bottom - top) / 22))) {
      write(pen, text, left - 6, toY(value), theme.faint, "right");
      pen.fillStyle = "#1d2530";
      pen.fillRect(left, Math.round(toY(value)), right - left, 1);
    }
    write(pen, plot.x_label, right, bottom + 11, theme.soft, "right");
    const room = right - pen.measureText(plot.x_label).width - 16;
    for (const [value, text] of ticks(x0, x1, Math.min(9, (right - left) / 42))) {
      if (toX(value) < room) write(pen, text, toX(value), bottom + 11, theme.faint, "center");
      pen.fillStyle = theme.faint;
      pen.fillRect(Math.round(toX(value)), bottom, 1, 3);
    }

    pen.save();
    pen.beginPath();
    pen.rect(left - 4, top, right - left + 8, bottom - top + 1);
    pen.clip();
    pen.fillStyle = "#4b5a6d";
    for (const x of plot.x_marks ?? []) pen.fillRect(Math.round(toX(x)), top, 1, bottom - top);
    for (const y of plot.y_marks ?? []) pen.fillRect(left, Math.round(toY(y)), right - left, 1);
    const xs = plot.x.map(toX);
    const onScreen = (values) => values.map((y) => (y == null ? null : toY(y)));
    Object.values(plot.series).forEach((values, at) => {
      pen.strokeStyle = pen.fillStyle = COLOURS[at];
      if (xs.length > 2 * (right - left)) envelope(pen, xs, onScreen(values));
      else curve(pen, xs, onScreen(values), plot.solid);
    });
    pen.restore();
  }
}

function curve(pen, xs, ys, solid) {
  pen.beginPath();
  ys.forEach(
    (y, at) => y != null && (ys[at - 1] == null ? pen.moveTo(xs[at], y) : pen.lineTo(xs[at], y)),
  );
  pen.stroke();
  ys.forEach((y, at) => {
    if (y == null || !(solid || (ys[at - 1] == null && ys[at + 1] == null))) return;
    pen.beginPath();
    pen.arc(xs[at], y, solid || ys.length === 1 ? 2.5 : 0.8, 0, 2 * Math.PI);
    pen.fillStyle = solid?.[at] === false ? theme.card : pen.strokeStyle;
    pen.fill();
    pen.stroke();
  });
}

/** For more samples than pixels: each column spans its samples, so that no spike is lost. */
function envelope(pen, xs, ys) {
  pen.globalAlpha = 0.7;
  for (let at = 0; at < xs.length - 1;) {
    const column = Math.floor(xs[at]);
    let [low, high] = [ys[at] ?? Infinity, ys[at] ?? -Infinity];
    while (at < xs.length - 1 && Math.floor(xs[at]) === column) {
      if (ys[++at] != null) [low, high] = [Math.min(low, ys[at]), Math.max(high, ys[at])];
    }
    if (low <= high) pen.fillRect(column, Math.round(low), 1, Math.max(1, Math.round(high - low)));
  }
  pen.globalAlpha = 1;
}

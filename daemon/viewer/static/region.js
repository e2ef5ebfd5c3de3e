// The selected panel's statistics over time.

import { Chart } from "./chart.js";
import { download, el } from "./dom.js";
import { number, unitName, withUnit } from "./format.js";
import { change, layerOf, state } from "./state.js";

const MAX_ROWS = 20000;
const MAX_DRAWN = 400;
const COLUMNS = [
  "time_s",
  "seq",
  "revision",
  "wavelength_nm",
  "mean",
  "deviation",
  "pixels",
  "masked",
  "run",
];

export class RegionChart {
  rows = [];

  constructor() {
    this.clear = el(
      "button.quiet",
      { onclick: () => change({ region: null }), title: "Use the whole image" },
      "clear",
    );
    const save = el(
      "button.quiet",
      { onclick: () => this.save(), title: "Save these statistics" },
      "CSV",
    );
    this.chart = new Chart("region", "Region", this.clear, save);
  }

  add(picture) {
    const info = picture.panels.find((panel) => panel.statistics);
    if (!info) return void (this.latest = null);
    const { time_ns, run, seq, meta } = picture.headers[info.product];
    const source = picture.recording?.id ?? state.instance;
    const subject = JSON.stringify([
      info.layer,
      info.product,
      info.statistics.region,
      source,
      picture.chosen_nm,
      info.unit,
      meta.depths_px,
    ]);
    if (subject !== this.subject) Object.assign(this, { subject, rows: [] });
    const row = {
      time_s: time_ns / 1e9,
      run,
      seq,
      revision: meta.revision,
      wavelength_nm: meta.wavelength_nm,
    };
    Object.assign(this, { info, latest: Object.assign(row, info.statistics) });
    const before = this.rows.findLastIndex((other) => other.time_s <= row.time_s);
    if (this.rows[before]?.time_s !== row.time_s) this.rows.splice(before + 1, 0, row);
    if (this.rows.length > MAX_ROWS) this.rows.shift();
  }

  redraw() {
    const { info, latest, chart } = this;
    this.clear.hidden = !state.region;
    if (!latest) return chart.show(null);
    const layer = layerOf(info.layer);
    chart.title.textContent = `${layer.title.split(/ over |:/)[0]}, ${latest.region ? "region" : "whole image"}`;
    const rows = this.rows.slice(-MAX_DRAWN).flatMap((row, at, all) =>
      // The curve breaks between runs.
      at && row.run !== all[at - 1].run ? [{ ...row, mean: null }, row] : [row],
    );
    const x = rows.map((row) => row.time_s - rows.at(-1).time_s);
    chart.show({
      x,
      x_label: "time (s)",
      x_limits: [Math.min(x[0], -5), 0],
      y_label: unitName(info.unit),
      series: { mean: rows.map((row) => row.mean) },
      y_least: latest.deviation / 4,
      facts: {
        mean: withUnit(number(latest.mean), info.unit),
        SD: number(latest.deviation, 3),
        masked: `${(100 * latest.masked).toFixed(0)}%`,
      },
    });
  }

  save() {
    if (!this.rows.length) return;
    const lines = [COLUMNS, ...this.rows.map((row) => COLUMNS.map((column) => row[column]))];
    const unit = unitName(this.info.unit);
    const name = [this.info.layer.split("+")[0], unit, "statistics"].filter(Boolean).join("-");
    download(
      `${name.replace(/[^\w-]/g, "_")}.csv`,
      new Blob([lines.join("\n"), "\n"], { type: "text/csv" }),
    );
  }
}

// The header: what must always be visible.

import { byId, el, refill, setText } from "./dom.js";
import { counted, number, plain } from "./format.js";
import { pace } from "./pace.js";
import { RIGS } from "./rigs.js";
import { headers, on, scans, state } from "./state.js";

const TONES = { live: "good", stale: "warn", gone: "bad" };

/** Each gives its text, its tone and its tooltip. */
const VITALS = {
  Rate({ frame_rate_hz, frame, rig }) {
    const lines = scans(rig)
      ? `${number((frame_rate_hz * frame.shape.at(-2)) / 1000, 3)} k A-lines/s; `
      : "";
    return [`${frame_rate_hz.toFixed(1)} fps`, "", `${lines}frames that the daemon processes`];
  },
  Display() {
    const { rate_hz } = pace();
    return [rate_hz ? `${rate_hz.toFixed(0)} fps` : "–", "", "New frames painted on this screen"];
  },
  Latency({ latency_s }) {
    const { latency_ms } = pace();
    const daemon =
      latency_s == null ? "" : `; ${(1000 * latency_s).toFixed(0)} ms of it in the daemon`;
    const text = latency_ms == null ? "–" : `${latency_ms.toFixed(0)} ms`;
    return [text, latency_ms > 500 ? "warn" : "", `From acquisition to this screen${daemon}`];
  },
  Dropped({ counters: { dropped, acquired } }) {
    const total = Object.values(dropped).reduce((sum, count) => sum + count, 0);
    const lost = total - (dropped.skipped ?? 0);
    const text = lost ? `${lost} lost` : total ? `${total} skipped` : "0";
    const why = "Live view skips frames to stay current; recordings keep those.";
    return [text, lost ? "bad" : "", `${plain(dropped) || "none"} of ${acquired}. ${why}`];
  },
  Devices({ devices }) {
    const all = Object.entries(devices);
    const failed = all.filter(([, device]) => !device.healthy);
    const title = all.map(([name, device]) => `${name}: ${device.error ?? "healthy"}`).join("\n");
    return failed.length
      ? [`${failed.map(([name]) => name)} failed`, "bad", title]
      : [`${all.length} healthy`, "good", title];
  },
  Calibration({ calibration }) {
    const steps = Object.keys(calibration?.report ?? {});
    if (!calibration && state.calibrates === false)
      return ["not used", "", "This rig has no calibration steps"];
    if (!calibration) return ["none", "warn", "No calibration is in force"];
    const lacking = (state.picture?.recording ? [] : headers()).flatMap(({ meta }) =>
      Object.keys(meta).filter((key) => /_calibrated$/.test(key) && !meta[key]),
    );
    if (lacking.length)
      return [
        "partial",
        "warn",
        `Not yet: ${[...new Set(lacking)].join(", ").replaceAll("_", " ")}`,
      ];
    return [steps.length ? counted(steps.length, "step") : "loaded", "good", steps.join(", ")];
  },
};

const outputs = {};
for (const name of ["State", ...Object.keys(VITALS)]) {
  outputs[name] = el("output");
  byId("vitals").append(
    el("div.vital", { id: `vital-${name.toLowerCase()}` }, el("h4", {}, name), outputs[name]),
  );
}

function show(name, [text, className = "", title = ""]) {
  setText(outputs[name], text);
  Object.assign(outputs[name], { className, title });
}

on("verdict", ({ kind, headline }) => {
  show("State", [headline, TONES[kind], headline]);
  const title = `${headline} · ${RIGS[state.rig]?.title ?? ""} · stokesd`;
  if (document.title !== title) document.title = title;
});

on("status", (status) => {
  for (const [name, vital] of Object.entries(VITALS)) show(name, status ? vital(status) : ["–"]);
  setText(byId("rig"), RIGS[state.rig]?.title ?? "");
  const badges = [
    ((status?.simulated && !state.position) || headers().some((header) => header.meta.simulated)) &&
      "Simulated",
    state.picture?.panels.some((panel) => panel.product === "estimated_stokes") && "Estimated",
    headers().some((header) => header.meta.saturation > 0) && "Saturated",
    status && !status.may_control && "View only",
  ];
  refill(byId("badges"), badges.filter(Boolean), (names) =>
    names.map((name) => el(name === "Saturated" ? "span.tag.bad" : "span.tag", {}, name)),
  );
});

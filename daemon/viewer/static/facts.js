// What the frames say of themselves, and the log of the daemon's events.

import { el, refill, terms, toast } from "./dom.js";
import { described, labelled, plain } from "./format.js";
import { headers, on, state } from "./state.js";

const MAX_ENTRIES = 200;
const meta = el("dl", { id: "meta" });
const log = el("div.stack", { id: "log" });
export const framePage = { node: meta };
export const logPage = { node: log };

on("status", () => {
  const { picture, selected } = state;
  const header = picture?.headers[picture.panels[selected]?.product];
  const together = headers().filter(
    (other) => other.run === header?.run && other.seq === header.seq,
  );
  const { simulated, spacing_um, revision, depths_px, ...rest } = Object.assign(
    {},
    ...together.map((other) => other.meta),
    header?.meta,
  );
  const line = rest.scan_pattern === "raster" && `line ${rest.scan_line + 1} of ${rest.scan_lines}`;
  const others = Object.entries(rest).filter(([key]) => !key.startsWith("scan_"));
  const where = { frame: header?.seq, revision, scan: line || rest.scan_pattern };
  const facts = header ? { ...where, ...Object.fromEntries(others), spacing_um } : {};
  refill(meta, described(facts), terms);
});

function entry(time, text, tone = "") {
  log.prepend(
    el(
      "div.entry",
      {},
      el("time", {}, time.toTimeString().slice(0, 8)),
      el("span", { className: tone }, text),
    ),
  );
  log.children[MAX_ENTRIES]?.remove();
}

function notice({ subject, details }) {
  if (subject === "settings") return `Changed ${plain(details.keys)}`;
  if (subject !== "recording") return `${labelled(subject)[0]}: ${plain(details)}`;
  return `Recording ${details.id} ${details.outcome === "unfinished" ? "opened" : details.outcome}`;
}

on("event", (event) => {
  const time = new Date(event.time_ns / 1e6);
  if (event.event === "run_start") entry(time, "Run started");
  if (event.event === "run_end") {
    entry(
      time,
      `Run ${event.outcome}${event.reason && `: ${event.reason}`}`,
      event.outcome === "failed" ? "bad" : "",
    );
  }
  if (event.event === "notice" && !event.subject.endsWith("progress")) entry(time, notice(event));
  if (event.event === "fault") {
    entry(time, `${event.source}: ${event.message}`, "bad");
    toast(event);
  }
});

on("daemon", ({ version, rig }) =>
  entry(new Date(), `Connected to stokesd ${version}, ${rig} rig`),
);

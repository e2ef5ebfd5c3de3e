// Puts the parts together.

import "./stage.js";
import "./layouts.js";
import "./strip.js";
import "./toolbar.js";
import "./sign.js";
import "./vitals.js";
import "./keys.js";
import { calibrationPage } from "./calibration.js";
import { devicesPage } from "./devices.js";
import { byId, el, tabs } from "./dom.js";
import { framePage, logPage } from "./facts.js";
import { connect } from "./link.js";
import { recordingsPage } from "./recordings.js";
import { settingsPage } from "./settings.js";
import { on } from "./state.js";
import { sweepPage } from "./sweep.js";

/** A page whose controls a view-only key may read, and not use. */
function forOperators({ node }) {
  const fieldset = el("fieldset", {}, node);
  on("status", (status) => status && (fieldset.disabled = !status.may_control));
  return { node: fieldset };
}

const Sweep = forOperators(sweepPage);
const pages = {
  Settings: forOperators(settingsPage),
  Devices: forOperators(devicesPage),
  Calibrate: forOperators(calibrationPage),
  Files: recordingsPage,
};
on("daemon", ({ rig }) => tabs(byId("controls"), rig === "lctf" ? { Sweep, ...pages } : pages));
tabs(byId("facts"), { Frame: framePage, Log: logPage });
connect();

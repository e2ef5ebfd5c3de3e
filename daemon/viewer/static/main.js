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
import { byId, tabs } from "./dom.js";
import { framePage, logPage } from "./facts.js";
import { connect } from "./link.js";
import { recordingsPage } from "./recordings.js";
import { settingsPage } from "./settings.js";
import { on } from "./state.js";
import { sweepPage } from "./sweep.js";

on("daemon", ({ rig }) => {
  const pages = {
    Settings: settingsPage,
    Devices: devicesPage,
    Calibrate: calibrationPage,
    Files: recordingsPage,
  };
  tabs(byId("controls"), rig === "lctf" ? { Sweep: sweepPage, ...pages } : pages);
});
tabs(byId("facts"), { Frame: framePage, Log: logPage });
connect();

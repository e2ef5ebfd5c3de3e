// The underwater rig's target-free region, which is one of the daemon's processing settings.

import { toast } from "./dom.js";
import { command } from "./link.js";
import { change, state } from "./state.js";

/** `corners` are left, top, right and bottom; null lets the daemon find the region. */
export function setTargetFree(corners) {
  const [left, top, right, bottom] = corners?.map((part) => +part.toFixed(4)) ?? [];
  change({ tool: "pan" });
  command("set", { "processing.background": corners && [top, bottom, left, right] }).catch(toast);
}

export function targetFree() {
  const region = state.picture?.headers.descattered?.meta.background_region;
  return region && [region[2], region[0], region[3], region[1]];
}

// The mouse on a panel: hover reads, a click sets the point, a drag pans or draws, the wheel zooms.

import { clamp } from "./format.js";
import { moveView, placement } from "./geometry.js";
import { change, state } from "./state.js";
import { setTargetFree } from "./target_free.js";

const CLICK_SLACK_PX = 4;
const inside = (at) => at.every((part) => part >= 0 && part <= 1);

export function addGestures(panel) {
  const { canvas } = panel;
  let drag = null;

  function locate(event) {
    const box = placement(panel.info, panel.area);
    const pointer = [event.offsetX, event.offsetY];
    return {
      pointer,
      at: [(pointer[0] - box.left) / box.width, (pointer[1] - box.top) / box.height],
    };
  }

  canvas.onpointerdown = (event) => {
    change({ selected: panel.index });
    if (!panel.ready || event.button > 1) return;
    if (event.offsetX > panel.area.width) return panel.toggleContrast();
    const tool = event.button ? "pan" : event.shiftKey ? "region" : state.tool;
    drag = { ...locate(event), tool, moved: false };
    canvas.setPointerCapture(event.pointerId);
  };

  canvas.onpointermove = (event) => {
    if (!panel.ready) return;
    const { pointer, at } = locate(event);
    const { space } = panel.info;
    if (drag)
      drag.moved ||=
        Math.hypot(...pointer.map((p, axis) => p - drag.pointer[axis])) > CLICK_SLACK_PX;
    if (drag?.moved && drag.tool === "pan") moveView(panel.info, panel.area, drag.at, pointer);
    else if (drag?.moved) {
      const corners = [Math.min, Math.max].flatMap((pick) =>
        at.map((a, axis) => clamp(pick(a, drag.at[axis]), 0, 1)),
      );
      state.draft = { space, tool: drag.tool, corners };
    }
    change({ cursor: inside(at) && pointer[0] < panel.area.width ? { at, space } : null });
  };

  canvas.onpointerup = () => {
    const { draft } = state;
    if (drag && !drag.moved && inside(drag.at))
      Object.assign(state, { point: drag.at, pointSpace: panel.info.space });
    if (draft?.tool === "region")
      Object.assign(state, { region: draft.corners, regionSpace: draft.space });
    if (draft?.tool === "target-free") setTargetFree(draft.corners);
    canvas.onpointercancel();
  };

  canvas.onpointercancel = () => {
    drag = null;
    change({ draft: null });
  };
  canvas.onpointerleave = () => change({ cursor: null });
  canvas.ondblclick = () => change({ zoom: { whole: true } });

  canvas.onwheel = (event) => {
    event.preventDefault();
    if (!panel.ready) return;
    const { pointer, at } = locate(event);
    const pixels = event.deltaY * (event.deltaMode ? 33 : 1);
    moveView(panel.info, panel.area, at, pointer, Math.exp(-pixels / 400));
    change();
  };
}

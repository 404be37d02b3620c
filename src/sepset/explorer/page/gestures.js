// Drag, pinch and wheel handlers for the stage.

import { getDistance } from "./routing.js";

const DRAG_THRESHOLD = 5; // pixels; a shorter movement is a click
const WHEEL_LINE_HEIGHT = 30;

export function getStagePoint(stage, event) {
  const { left, top } = stage.getBoundingClientRect();
  return { x: event.clientX - left, y: event.clientY - top };
}

/**
 * A drag pans, unless `beginDrag(target, worldPoint)` returns an object with `move(worldPoint)`,
 * `drop(worldPoint)` and `cancel()`.
 */
export function bindGestures(stage, camera, beginDrag) {
  const pointers = new Map();
  let [hasDragged, drag, firstClickTarget] = [false, null, null];
  const getWorldPoint = (event) => camera.toWorld(getStagePoint(stage, event));

  stage.addEventListener("pointerdown", (event) => {
    hasDragged = false;
    if (event.button !== 0 || event.target.matches("input, .scrollable")) return; // its scroll bar
    drag?.cancel();
    drag = pointers.size ? null : beginDrag(event.target, getWorldPoint(event));
    pointers.set(event.pointerId, getStagePoint(stage, event));
  });

  stage.addEventListener("pointermove", (event) => {
    const previous = pointers.get(event.pointerId);
    if (!previous) return;
    const current = getStagePoint(stage, event);
    if (!hasDragged && getDistance(previous, current) < DRAG_THRESHOLD) return;
    hasDragged = true;
    stage.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, current);
    if (drag) return drag.move(camera.toWorld(current));
    const anchor = [...pointers.values()].find((point) => point !== current); // a second finger
    if (!anchor) return camera.panBy(current.x - previous.x, current.y - previous.y);
    camera.zoomBy(
      getDistance(current, anchor) / Math.max(getDistance(previous, anchor), 1),
      anchor,
    );
  });

  function handleRelease(event) {
    if (!pointers.delete(event.pointerId)) return;
    if (hasDragged && event.type === "pointerup") drag?.drop(getWorldPoint(event));
    else if (hasDragged) drag?.cancel();
    drag = null;
  }
  for (const type of ["pointerup", "pointercancel"]) addEventListener(type, handleRelease);

  // The first click on a thumbnail zooms in, which puts some other element under the second.
  function suppressStrayClick(event) {
    if (event.type === "click" && event.detail === 1) firstClickTarget = event.target;
    const hasTargetChanged = event.detail > 1 && event.target !== firstClickTarget;
    if (hasTargetChanged || (hasDragged && event.detail > 0 && event.type !== "mousedown")) {
      event.stopPropagation();
      event.preventDefault();
    }
  }
  for (const type of ["mousedown", "click", "dblclick"])
    stage.addEventListener(type, suppressStrayClick, { capture: true });

  function handleWheel(event) {
    if (event.target.closest(".rows.scrollable") && !event.ctrlKey) return;
    event.preventDefault();
    const pixels = event.deltaY * (event.deltaMode ? WHEEL_LINE_HEIGHT : 1);
    const rate = event.ctrlKey ? 0.01 : 0.002; // a trackpad pinch sets ctrlKey, with small deltas
    const factor = Math.exp(-Math.max(-0.5, Math.min(pixels * rate, 0.5)));
    camera.zoomBy(factor, getStagePoint(stage, event));
  }
  stage.addEventListener("wheel", handleWheel, { passive: false });
}

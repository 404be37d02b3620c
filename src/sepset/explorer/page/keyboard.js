// The keyboard shortcuts that the help dialog lists.

import { getCentre } from "./network.js";

const DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
export const ZOOM_STEP = 1.4;

/** `editor` has the commands of `mountEditing`. */
export function bindKeys(store, graphView, editor) {
  const [{ camera }, { getElement, root }] = [graphView, store];
  const stage = getElement("stage");
  const globalActions = {
    "/": () => getElement("search").querySelector("input").focus(),
    "?": () => getElement("help").showModal(),
    "+": () => camera.zoomBy(ZOOM_STEP),
    "=": () => camera.zoomBy(ZOOM_STEP),
    "-": () => camera.zoomBy(1 / ZOOM_STEP),
    i: () => store.network.directed && store.setView({ isIntervening: !store.isIntervening }),
    0: () => camera.zoomToFit(),
  };

  function getStageAction({ key, target }) {
    // Elsewhere, a digit that was meant for a field would become a finding.
    if (target !== root && !stage.contains(target)) return null;
    const node = store.network.byName.get(store.selected);
    const isDelete = key === "Delete" || key === "Backspace";
    // After a click on a state, Delete is about that finding, even while editing.
    if (store.isEditing && isDelete && !target.matches(".state")) return editor.deleteSelection;
    if (store.isEditing && key.toLowerCase() === "n") return () => editor.addNode("Node");
    if (key === "Escape") return () => store.setView({ selected: null, selectedArc: null });
    if (key in DIRECTIONS) {
      return () => {
        const origin = getCentre(node ?? camera.viewport);
        const next = findNearestNode(store.network.nodes, origin, node && DIRECTIONS[key]);
        stage.focus();
        if (next) graphView.selectNode(next);
      };
    }
    if (!node) return null;
    const state = /^[1-9]$/.test(key) ? node.states[key - 1] : undefined;
    if (state !== undefined) return () => store.toggleState(node.name, state);
    if (isDelete)
      return () => store.getEntry(node.name) !== undefined && store.setFinding(node.name);
    if (key === "Enter" && target === stage) return () => graphView.onActivate(node);
    if (key.toLowerCase() === "t" && node.states.length)
      return () => store.setView({ target: node.name, tab: "diagnose" });
    return null;
  }

  /** While a field has uncommitted text, these keys act on that text. */
  function getHistoryAction({ key, shiftKey, target }) {
    if (!store.isEditing || target.value !== (target.defaultValue ?? target.value)) return null;
    return { z: shiftKey ? editor.redo : editor.undo, y: editor.redo }[key.toLowerCase()];
  }

  function getAction(event) {
    if (event.altKey || event.target.closest("dialog")) return null;
    if (event.ctrlKey || event.metaKey) return getHistoryAction(event);
    if (event.target.closest("input, textarea, select")) return null;
    return globalActions[event.key] ?? getStageAction(event);
  }

  root.addEventListener("keydown", (event) => {
    const action = getAction(event);
    if (!action) return;
    event.preventDefault();
    action();
  });
}

/** The node nearest to `origin`; with a unit vector `direction`, the nearest in that direction. */
function findNearestNode(nodes, origin, direction) {
  const getCost = (node) => {
    const [deltaX, deltaY] = [getCentre(node).x - origin.x, getCentre(node).y - origin.y];
    if (!direction) return Math.hypot(deltaX, deltaY);
    const parallel = deltaX * direction[0] + deltaY * direction[1];
    const perpendicular = Math.abs(deltaX * direction[1] + deltaY * direction[0]);
    return parallel > 1 ? parallel + 2 * perpendicular : Infinity;
  };
  return nodes
    .filter((node) => getCost(node) < Infinity)
    .sort((a, b) => getCost(a) - getCost(b))[0];
}

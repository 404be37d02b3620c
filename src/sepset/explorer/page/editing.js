// Editing on the stage: the toolbar, and the drags that move nodes and add arcs.

import { createChangeDetector } from "./dom.js";
import { addMargin, boxesOverlap, getCentre } from "./network.js";
import { tryEdit } from "./notice.js";

const NEW_CARD = { width: 190, height: 130, gap: 20 };

/** Returns the commands that also have keyboard shortcuts. */
export function mountEditing(store, graphView) {
  const { getElement } = store;
  const stage = getElement("stage");

  async function addNode(
    kind,
    point = findFreePoint(store.network.nodes, graphView.camera.viewport),
  ) {
    if (!(await tryEdit(store, "add_node", { kind, position: [point.x, point.y] }))) return;
    const node = store.network.nodes.at(-1);
    node.isNew = true; // so that its form focuses the name
    graphView.camera.revealBox(node);
    store.setView({ selected: node.name, tab: "node" });
  }

  function deleteSelection() {
    const node = store.network.byName.get(store.selected);
    if (node) return tryEdit(store, "remove_node", { node });
    if (!store.selectedArc) return;
    const { tail, head } = store.selectedArc;
    tryEdit(store, "remove_arc", { node: store.network.byName.get(head), parent: tail });
  }

  const [undo, redo] = ["undo", "redo"].map((action) => () => tryEdit(store, action));
  getElement("toggle-editing").onclick = () =>
    store.setView(
      store.isEditing ? { mode: null, selectedArc: null } : { mode: "edit", tab: "node" },
    );
  for (const kind of ["Node", "Gaussian", "Decision", "Utility"])
    getElement(`add-${kind.toLowerCase()}`).onclick = () => addNode(kind);
  getElement("delete-selection").onclick = deleteSelection;
  getElement("undo").onclick = undo;
  getElement("redo").onclick = redo;
  getElement("new-network").onclick = () => tryEdit(store, "new");
  stage.ondblclick = (event) => {
    const point = graphView.getWorldPoint(event);
    const isEmptySpot = !event.target.closest(".node") && !graphView.findNode(point);
    if (store.isEditing && isEmptySpot && !store.selected) addNode("Node", point);
  };
  graphView.beginDrag = (target, point) => {
    const name = target.closest(".node")?.ariaLabel;
    const node = store.isEditing && (store.network.byName.get(name) ?? graphView.findNode(point));
    if (!node) return null;
    const beginDrag = target.matches(".arc-handle") ? beginArcDrag : beginNodeDrag;
    return beginDrag(node, point, store, graphView);
  };

  const hasChanged = createChangeDetector();
  store.subscribe(({ isEditing, revision, selected, selectedArc }) => {
    if (!hasChanged(isEditing, revision, Boolean(selected || selectedArc))) return;
    getElement("frame").classList.toggle("editing", isEditing);
    getElement("toggle-editing").ariaPressed = String(isEditing);
    getElement("toolbar").hidden = !isEditing;
    getElement("undo").disabled = !revision.can_undo;
    getElement("redo").disabled = !revision.can_redo;
    getElement("delete-selection").disabled = !selected && !selectedArc;
    // A disabled button keeps the focus, but swallows the keyboard shortcuts.
    if (store.root.getRootNode().activeElement?.disabled) stage.focus();
  });
  return { addNode, deleteSelection, undo, redo };
}

function beginNodeDrag(node, start, store, graphView) {
  const origin = { x: node.x, y: node.y };
  const cancel = () => graphView.previewPosition(node, origin);
  const move = ({ x, y }) =>
    graphView.previewPosition(node, { x: origin.x + x - start.x, y: origin.y + y - start.y });
  async function drop(point) {
    move(point);
    const { x, y } = getCentre(node);
    store.setView({ selected: node.name });
    if (!(await tryEdit(store, "move_node", { node, position: [x, y] }))) cancel();
  }
  return { move, drop, cancel };
}

function beginArcDrag(tail, start, store, graphView) {
  const path = store.getElement("new-arc").querySelector("path");
  const cancel = () => path.removeAttribute("d");
  const move = ({ x, y }) => path.setAttribute("d", `M${start.x} ${start.y}L${x} ${y}`);
  async function drop(point) {
    cancel();
    const node = graphView.findNode(point);
    if (!node || node === tail) return;
    if (await tryEdit(store, "add_arc", { node, parent: tail.name }))
      store.setView({ selected: node.name, tab: "node" });
  }
  return { move, drop, cancel };
}

/** The point nearest to the centre of `viewport`, on a grid, at which a new card fits. */
function findFreePoint(nodes, viewport) {
  const [centre, { width, height, gap }] = [getCentre(viewport), NEW_CARD];
  for (let radius = 0; ; radius++)
    for (let row = -radius; row <= radius; row++)
      for (let column = -radius; column <= radius; column++) {
        const point = { x: centre.x + column * (width + gap), y: centre.y - row * (height + gap) };
        const card = { x: point.x - width / 2, y: point.y - height / 2, width, height };
        const isOnRing = Math.max(Math.abs(row), Math.abs(column)) === radius;
        if (isOnRing && !nodes.some((node) => boxesOverlap(node, addMargin(card, gap / 2))))
          return point;
      }
}

// Renders the nodes in the viewport: as DOM elements if they are few or large, else as thumbnails.

import { ArcLayer } from "./arcs.js";
import { Camera } from "./camera.js";
import { readPalette } from "./canvas.js";
import { createChangeDetector, setIfChanged } from "./dom.js";
import { bindGestures, getStagePoint } from "./gestures.js";
import { addMargin, boxesOverlap, getBounds, getCentre } from "./network.js";
import { NodeView } from "./node-view.js";
import { getRoleDependencies } from "./roles.js";
import { getDistance } from "./routing.js";
import { drawThumbnails } from "./thumbnails.js";

const MAX_NODE_VIEWS = 60;
const MAX_ANIMATED_NODES = 16;
const ZOOMED_OUT_SCALE = 0.65;
const MIN_NODE_VIEW_SCALE = 0.45; // below it, a tap could observe a state that is illegible
const EMPTY_BOUNDS = { x: 0, y: 0, width: 800, height: 400 };
const HIT_RADIUS = 6; // pixels

export class GraphView {
  beginDrag = () => null; // see `bindGestures`
  #network = null;
  #nodeViews = new Map();
  #frameRequest = null;
  #haveArcsChanged = createChangeDetector();
  #haveHighlightsChanged = createChangeDetector();
  #haveThumbnailsChanged = createChangeDetector();
  #hasPathChanged = createChangeDetector();
  #isStale = true;

  /** `onActivate` is called with the node whose name was clicked. */
  constructor(store, onActivate) {
    const stage = store.getElement("stage");
    Object.assign(this, { store, onActivate });
    for (const [name, pixels] of Object.entries(store.network.metrics))
      stage.style.setProperty(`--${name}`, `${pixels}px`);
    this.camera = new Camera(stage, EMPTY_BOUNDS, () => this.#scheduleRender());
    this.#adoptNetwork(store.network);
    bindGestures(stage, this.camera, (...parameters) => this.beginDrag(...parameters));
    stage.onclick = (event) =>
      event.target.closest(".node") || event.detail > 1 || this.#handleClick(event);
    store.subscribe(() => {
      this.#isStale = true;
      if (store.network !== this.#network) this.#adoptNetwork(store.network);
      if (store.busy) setIfChanged(store.root.dataset, "status", "busy");
      this.#scheduleRender();
    });
  }

  /** Select `node`, and move it into the viewport. */
  selectNode(node) {
    this.camera.revealBox(node);
    this.store.setView({ selected: node.name });
  }

  reloadPalette() {
    this.palette = readPalette(this.store.getElement("live-region"));
    this.#scheduleRender();
  }

  getWorldPoint(event) {
    return this.camera.toWorld(getStagePoint(this.store.getElement("stage"), event));
  }

  /** The node at or next to a world point, if there is one. */
  findNode(point) {
    const hitBox = addMargin(point, HIT_RADIUS / this.camera.scale);
    return this.store.network.nodes
      .filter((node) => boxesOverlap(node, hitBox))
      .sort((a, b) => getDistance(getCentre(a), point) - getDistance(getCentre(b), point))[0];
  }

  /** Show `node` at another position during a drag. The edit that follows replaces the network. */
  previewPosition(node, { x, y }) {
    Object.assign(node, { x, y });
    this.#nodeViews.get(node)?.updateBox();
    this.arcLayer.followNode(node);
    this.#scheduleRender();
  }

  #adoptNetwork(network) {
    const hasNewLayout =
      network.source !== this.#network?.source ||
      network.time?.slice_count !== this.#network.time?.slice_count;
    this.#network = network;
    this.arcLayer = new ArcLayer(this.store.getElement("arcs"), network);
    const arcBounds = this.arcLayer.shapes.map((shape) => shape.bounds);
    const boxes = [...network.nodes, ...network.plates, ...arcBounds];
    this.camera.worldBounds = boxes.length ? getBounds(boxes) : EMPTY_BOUNDS;
    this.store.getElement("empty-hint").hidden = boxes.length > 0;
    this.camera.isStrip = Boolean(network.time);
    if (hasNewLayout) this.camera.zoomToFit();
    else this.camera.holdPosition();
  }

  #handleClick(event) {
    const [point, { store, camera }] = [this.getWorldPoint(event), this];
    const node = this.findNode(point);
    if (!node) {
      const selectedArc = (store.isEditing && this.arcLayer.findArc(point, camera.scale)) || null;
      return store.setView({ selected: null, selectedArc });
    }
    camera.revealBox(node);
    this.onActivate(node);
  }

  #scheduleRender() {
    this.#frameRequest ??= requestAnimationFrame(() => {
      this.#frameRequest = null;
      this.#renderFrame();
    });
  }

  #renderFrame() {
    const { camera, store, palette, arcLayer } = this;
    const { getElement, selected, selectedArc } = store;
    const { x, y, scale, viewport } = camera;
    const viewState = [x, y, scale, camera.width, camera.height, palette, arcLayer.shapes];
    const intervened = [...(store.posterior?.interventions.keys() ?? [])];
    if (this.#haveArcsChanged(...viewState, ...intervened)) {
      getElement("world").style.transform = `translate(${x}px, ${y}px) scale(${scale})`;
      getElement("world").classList.toggle("zoomed-out", scale < ZOOMED_OUT_SCALE);
      getElement("active-path").style.setProperty("--scale", scale);
      arcLayer.draw(camera, palette, intervened);
    }
    if (this.#haveHighlightsChanged(...viewState, selected, selectedArc, ...intervened)) {
      const isHighlighted = (arc) =>
        arc === selectedArc ||
        ((arc.tail === selected || arc.head === selected) && !intervened.includes(arc.head));
      arcLayer.drawHighlights(getElement("highlighted-arcs"), camera, palette, isHighlighted);
      setIfChanged(getElement("highlighted-arcs"), "hidden", !selected && !selectedArc);
    }
    const { path } = store.highlights;
    if (this.#hasPathChanged(path)) arcLayer.drawActivePath(getElement("active-path"), path);

    const visible = store.network.nodes.filter((node) => boxesOverlap(node, viewport));
    const usesNodeViews =
      camera.isReadable || (visible.length <= MAX_NODE_VIEWS && scale >= MIN_NODE_VIEW_SCALE);
    this.#syncNodeViews(usesNodeViews ? visible : []);
    setIfChanged(getElement("thumbnails"), "hidden", usesNodeViews);
    getElement("legend").classList.toggle("thumbnail-mode", !usesNodeViews);
    // Thumbnails do not show pending findings, so a click redraws them only after its response.
    const dependencies = [
      ...viewState,
      store.posterior,
      store.baseline,
      ...getRoleDependencies(store),
    ];
    if (this.#haveThumbnailsChanged(...dependencies) && !usesNodeViews)
      drawThumbnails(getElement("thumbnails"), visible, store, camera, palette);
    this.#isStale = false;
    setIfChanged(getElement("stage").dataset, "tab", store.tab);
    setIfChanged(store.root.dataset, "status", store.status);
  }

  /** The elements are kept in the network's order, which is then the order of the Tab key. */
  #syncNodeViews(nodes) {
    const [visible, { getElement, root }] = [new Set(nodes), this.store];
    for (const [node, { element }] of this.#nodeViews) {
      if (visible.has(node)) continue;
      if (element.contains(root.getRootNode().activeElement)) getElement("stage").focus();
      element.remove();
      this.#nodeViews.delete(node);
    }
    if (this.#isStale) this.#nodeViews.forEach((nodeView) => nodeView.render());
    let nextElement = null;
    for (const node of nodes.toReversed()) {
      if (!this.#nodeViews.has(node)) {
        const nodeView = new NodeView(node, this.store, this.onActivate);
        this.#nodeViews.set(node, nodeView);
        getElement("world").insertBefore(nodeView.element, nextElement);
        nodeView.render();
      }
      nextElement = this.#nodeViews.get(node).element;
    }
    getElement("world").classList.toggle("animated", nodes.length <= MAX_ANIMATED_NODES);
  }
}

// The pan and zoom transform from world coordinates to stage coordinates.

import { getCentre } from "./network.js";

const MAX_SCALE = 2.5;
const MAX_FIT_SCALE = 1.35;
const MIN_READABLE_SCALE = 0.6;
const MIN_STRIP_SCALE = 0.75;
const MARGIN = { side: 24, top: 24, bottom: 60 }; // the legend is at the bottom

export class Camera {
  x = 0; // the world's origin, in stage coordinates
  y = 0;
  scale = 1;
  width = 0;
  height = 0;
  isStrip = false; // whether the world is a row of time slices, of which Fit may show the first only
  #isFitted = true;

  constructor(stage, worldBounds, onMove) {
    Object.assign(this, { worldBounds, onMove });
    new ResizeObserver(([{ contentRect }]) => {
      Object.assign(this, { width: contentRect.width, height: contentRect.height });
      if (this.#isFitted) this.zoomToFit();
      else onMove();
    }).observe(stage);
  }

  /** The visible rectangle, in world coordinates. */
  get viewport() {
    const { width, height, scale } = this;
    return { ...this.toWorld({ x: 0, y: 0 }), width: width / scale, height: height / scale };
  }

  get isReadable() {
    return this.scale >= MIN_READABLE_SCALE;
  }

  toWorld({ x, y }) {
    return { x: (x - this.x) / this.scale, y: (y - this.y) / this.scale };
  }

  panBy(deltaX, deltaY) {
    this.x += deltaX;
    this.y += deltaY;
    this.#isFitted = false;
    this.onMove();
  }

  zoomBy(factor, anchor = { x: this.width / 2, y: this.height / 2 }) {
    const minScale = Math.min(this.#computeFitScale() / 2, this.scale);
    const scale = Math.min(Math.max(this.scale * factor, minScale), MAX_SCALE);
    this.#setTransform(this.toWorld(anchor), anchor, scale);
  }

  /** Keep the transform when the stage or the world changes size. */
  holdPosition() {
    this.#isFitted = false;
  }

  zoomToFit() {
    const stageCentre = { x: this.width / 2, y: (this.height + MARGIN.top - MARGIN.bottom) / 2 };
    const [centre, scale] = [getCentre(this.worldBounds), this.#computeFitScale()];
    const leftAlignedX = this.worldBounds.x + (this.width / 2 - MARGIN.side) / scale;
    if (this.isStrip) centre.x = Math.min(centre.x, leftAlignedX);
    this.#setTransform(centre, stageCentre, scale);
    this.#isFitted = true;
  }

  /** Centre on `box`, unless it is already fully visible at a readable scale. */
  revealBox(box) {
    const { x, y, width, height } = this.viewport;
    const isInside =
      box.x >= x &&
      box.y >= y &&
      box.x + box.width <= x + width &&
      box.y + box.height <= y + height;
    if (isInside && this.isReadable) return;
    const stageCentre = { x: this.width / 2, y: this.height / 2 };
    this.#setTransform(getCentre(box), stageCentre, this.isReadable ? this.scale : 0.9);
  }

  #computeFitScale() {
    const scaleX = (this.width - 2 * MARGIN.side) / this.worldBounds.width;
    const scaleY = (this.height - MARGIN.top - MARGIN.bottom) / this.worldBounds.height;
    const minScaleX = this.isStrip ? MIN_STRIP_SCALE : 0;
    return Math.max(Math.min(Math.max(scaleX, minScaleX), scaleY, MAX_FIT_SCALE), 1e-4);
  }

  /** Map `worldPoint` to `stagePoint` at `scale`. */
  #setTransform(worldPoint, stagePoint, scale) {
    Object.assign(this, { scale, x: -worldPoint.x * scale, y: -worldPoint.y * scale });
    this.panBy(stagePoint.x, stagePoint.y);
  }
}

// Draws the plates and the arcs in the viewport, and the Bayes ball's active path.

import { resetCanvas } from "./canvas.js";
import { setIfChanged } from "./dom.js";
import { boxesOverlap, getBounds, getCentre } from "./network.js";
import { routeArc, splineCrossesCard } from "./routing.js";

const MAX_OPAQUE_ARCS = 100;
const MAX_ROUTED_NODES = 400; // in a larger network, arcs do not avoid cards
const ARROWHEAD = { length: 10, halfWidth: 4 };
const HIT_WIDTH = 12; // pixels

export class ArcLayer {
  constructor(canvas, network) {
    Object.assign(this, { canvas, network });
    const cards = network.nodes.length <= MAX_ROUTED_NODES ? network.nodes : [];
    this.shapes = network.arcs.map((arc, index) => this.#createShape(arc, cards, index));
  }

  /** Straighten the arcs of a node that is being dragged. */
  followNode({ name }) {
    this.shapes = this.shapes.map(({ arc }, index) =>
      arc.tail === name || arc.head === name
        ? this.#createShape({ tail: arc.tail, head: arc.head }, [])
        : this.shapes[index],
    );
  }

  /** The arc at a world point, if there is one. */
  findArc({ x, y }, scale) {
    const context = this.canvas.getContext("2d");
    context.save();
    context.resetTransform();
    context.lineWidth = HIT_WIDTH / scale;
    const shape = this.shapes.find(({ line }) => context.isPointInStroke(line, x, y));
    context.restore();
    return shape?.arc;
  }

  /** The arcs into the variables in `intervened` are cut, and so they are faint and dashed. */
  draw(camera, palette, intervened) {
    const context = resetCanvas(this.canvas, camera);
    const { viewport, scale } = camera;
    const visible = this.shapes.filter(({ bounds }) => boxesOverlap(bounds, viewport));
    drawPlates(context, this.network.plates, palette);
    context.globalAlpha = visible.length > MAX_OPAQUE_ARCS ? 0.55 : 1;
    const lineWidth = Math.max(1.4, 0.8 / scale);
    const isCut = ({ arc }) => intervened.includes(arc.head);
    drawShapes(
      context,
      visible.filter((shape) => !isCut(shape)),
      palette.arc,
      lineWidth,
      scale,
    );
    context.globalAlpha = 0.5;
    context.setLineDash([2 * lineWidth, 4 * lineWidth]);
    drawShapes(context, visible.filter(isCut), palette.intervention, lineWidth, scale);
  }

  /** Draw the arcs for which `isHighlighted` holds, on a canvas of their own. */
  drawHighlights(canvas, camera, palette, isHighlighted) {
    const shapes = this.shapes.filter(({ arc }) => isHighlighted(arc));
    const { scale } = camera;
    drawShapes(
      resetCanvas(canvas, camera),
      shapes,
      palette.accent,
      Math.max(2, 1.2 / scale),
      scale,
    );
  }

  /** Animate the Bayes ball along the variables in `names`, or hide it if there are none. */
  drawActivePath(svg, names = []) {
    const segments = names.slice(1).map((name, index) => {
      const ends = [names[index], name];
      const { arc, points } = this.shapes.find(
        ({ arc }) => ends.includes(arc.tail) && ends.includes(arc.head),
      );
      const curve = formatCurve(arc.head === name ? points : points.toReversed());
      const { x, y } = getCentre(this.network.byName.get(name));
      return index < names.length - 2 ? `${curve}L${x},${y}` : curve;
    });
    const path = segments.length ? `M${segments.join("L")}` : "";
    setIfChanged(svg.style, "display", path ? "" : "none");
    svg.querySelector("path").setAttribute("d", path);
    svg.style.setProperty("--path", `path("${path}")`);
    svg.style.setProperty("--segment-count", segments.length);
  }

  /** The layout's own curve is used if there is one, and no card has been moved onto it. */
  #createShape(arc, cards, lane) {
    const [tail, head] = [this.network.byName.get(arc.tail), this.network.byName.get(arc.head)];
    let points = arc.points?.map(([x, y]) => ({ x, y }));
    const curveBounds = points && getBounds(points);
    const isInTheWay = (card) =>
      card !== tail &&
      card !== head &&
      boxesOverlap(card, curveBounds) &&
      splineCrossesCard(points, card);
    if (!points || cards.some(isInTheWay)) points = routeArc(tail, head, cards, lane);
    const arrowhead = this.network.directed ? createArrowhead(points) : null;
    const line = new Path2D(`M${formatCurve(points)}`);
    return { arc, points, arrowhead, line, bounds: getBounds(points) };
  }
}

function drawShapes(context, shapes, colour, lineWidth, scale) {
  Object.assign(context, { strokeStyle: colour, fillStyle: colour, lineWidth });
  for (const { line, arrowhead } of shapes) {
    context.stroke(line);
    if (arrowhead && scale > 0.15) context.fill(arrowhead);
  }
}

function drawPlates(context, plates, palette) {
  Object.assign(context, { strokeStyle: palette.border, fillStyle: palette.muted });
  Object.assign(context, { font: `12px ${palette.font}`, textAlign: "right" });
  for (const { label, x, y, width, height } of plates) {
    context.beginPath();
    context.roundRect(x, y, width, height, 12);
    context.stroke();
    context.fillText(label, x + width - 12, y + height - 8);
  }
}

/** A curve is a start point followed by three points for each cubic Bézier segment. */
function formatCurve(points) {
  const [start, ...others] = points.map(({ x, y }) => `${x},${y}`);
  return `${start} C${others.join(" ")}`;
}

function createArrowhead(points) {
  const [tip, { length, halfWidth }] = [points.at(-1), ARROWHEAD];
  const previous = points.findLast(({ x, y }) => Math.hypot(x - tip.x, y - tip.y) > 2) ?? points[0];
  const transform = new DOMMatrix()
    .translate(tip.x, tip.y)
    .rotateFromVector(tip.x - previous.x, tip.y - previous.y);
  const arrowhead = new Path2D();
  arrowhead.addPath(new Path2D(`M1 0L${-length} ${halfWidth}V${-halfWidth}Z`), transform);
  return arrowhead;
}

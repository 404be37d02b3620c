// Routes an arc around the cards in its way, as a shortest path in a visibility graph
// (Lozano-Pérez and Wesley, 1979). A card becomes an obstacle only once a path crosses it.

import { addMargin, getCentre } from "./network.js";

const CLEARANCE = 3;
const LANE_MARGINS = [9, 12, 15, 18]; // arcs around the same corner take different ones
const CORNER_RADIUS = 26;
const MAX_OBSTACLES = 30;

export const getDistance = (start, end) => Math.hypot(start.x - end.x, start.y - end.y);

const interpolate = (start, end, fraction) => ({
  x: start.x + fraction * (end.x - start.x),
  y: start.y + fraction * (end.y - start.y),
});

/** The control points of a Bézier spline from `tail` to `head` that avoids `cards` if it can. */
export function routeArc(tail, head, cards, lane = 0) {
  const [start, end] = [getCentre(tail), getCentre(head)];
  const others = cards.filter(
    (card) =>
      card !== tail &&
      card !== head &&
      !crossesCard(start, start, card) &&
      !crossesCard(end, end, card),
  );
  const obstacles = new Set();
  for (let path = [start, end]; path && obstacles.size <= MAX_OBSTACLES;) {
    const crossed = others.filter((card) => pathCrossesCard(path, card));
    if (!crossed.length) return smoothPath(path, tail, head);
    crossed.forEach((card) => obstacles.add(card));
    path = findShortestPath(start, end, [...obstacles], LANE_MARGINS[lane % LANE_MARGINS.length]);
  }
  return smoothPath([start, end], tail, head);
}

/** Whether a spline passes behind `card`, as judged from a few points of each segment. */
export function splineCrossesCard(points, card) {
  const samples = [points[0]];
  for (let index = 1; index < points.length; index += 3)
    for (const fraction of [0.25, 0.5, 0.75, 1]) {
      let level = points.slice(index - 1, index + 3); // De Casteljau's algorithm
      while (level.length > 1)
        level = level
          .slice(1)
          .map((point, previous) => interpolate(level[previous], point, fraction));
      samples.push(level[0]);
    }
  return pathCrossesCard(samples, addMargin(card, -2 * CLEARANCE));
}

const pathCrossesCard = (path, card) =>
  path.some((point, index) => index > 0 && crossesCard(path[index - 1], point, card));

/** The separating axis test for a segment and a box. */
function crossesCard(start, end, { x, y, width, height }) {
  const [halfWidth, halfHeight] = [width / 2 + CLEARANCE, height / 2 + CLEARANCE];
  const [halfX, halfY] = [(end.x - start.x) / 2, (end.y - start.y) / 2];
  const [offsetX, offsetY] = [start.x + halfX - x - width / 2, start.y + halfY - y - height / 2];
  return (
    Math.abs(offsetX) < halfWidth + Math.abs(halfX) &&
    Math.abs(offsetY) < halfHeight + Math.abs(halfY) &&
    Math.abs(halfX * offsetY - halfY * offsetX) <=
      halfWidth * Math.abs(halfY) + halfHeight * Math.abs(halfX)
  );
}

/** A* over the corners of `obstacles`. Null if there is no path. */
function findShortestPath(start, end, obstacles, margin) {
  const corners = obstacles.flatMap((card) => {
    const { x, y, width, height } = addMargin(card, margin);
    return [x, x + width].flatMap((left) => [y, y + height].map((top) => ({ x: left, y: top })));
  });
  const open = new Set(
    [end, ...corners].map((point) => ({
      point,
      cost: Infinity,
      estimate: getDistance(point, end),
    })),
  );
  let current = { point: start, cost: 0, path: [start] };
  while (current && current.point !== end) {
    let best = null;
    for (const vertex of open) {
      const cost = current.cost + getDistance(current.point, vertex.point);
      if (
        cost < vertex.cost &&
        !obstacles.some((card) => crossesCard(current.point, vertex.point, card))
      )
        Object.assign(vertex, { cost, path: [...current.path, vertex.point] });
      if (vertex.cost + vertex.estimate < (best ? best.cost + best.estimate : Infinity))
        best = vertex;
    }
    open.delete(best);
    current = best;
  }
  return current?.path ?? null;
}

/** Clip a polyline between two centres to the cards' borders, and round its corners. */
function smoothPath(path, tail, head) {
  const vertices = [
    clipToBorder(tail, path[1]),
    ...path.slice(1, -1),
    clipToBorder(head, path.at(-2)),
  ];
  const points = [vertices[0]];
  const addLine = (end) => {
    const start = points.at(-1);
    points.push(interpolate(start, end, 1 / 3), interpolate(start, end, 2 / 3), end);
  };
  vertices.slice(1, -1).forEach((corner, index) => {
    const [entry, exit] = [vertices[index], vertices[index + 2]].map((neighbour) =>
      interpolate(corner, neighbour, Math.min(0.5, CORNER_RADIUS / getDistance(corner, neighbour))),
    );
    addLine(entry);
    points.push(interpolate(entry, corner, 2 / 3), interpolate(exit, corner, 2 / 3), exit);
  });
  addLine(vertices.at(-1));
  return points;
}

function clipToBorder(card, point) {
  const centre = getCentre(card);
  const extent = Math.max(
    Math.abs(point.x - centre.x) / card.width,
    Math.abs(point.y - centre.y) / card.height,
  );
  return interpolate(centre, point, Math.min(0.5 / extent, 1));
}

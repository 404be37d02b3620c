// Draws nodes on a canvas when they are too many or too small for DOM elements. A thumbnail's tint
// deepens with the change from the baseline, and a strip at its bottom shows the posterior.

import { resetCanvas } from "./canvas.js";
import { measureChange } from "./network.js";
import { getRoles } from "./roles.js";

const MIN_SCALE_FOR_BARS = 0.1;
const MIN_SCALE_FOR_TITLES = 0.2;
const MAX_MARKERS = 30;
const MIN_SCORE = 5e-4;
const STRIP_HEIGHT = 12;
const [MIN_FONT_SIZE, MAX_FONT_SIZE, LINE_HEIGHT] = [12, 24, 1.08];
const TITLE_MARGINS = 10;
const MIN_CONDENSATION = 0.85; // of a line that the canvas narrows to fit

const fittedTitles = new WeakMap();

export function drawThumbnails(canvas, nodes, store, camera, palette) {
  const context = resetCanvas(canvas, camera);
  const { scale } = camera;
  const items = nodes.map((node) => ({ node, roles: getRoles(node, store) }));
  // Each pass has one colour, because a canvas parses every colour that it is assigned.
  const fillBoxes = (colour, getOpacity, margin = 0) => {
    context.fillStyle = colour;
    for (const { node, roles } of items) {
      const opacity = getOpacity(node, roles) * (roles.faded ? 0.25 : 1);
      if (!opacity) continue;
      context.globalAlpha = opacity;
      const { x, y, width, height } = node;
      context.fillRect(x - margin, y - margin, width + 2 * margin, height + 2 * margin);
    }
  };
  const maxTint = scale >= MIN_SCALE_FOR_TITLES ? 0.55 : 1;
  fillBoxes(palette.arc, () => 0.8, 0.8 / scale);
  fillBoxes(palette.node, () => 1);
  // A file's own colours give way to the tints as soon as there is a finding.
  for (const colour of store.posterior?.findings.size
    ? []
    : new Set(nodes.map((node) => node.colour)))
    if (colour) fillBoxes(colour, (node) => 0.2 * (node.colour === colour));
  fillBoxes(palette["decision-bar"], (node) => Number(node.isDecision));
  fillBoxes(palette.utility, (node) => 0.25 * node.isUtility);
  fillBoxes(palette["intervention-bar"], (_, roles) => Number(roles.intervened));
  fillBoxes(palette["finding-bar"], (_, roles) => Number(roles.observed));
  fillBoxes(palette.text, (_, roles) => 0.3 * roles.given);
  fillBoxes(palette.accent, (node, roles) => {
    if (roles.observed || roles.intervened || roles.given) return 0;
    const { score } = measureChange(node, store.posterior, store.baseline);
    return score > MIN_SCORE ? Math.sqrt(Math.min(score, 1)) * maxTint : 0;
  });
  if (scale >= MIN_SCALE_FOR_BARS && store.posterior)
    drawStrips(context, items, store.posterior, scale, palette);
  if (scale >= MIN_SCALE_FOR_TITLES) drawTitles(context, items, palette);
  context.globalAlpha = 1;
  drawMarkers(context, items, scale, palette);
}

/** A stacked bar, whose states alternate between a strong and a pale shade. */
function drawStrips(context, items, posterior, scale, palette) {
  context.fillStyle = palette.accent;
  for (const { node, roles } of items) {
    let left = node.x;
    for (let index = 0; index < node.states.length; index++) {
      const width = node.width * posterior.values[node.offset + index];
      if (width * scale > 0.2) {
        context.globalAlpha = (index % 2 ? 0.16 : 0.7) * (roles.faded ? 0.25 : 1);
        context.fillRect(left, node.y + node.height - STRIP_HEIGHT, width, STRIP_HEIGHT);
      }
      left += width;
    }
  }
}

function drawTitles(context, items, palette) {
  Object.assign(context, { textAlign: "center", textBaseline: "middle" });
  for (const { node, roles } of items) {
    if (!fittedTitles.has(node)) fittedTitles.set(node, fitTitle(context, node, palette.font));
    const { lines, size } = fittedTitles.get(node);
    context.globalAlpha = roles.faded ? 0.35 : 1;
    Object.assign(context, { font: `${size}px ${palette.font}`, fillStyle: palette.text });
    const middle = node.y + (node.height - STRIP_HEIGHT) / 2 + 1;
    lines.forEach((line, index) => {
      const y = middle + (index - (lines.length - 1) / 2) * size * LINE_HEIGHT;
      context.fillText(line, node.x + node.width / 2, y, node.width - TITLE_MARGINS);
    });
  }
}

/** The largest font size at which the title fits, with its lines wrapped again at spaces. */
function fitTitle(context, node, font) {
  const title = (node.label || node.name).replace(/\s+/g, " ");
  context.font = `${MAX_FONT_SIZE}px ${font}`;
  for (let size = MAX_FONT_SIZE; ; size -= 2) {
    const maxWidth = ((node.width - TITLE_MARGINS) * MAX_FONT_SIZE) / size / MIN_CONDENSATION;
    const isFitting = (text) => context.measureText(text).width <= maxWidth;
    const lines = [];
    for (const word of node.lines.flatMap((line) => line.split(" "))) {
      const joined = `${lines.at(-1)} ${word}`;
      if (title.includes(joined) && isFitting(joined)) lines.splice(-1, 1, joined);
      else lines.push(word);
    }
    const hasRoom = lines.length * size * LINE_HEIGHT <= node.height - STRIP_HEIGHT - 2;
    if (size <= MIN_FONT_SIZE || (hasRoom && lines.every(isFitting))) return { lines, size };
  }
}

/** Outlines or, if titles are illegible, labelled dots. Their size is independent of the zoom. */
function drawMarkers(context, items, scale, palette) {
  const getColour = (roles) => {
    if (roles.conflicting) return palette.error;
    if (roles.target || roles.endpoint || roles.given || roles.selected) return palette.accent;
    if (roles.intervened) return palette.intervention;
    return roles.observed && palette.finding;
  };
  const marked = items.filter(({ roles }) => getColour(roles));
  if (scale >= MIN_SCALE_FOR_TITLES) {
    for (const { node, roles } of marked) {
      Object.assign(context, { strokeStyle: getColour(roles), lineWidth: 2 / scale });
      context.strokeRect(node.x, node.y, node.width, node.height);
    }
    return;
  }
  if (marked.length > MAX_MARKERS) return;
  Object.assign(context, { font: `600 11px ${palette.font}`, lineJoin: "round" });
  Object.assign(context, { strokeStyle: palette.background, lineWidth: 4, textAlign: "center" });
  const dot = new Path2D();
  dot.arc(0, 0, 5, 0, 2 * Math.PI);
  for (const { node, roles } of marked) {
    context.save();
    context.transform(1 / scale, 0, 0, 1 / scale, node.x + node.width / 2, node.y);
    context.fillStyle = getColour(roles);
    context.stroke(dot);
    context.fill(dot);
    context.fillStyle = palette.text;
    context.strokeText(node.name, 0, -10);
    context.fillText(node.name, 0, -10);
    context.restore();
  }
}

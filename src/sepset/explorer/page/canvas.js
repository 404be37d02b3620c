// Utilities for the arc canvas and the thumbnail canvas.

const COLOUR_NAMES = [
  "arc",
  "accent",
  "node",
  "border",
  "bar",
  "finding",
  "finding-bar",
  "intervention",
  "intervention-bar",
  "decision-bar",
  "utility",
  "error",
  "text",
  "muted",
  "background",
];

/** `probe` is an element whose colour may be changed. */
export function readPalette(probe) {
  const resolveColour = (name) => {
    probe.style.color = `var(--${name})`; // a canvas cannot resolve light-dark()
    return getComputedStyle(probe).color;
  };
  const font = getComputedStyle(probe).fontFamily;
  return { font, ...Object.fromEntries(COLOUR_NAMES.map((name) => [name, resolveColour(name)])) };
}

/** Clear `canvas`, and return its context with the transform set to world coordinates. */
export function resetCanvas(canvas, camera) {
  const width = Math.round(camera.width * devicePixelRatio);
  const height = Math.round(camera.height * devicePixelRatio);
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  const context = canvas.getContext("2d");
  context.reset();
  context.scale(devicePixelRatio, devicePixelRatio);
  context.transform(camera.scale, 0, 0, camera.scale, camera.x, camera.y);
  return context;
}

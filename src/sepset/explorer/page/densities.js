// The density curves of Gaussians. They are requested only for the variables that are on screen.

import { createChangeDetector, createElement, createSvgElement } from "./dom.js";
import { formatMean } from "./format.js";
import { createSignalFactory } from "./requests.js";

const [WIDTH, HEIGHT] = [200, 100]; // of the viewBox, which is stretched to the element
const MAX_BATCH_SIZE = 100;

/** Batches the requests of one frame, and caches the curves of each response of "beliefs". */
export class DensityLoader {
  #requests = new WeakMap();
  #hasPosteriorChanged = createChangeDetector();
  #renewSignal = createSignalFactory();
  #signal;

  constructor(store) {
    this.store = store;
  }

  /** Resolves to the curves under the posterior and the baseline. A missing one has a `reason`. */
  loadCurves(name) {
    const { posterior, baseline } = this.store;
    if (this.#hasPosteriorChanged(posterior)) this.#signal = this.#renewSignal();
    const hasBaseline = baseline && baseline !== posterior;
    return Promise.all([
      this.#loadCurve(posterior, name, hasBaseline ? this.#signal : undefined), // a baseline lasts
      hasBaseline ? this.#loadCurve(baseline, name) : null,
    ]);
  }

  #loadCurve(beliefs, name, signal) {
    if (!this.#requests.has(beliefs)) this.#requests.set(beliefs, { curves: new Map() });
    const entry = this.#requests.get(beliefs);
    if (entry.curves.has(name)) return entry.curves.get(name);
    if (!entry.batch || entry.batch.names.length >= MAX_BATCH_SIZE) {
      const [names, { findings, interventions }] = [[], beliefs];
      const response = Promise.resolve().then(() => {
        entry.batch = null;
        return this.store.query("densities", { names, findings, interventions }, signal);
      });
      entry.batch = { names, response };
    }
    const index = entry.batch.names.push(name) - 1;
    const curve = entry.batch.response.then(
      ({ curves }) => curves[index],
      ({ message }) => {
        entry.curves.delete(name);
        return { reason: message };
      },
    );
    entry.curves.set(name, curve);
    return curve;
  }
}

/** The elements of a plot of `curve`, with `baseline` as a line on the same axes. */
export function renderDensity([curve, baseline]) {
  if (curve.reason) return [createElement("span.muted", { title: curve.reason }, curve.reason)];
  const curves = baseline?.xs ? [curve, baseline] : [curve];
  let low = Math.min(...curves.map((item) => item.low));
  let high = Math.max(...curves.map((item) => item.high));
  if (low === high) [low, high] = [low - (Math.abs(low) || 1), high + (Math.abs(high) || 1)];
  const peak = Math.max(...curves.flatMap(({ densities }) => densities));
  const getX = (x) => (WIDTH * (x - low)) / (high - low);
  const createPaths = ({ xs, densities, point_masses: masses }, kind) => {
    const points = xs.map((x, index) => `${getX(x)},${HEIGHT * (1 - densities[index] / peak)}`);
    const area = `M${getX(xs[0])},${HEIGHT}L${points.join(" ")}V${HEIGHT}`;
    const spikes = masses.map(([x, mass]) => `M${getX(x)},${HEIGHT}v${-HEIGHT * mass}`).join("");
    return [
      xs.length && createSvgElement("path", { class: `curve ${kind}`, d: area }),
      spikes && createSvgElement("path", { class: `point-mass ${kind}`, d: spikes }),
    ];
  };
  const svg = createSvgElement(
    "svg",
    { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none", "aria-label": "Density" },
    createPaths(curve, "of-posterior"),
    curves[1] && createPaths(baseline, "of-baseline"),
  );
  const ticks = [low, (low + high) / 2, high].map((x) =>
    createElement("span", {}, formatMean(x, high - low)),
  );
  return [svg, createElement("div.axis", {}, ticks)];
}

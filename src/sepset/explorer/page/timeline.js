// The beliefs of a dynamic network over time: a chart for each variable of a slice.

import { createChangeDetector, createElement, createSvgElement, replaceContent } from "./dom.js";
import { formatMoments, formatPercentages, formatUtility } from "./format.js";
import { getValues } from "./network.js";
import { tryEdit } from "./notice.js";
import { createMutedText, createTextField } from "./widgets.js";

const HEIGHT = 100; // of a chart's viewBox, whose width is the number of slices
const COLOUR_COUNT = 8;
const MAX_LEGEND_STATES = 6;
const MAX_TICKS = 12;

export function mountTimeline(store, graphView) {
  const section = store.getElement("timeline");
  const [hasNetworkChanged, haveBeliefsChanged] = [createChangeDetector(), createChangeDetector()];
  const hasSelectionChanged = createChangeDetector();
  const sliceLabel = createElement("b");
  let [rows, selectedSlice] = [[], 0];

  function showSlice(slice) {
    const { plate, slice_count: sliceCount } = store.network.time;
    sliceLabel.textContent = `${plate} = ${slice}`;
    section.style.setProperty("--cursor", `${(100 * slice) / sliceCount}%`);
    for (const row of rows) row.showReadout(slice);
  }

  function buildRows({ time, nodes }) {
    section.style.setProperty("--slice-width", `${100 / time.slice_count}%`);
    selectedSlice = Math.min(selectedSlice, time.slice_count - 1);
    rows = time.series.map(({ name, indices }) => {
      const instances = indices.map((index) => nodes[index]);
      const row = new SeriesRow(name, instances, store);
      const findSlice = ({ clientX }) => {
        const { left, width } = row.chart.getBoundingClientRect();
        const slice = Math.floor(((clientX - left) / width) * time.slice_count);
        return Math.max(0, Math.min(slice, time.slice_count - 1));
      };
      row.chart.onpointermove = (event) => showSlice(findSlice(event));
      row.chart.onpointerleave = () => showSlice(selectedSlice);
      row.chart.onclick = (event) => graphView.selectNode(instances[findSlice(event)]);
      row.chart.onkeydown = (event) => {
        const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
        if (step && instances[selectedSlice + step])
          graphView.selectNode(instances[selectedSlice + step]);
      };
      return row;
    });
    const list = createElement("div.series-list", {}, [...rows.map((row) => row.element)]);
    replaceContent(section, [renderHeading(store, sliceLabel), list, renderAxis(time)]);
  }

  store.subscribe(({ network, posterior, baseline, pinned, error, selected, isEditing }) => {
    const isHidden = !network.time || isEditing; // the table editor takes its space
    if (section.hidden !== isHidden) section.hidden = isHidden;
    if (isHidden) return;
    if (hasNetworkChanged(network)) buildRows(network);
    const isStale = haveBeliefsChanged(network, posterior, baseline, error);
    if (isStale) for (const row of rows) row.draw(error ? null : posterior, pinned && baseline);
    if (!hasSelectionChanged(selected) && !isStale) return;
    selectedSlice = network.byName.get(selected)?.slice ?? selectedSlice;
    showSlice(selectedSlice);
  });
}

function renderHeading(store, sliceLabel) {
  const defaultValue = store.network.time.slice_count;
  const properties = { ariaLabel: "Number of slices", inputMode: "numeric", defaultValue };
  const field = createTextField("input", properties, async (text) => {
    if (!(await tryEdit(store, "set_slice_count", { count: Number(text) })))
      field.value = field.defaultValue = defaultValue;
  });
  return createElement(
    "div.heading",
    {},
    createElement("h2", {}, "Over time"),
    sliceLabel,
    createMutedText("Given all findings, earlier and later. Click a chart to go to that slice."),
    createElement("label.option", {}, "Slices", field),
  );
}

function renderAxis({ slice_count: sliceCount }) {
  const steps = [1, 2, 5, 10, 20, 50, 100, 200, 500];
  const step = steps.find((candidate) => sliceCount / candidate <= MAX_TICKS);
  const ticks = Array.from({ length: Math.ceil(sliceCount / step) }, (_, index) => {
    const tick = createElement("span", {}, String(index * step));
    tick.style.left = `${(100 * (index * step + 0.5)) / sliceCount}%`;
    return tick;
  });
  return createElement("div.time-axis", { ariaHidden: true }, ticks);
}

class SeriesRow {
  constructor(name, instances, store) {
    Object.assign(this, { instances, store });
    this.readout = createElement("div.readout");
    this.chart = createElement("div.chart", { tabIndex: 0, role: "img", ariaLabel: name });
    const title = createElement("b.truncated", { title: instances[0].label || name }, name);
    const label = createElement("div", {}, title, this.readout);
    this.element = createElement("div.series", {}, label, this.chart);
  }

  /** Without `beliefs`, the chart is empty. `pinned` is drawn as dashed lines. */
  draw(beliefs, pinned) {
    this.beliefs = beliefs;
    if (!beliefs) return this.chart.replaceChildren();
    const { instances } = this;
    const listValues = (source) => source && instances.map((node) => getValues(node, source));
    const drawSeries = instances[0].states.length ? drawStack : drawBand;
    const { paths, limits = [] } = drawSeries(listValues(beliefs), listValues(pinned));
    const createSvg = (className, children) => {
      const viewBox = `0 0 ${instances.length} ${HEIGHT}`;
      const attributes = { class: className, viewBox, preserveAspectRatio: "none" };
      return createSvgElement("svg", attributes, children);
    };
    const marks = ["findings", "interventions"].map((key) => {
      const slices = instances.filter(({ name }) => beliefs[key].has(name));
      const outline = slices.map(({ slice }) => `M${slice},0h1V${HEIGHT}h-1Z`).join("");
      return createPath(`of-${key}`, outline);
    });
    const scale = limits.map((text) => createElement("span", {}, text));
    this.chart.replaceChildren(
      createSvg("plot", paths),
      createSvg("marks", marks),
      createElement("div.limits", {}, scale),
    );
  }

  showReadout(slice) {
    const node = this.instances[slice];
    const values = getValues(node, this.beliefs);
    if (!values) return this.readout.replaceChildren("no answer");
    if (node.isUtility) return this.readout.replaceChildren(formatUtility(values[0]));
    if (node.continuous) return this.readout.replaceChildren(formatMoments(...values));
    const percentages = formatPercentages(values);
    const likeliest = [...values.keys()]
      .sort((a, b) => values[b] - values[a])
      .slice(0, MAX_LEGEND_STATES)
      .sort((a, b) => a - b);
    const entries = likeliest.map((index) =>
      createElement(
        "div",
        {},
        createElement(`i.swatch.${getColourClass(index)}`),
        createElement("span.truncated", {}, node.titles[index]),
        createElement("output", {}, percentages[index]),
      ),
    );
    this.readout.replaceChildren(...entries);
  }
}

const getColourClass = (stateIndex) => `state-${stateIndex % COLOUR_COUNT}`;

const createPath = (className, d) => createSvgElement("path", { class: className, d });

/** A step function from the left edge, without the initial move. */
const formatSteps = (ys) => ys.map((y) => `V${y.toFixed(2)}h1`).join("");

/** Stacked probabilities, with the first state at the bottom. */
function drawStack(distributions, pinned) {
  const listBoundaries = (rows) => {
    const totals = rows.map(() => 0);
    return rows[0].map((_, state) =>
      rows.map((row, slice) => HEIGHT * (1 - (totals[slice] += row[state]))),
    );
  };
  const areas = listBoundaries(distributions).map((ys, state) =>
    createPath(getColourClass(state), `M0,${HEIGHT}${formatSteps(ys)}V${HEIGHT}Z`),
  );
  const lines = (pinned ? listBoundaries(pinned).slice(0, -1) : []).map((ys) =>
    createPath("of-baseline", `M0,${ys[0]}${formatSteps(ys)}`),
  );
  return { paths: [...areas.reverse(), ...lines] };
}

/** The mean with a band of one sd. A utility has only its expectation. */
function drawBand(moments, pinned) {
  const ends = [...moments, ...(pinned || [])].flatMap(([mean, sd = 0]) => [mean - sd, mean + sd]);
  const low = ends.reduce((a, b) => Math.min(a, b));
  const high = ends.reduce((a, b) => Math.max(a, b));
  const getY = (value) => HEIGHT * (high > low ? 0.95 - (0.9 * (value - low)) / (high - low) : 0.5);
  const listPoints = (rows, sdCount) =>
    rows.map(([mean, sd = 0], slice) => `${slice + 0.5},${getY(mean + sdCount * sd).toFixed(2)}`);
  const band = [...listPoints(moments, 1), ...listPoints(moments, -1).reverse()];
  const paths = [
    createPath("band", `M${band.join(" ")}Z`),
    createPath("mean", `M${listPoints(moments, 0).join(" ")}h0`),
    pinned && createPath("of-baseline", `M${listPoints(pinned, 0).join(" ")}`),
  ];
  return { paths, limits: [high, low].map((value) => formatMoments(value, 0, high - low)) };
}

// The Node panel: the selected variable's posterior, finding, neighbours and parameter tables.

import { createElement } from "./dom.js";
import { renderDensity } from "./densities.js";
import { formatUtility } from "./format.js";
import { getValues } from "./network.js";
import { renderPolicy } from "./panel-decisions.js";
import { createTable } from "./tables.js";
import {
  createButton,
  createHeading,
  createLinkList,
  createNote,
  createNumberField,
  createStatistic,
  createWidthButton,
} from "./widgets.js";

const MAX_NEIGHBOURS = 60;

export const nodePanel = {
  title: "Node",
  getDependencies: ({ posterior, baseline, selected, error }) => [
    posterior,
    baseline,
    selected,
    error,
  ],

  async render(store, graphView, signal) {
    const node = store.network.byName.get(store.selected);
    const hint = "Click a variable's name to see its table, or to enter likelihoods.";
    if (!node) return { content: [createNote(hint)] };
    const { findings, interventions } = store.posterior ?? store;
    const response = await store.query(
      "node",
      { name: node.name, findings, interventions },
      signal,
    );
    const hasCurves = node.continuous && !store.error;
    const curves = hasCurves && (await store.densityLoader.loadCurves(node.name));
    const [utility] = (!store.error && getValues(node, store.posterior)) || [];
    // The forms stay, so that a finding without an answer can be corrected.
    const hideIfStale = (values) => (store.error ? values?.map(() => "–") : values);
    const [posterior, moments] = [hideIfStale(response.posterior), hideIfStale(response.moments)];
    const setTarget = () => store.setView({ target: node.name, tab: "diagnose" });
    const targetButton = node.states.length && createButton("Make target", setTarget);
    const neighbours = store.network.directed
      ? { Parents: node.parents, Children: node.children }
      : { Neighbours: [...node.parents, ...node.children] };
    const content = [
      createElement("div.heading", {}, createElement("h3", {}, node.name), targetButton),
      node.label && createNote(node.label),
      interventions.has(node.name) &&
        createNote("It is set by an intervention, which replaces its table."),
      node.isUtility && createStatistic("Expected utility", formatUtility(utility)),
      response.policy &&
        !store.error && [
          createHeading("Expected utility of each option"),
          ...renderPolicy(response.policy),
        ],
      curves && createElement("div.density", {}, renderDensity(curves)),
      (node.continuous || moments) && renderNumeric(node, moments ?? posterior, store),
      node.states.length && !node.isDecision && renderLikelihoodForm(node, posterior, store),
      Object.entries(neighbours).map(([label, nodes]) => {
        const names = nodes.map(({ name }) => name);
        return names.length && createLinkList(label, names, graphView, MAX_NEIGHBOURS);
      }),
      response.tables.flatMap((table) => renderParameterTable(table, store)),
    ];
    return { content };
  },
};

function renderNumeric(node, [mean, sd], store) {
  const finding = createElement("p.statistic", {}, "Value", createNumberField(node, store));
  if (mean === undefined) return [finding];
  return [createStatistic("Mean", mean), createStatistic("Standard deviation", sd), finding];
}

function renderLikelihoodForm(node, posterior, store) {
  const finding = store.findings.get(node.name);
  const fields = node.states.map((state) =>
    createElement("input", {
      type: "number",
      min: 0,
      step: "any",
      required: true,
      defaultValue: getWeight(finding, state),
      onkeydown: ({ key, target }) => key === "Escape" && target.form.reset(),
      ariaLabel: `Likelihood of ${state}`,
    }),
  );
  const onsubmit = (event) => {
    event.preventDefault();
    const weights = node.states.map((state, index) => [state, fields[index].valueAsNumber]);
    store.setFinding(node.name, Object.fromEntries(weights));
  };
  const rows = node.titles.map((title, index) => [title, posterior[index], fields[index]]);
  const table = createTable(["state"], ["belief", "likelihood"], rows);
  const retract =
    finding !== undefined && createButton("Retract", () => store.setFinding(node.name));
  const submit = createElement("button", {}, "Enter likelihoods");
  const actions = createElement("div.actions", {}, retract, submit);
  return createElement("form", { onsubmit }, table, actions);
}

function getWeight(finding, state) {
  if (finding === undefined) return 1;
  const isLikelihood = typeof finding === "object" && !Array.isArray(finding);
  return isLikelihood ? finding[state] : Number([finding].flat().includes(state));
}

function renderParameterTable({ title, conditions, columns, rows, note }, store) {
  return [
    createHeading(title, createWidthButton(store)),
    createElement("div.parameter-table", { tabIndex: 0 }, createTable(conditions, columns, rows)),
    note && createNote(note),
  ];
}

// The Diagnose panel: each finding's impact on a target, and the most informative next tests.

import { createElement } from "./dom.js";
import { describeFinding, formatNumber, formatPercentages } from "./format.js";
import { getStateTitle, getValues } from "./network.js";
import { openStepsDialog } from "./steps.js";
import { createVariableSearch } from "./variable-search.js";
import {
  createAssumptionNote,
  createButton,
  createChangeEntry,
  createErrorMessage,
  createHeading,
  createLink,
  createLinkList,
  createMeter,
  createMutedText,
  createNote,
  createStatistic,
  createSubject,
} from "./widgets.js";

const MIN_INFORMATION = 1e-12; // bits; anything lower is rounding error

export const diagnosePanel = {
  title: "Diagnose",
  getDependencies: (store) => [
    store.posterior,
    store.error,
    store.target,
    store.targetState,
    store.leavesOnly,
  ],

  async render(store, graphView, signal) {
    const { network, target, posterior } = store;
    const search = createVariableSearch(
      () => network.nodes.filter((node) => node.states.length),
      target ? "Choose another target" : "Choose a target",
      ({ name }) => store.setView({ target: name }),
    );
    if (store.error) return { content: [search, createErrorMessage(store.error)] };
    if (!target || !posterior) {
      const hint = "See what to test next for one variable, and why its belief has moved.";
      return { content: [search, createNote(hint)] };
    }

    const query = { target, findings: posterior.findings };
    const isLeaf = ({ children }) => children.every((child) => child.isUtility || child.isDecision);
    const candidates = network.nodes
      .filter(
        (node) => node.states.length && !node.isDecision && (!store.leavesOnly || isLeaf(node)),
      )
      .map((node) => node.name);
    const among = store.leavesOnly || network.is_diagram ? candidates : undefined;
    const node = network.byName.get(target);
    if (!node.states.length)
      return { content: [search, createNote(`${target} has no states, and a target needs them.`)] };
    const chosen = store.targetState?.node === node ? store.targetState.state : undefined;
    const [tests, impacts] = await Promise.allSettled([
      store.query("tests", { ...query, among }, signal),
      posterior.findings.size ? store.query("reasons", { ...query, state: chosen }, signal) : null,
    ]);
    const beliefs = getValues(node, posterior);
    const state =
      impacts.value?.state ?? chosen ?? node.states[beliefs.indexOf(Math.max(...beliefs))];
    const title = createElement("h3", {}, createLink(target, graphView));
    const steps = createButton("Worked steps", () => openStepsDialog(store, query));
    const content = [search, createElement("div.heading", {}, title, steps)];
    content.push(createAssumptionNote(store), renderStateChoice(node, state, store));
    if (impacts.value) content.push(renderImpacts(impacts.value, node, store, graphView));
    if (tests.reason) content.push(createErrorMessage(tests.reason));
    else content.push(renderTests(tests.value, node, state, store, graphView));
    if (impacts.reason && impacts.reason.message !== tests.reason?.message)
      content.push(createErrorMessage(impacts.reason));
    return { content };
  },
};

/** The one state of the target that the headline, the reasons and the tests all follow. */
function renderStateChoice(node, current, store) {
  const options = node.states.map((value, index) =>
    createElement("option", { value, selected: value === current }, node.titles[index]),
  );
  const onchange = ({ target }) => store.setView({ targetState: { node, state: target.value } });
  const select = createElement("select", { ariaLabel: "State to follow", onchange }, options);
  return createElement("p.statistic", {}, "State to follow", select);
}

function renderImpacts(result, target, store, graphView) {
  const { state, prior, posterior, findings, irrelevant } = result;
  const formatBelief = (distribution) =>
    formatPercentages(target.states.map((name) => distribution[name]))[
      target.states.indexOf(state)
    ];
  const rows = findings
    .filter((finding) => finding.relevant)
    .map(({ variable, without }) => {
      const value = createMutedText(describeFinding(store.posterior.findings.get(variable)));
      const subject = createSubject(variable, graphView, value);
      const caption = `${formatBelief(without)}% without`;
      return createChangeEntry(subject, without[state], posterior[state], caption);
    });
  const summary = `${getStateTitle(target, state)}: from ${formatBelief(prior)}% to ${formatBelief(posterior)}%`;
  return [
    createElement("p.verdict", {}, summary),
    createHeading("Why", createMutedText("each finding, left out")),
    createElement("ol", { id: "reasons" }, rows),
    irrelevant.length && createLinkList("Irrelevant, given the rest:", irrelevant, graphView),
    ...(findings.length > 1 ? renderConflict(result, graphView) : []),
  ];
}

/** The conflict measure and the findings that fit least. If all tie, none is named. */
function renderConflict({ conflict, findings, least_fitting: names }, graphView) {
  const value = `${names.length ? "they disagree" : "none"} (${conflict.toFixed(2)} bits)`;
  const total = createStatistic("Conflict among the findings", value);
  if (names.length === findings.length) return [total, createNote("None fits worse than another.")];
  const label = names.length > 1 ? "Tied for the worst fit:" : "Fits least:";
  return [total, names.length && createLinkList(label, names, graphView)];
}

function renderTests({ tests, entropy }, target, targetState, store, graphView) {
  const informative = tests.filter((test) => test.information > MIN_INFORMATION);
  const rows = informative.map(({ variable, information, outcomes }, index) => {
    const bits = `${formatNumber(information, 2)} of ${formatNumber(entropy, 2)} bits`;
    const summary = createElement(
      "summary.entry",
      {},
      createSubject(variable, graphView),
      createElement("span", {}, bits),
      createMeter(information / entropy),
    );
    const list = renderOutcomes(variable, outcomes, target, targetState, store);
    return createElement("li", {}, createElement("details", { open: index === 0 }, summary, list));
  });
  const onchange = (event) => store.setView({ leavesOnly: event.target.checked });
  const checkbox = createElement("input", {
    type: "checkbox",
    checked: store.leavesOnly,
    onchange,
  });
  const filter =
    store.network.directed && createElement("label.option", {}, checkbox, "leaves only");
  return [
    createHeading("Test next", filter),
    rows.length
      ? createElement("ol", { id: "tests" }, rows)
      : createNote("None of them can tell more about the target."),
  ];
}

/** A button for each possible outcome, with the probability of `targetState` given that outcome. */
function renderOutcomes(variable, outcomes, target, targetState, store) {
  const node = store.network.byName.get(variable);
  const targetIndex = target.states.indexOf(targetState);
  const possible = node.states.filter((state) => outcomes[state].posterior);
  // A possible outcome's probability may have underflowed to zero.
  const percentages = formatPercentages(
    possible.map((state) => outcomes[state].probability || Number.MIN_VALUE),
  );
  const rows = possible.map((state, index) => {
    const beliefs = target.states.map((name) => outcomes[state].posterior[name]);
    return createElement(
      "button.outcome",
      { title: `Observe ${variable} = ${state}`, onclick: () => store.setFinding(variable, state) },
      createElement(
        "span",
        {},
        `if ${getStateTitle(node, state)} `,
        createMutedText(`(${percentages[index]}%)`),
      ),
      createElement("span", {}, `→ ${target.titles[targetIndex]} `),
      createElement("b", {}, `${formatPercentages(beliefs)[targetIndex]}%`),
    );
  });
  return createElement("div.outcomes", {}, rows);
}

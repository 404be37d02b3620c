// The list of findings with their likelihood, and the error banner.

import { createChangeDetector, createElement, replaceContent } from "./dom.js";
import { describeError, describeFinding, formatDifference, formatUtility } from "./format.js";
import { createButton, createChip, createHeading, createLink, createNote } from "./widgets.js";

const [MAX_CHIPS, ABRIDGED_CHIPS] = [30, 5]; // a sequence may have hundreds of findings

export function mountFindings(store, graphView) {
  let showsAll = false;
  const [list, banner] = [store.getElement("findings"), store.getElement("error-banner")];
  const [hasListChanged, hasErrorChanged] = [createChangeDetector(), createChangeDetector()];

  function createFindingChip(name) {
    const label = store.network.byName.has(name) ? createLink(name, graphView) : name;
    const value = createElement("span.value", {}, `= ${describeFinding(store.findings.get(name))}`);
    const chip = createChip([label, value], `Retract ${name}`, () => store.setFinding(name));
    chip.classList.add(store.error?.conflictSet?.includes(name) ? "conflicting" : "finding");
    return chip;
  }

  function createInterventionChip([name, value]) {
    const label = store.network.byName.has(name) ? createLink(name, graphView) : name;
    const content = ["do", label, createElement("span.value", {}, `= ${value}`)];
    const chip = createChip(content, `Retract ${name}`, () => store.setFinding(name));
    chip.classList.add("intervention");
    return chip;
  }

  function renderList() {
    const { findings, interventions, error, busy, isIntervening } = store;
    const names = [...findings.keys()];
    const hiddenCount = names.length > MAX_CHIPS && !showsAll ? names.length - ABRIDGED_CHIPS : 0;
    const showAll = () => {
      showsAll = true;
      replaceContent(list, renderList());
    };
    const showEarlier = createButton(`${hiddenCount} earlier…`, showAll, { className: "link" });
    const chips = [
      ...[...interventions].map(createInterventionChip),
      ...(hiddenCount ? [createElement("li", {}, showEarlier)] : []),
      ...names.slice(hiddenCount).map(createFindingChip),
    ];
    if (!chips.length) {
      const hint = `None yet. Click a state to ${isIntervening ? "set" : "observe"} it.`;
      return [
        createHeading("Findings"),
        renderUtility(store),
        createNote(hint),
        renderPinned(store),
      ];
    }
    const pin = createButton("Pin", () => store.setPinned({ findings, interventions }), {
      title: "Compare other findings with these, instead of with the prior",
      disabled: Boolean(error) && !busy,
    });
    const retractAll = createButton("Retract all", () => store.replaceFindings());
    return [
      createHeading("Findings", pin, retractAll),
      store.network.is_diagram ? renderUtility(store) : renderLikelihood(store),
      createElement("ul.chips", {}, chips),
      renderPinned(store),
    ];
  }

  function renderBanner({ message, conflictSet = [] }) {
    const staleNote = createNote(
      store.posterior && "The picture shows the last findings that had an answer.",
    );
    if (!conflictSet.length) return [createElement("b", {}, describeError({ message })), staleNote];
    const reason =
      conflictSet.length > 1
        ? "These findings cannot occur together."
        : "This finding cannot occur.";
    const entered = conflictSet.filter((name) => store.findings.has(name));
    const chips = createElement("ul.chips", {}, entered.map(createFindingChip));
    return [createElement("b", {}, `Impossible evidence. ${reason}`), chips, staleNote];
  }

  store.subscribe(({ findings, interventions, pinned, baseline, error, busy, isIntervening }) => {
    const inputs = [findings, interventions, pinned, baseline, error, busy, isIntervening];
    if (hasListChanged(...inputs)) replaceContent(list, renderList());
    if (!hasErrorChanged(error)) return;
    replaceContent(banner, error ? renderBanner(error) : [], () => {
      banner.hidden = !error;
      banner.parentElement.scrollTop = 0;
    });
  });
}

function renderPinned(store) {
  if (!store.pinned) return [];
  const { findings, interventions } = store.pinned;
  const texts = [
    ...[...interventions].map(([name, value]) => `do ${name} = ${value}`),
    ...[...findings].map(([name, finding]) => `${name} = ${describeFinding(finding)}`),
  ];
  if (texts.length > MAX_CHIPS) texts.push(`and ${texts.splice(ABRIDGED_CHIPS).length} more`);
  const chips = texts.map((text) =>
    createElement("li.chip.pinned", {}, createElement("span.value", {}, text)),
  );
  const restore = createButton("Restore", () => store.replaceFindings(store.pinned));
  const unpin = createButton("Unpin", () => store.setPinned(null));
  return [createHeading("Pinned", restore, unpin), createElement("ul.chips", {}, chips)];
}

function renderUtility({ network, posterior, baseline, error, busy }) {
  if (!network.is_diagram) return null;
  const value = error ? null : posterior?.expected_utility;
  const output = createElement(
    "output",
    { id: "expected-utility" },
    busy ? "…" : formatUtility(value),
  );
  const change = !busy && formatDifference(baseline?.expected_utility, value);
  const total = createElement(
    "span",
    {},
    output,
    change && createElement("small", {}, ` ${change}`),
  );
  return createElement("p.statistic", {}, "Maximum expected utility", total);
}

function renderLikelihood({ network, findings, posterior, error, busy }) {
  if (!findings.size) return null;
  // With likelihood weights or a Gaussian density, the value is not a probability and may exceed 1.
  const isEvent = (finding) => typeof finding === "string" || Array.isArray(finding);
  const isProbability = [...(posterior?.findings.values() ?? [])].every(isEvent);
  let label = isProbability ? "P(evidence)" : "Likelihood of the evidence";
  if (posterior?.interventions.size) label += " under the interventions";
  if (!network.directed) label = "Z(evidence)";
  let value = posterior?.likelihood ?? "past the limits";
  if (error) value = error.conflictSet?.length ? "0" : "unknown";
  const output = createElement("output", { id: "likelihood" }, busy ? "…" : value);
  return createElement("p.statistic", {}, label, output);
}

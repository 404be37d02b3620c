// Element factories that several panels share.

import { createElement } from "./dom.js";
import { describeError, formatShift, getDirection } from "./format.js";

export const createHeading = (text, ...controls) =>
  createElement("div.heading", {}, createElement("h2", {}, text), ...controls);

export const createNote = (text) => createElement("p.muted", {}, text);

export const createMutedText = (text) => createElement("span.muted", {}, text);

export const createButton = (text, onclick, properties = {}) =>
  createElement("button", { type: "button", onclick, ...properties }, text);

export const createErrorMessage = (error) => createElement("p.error", {}, describeError(error));

export const createStatistic = (label, value) =>
  createElement("p.statistic", {}, label, createElement("output", {}, value));

/** A button that selects the variable `name` in the graph view. */
export function createLink(name, graphView) {
  const getNode = () => graphView.store.network.byName.get(name);
  const onclick = () => getNode() && graphView.selectNode(getNode());
  return createElement("button.link", { title: getNode()?.label || name, onclick }, name);
}

/** A link to the variable `name`, followed by `detail` and by its label if it has one. */
export function createSubject(name, graphView, detail) {
  const { label, showsName } = graphView.store.network.byName.get(name);
  const subject = createElement("span.subject", {}, createLink(name, graphView), detail);
  if (showsName) subject.dataset.label = label;
  return subject;
}

export function createLinkList(label, names, graphView, maxLinks = Infinity) {
  const links = names.slice(0, maxLinks).map((name) => createLink(name, graphView));
  const omitted = names.length > maxLinks && `and ${names.length - maxLinks} more`;
  return createElement("p.link-list", {}, createMutedText(label), links, omitted);
}

/** A list item with a remove button. */
export function createChip(content, removeLabel, onRemove) {
  const properties = { ariaLabel: removeLabel, title: removeLabel, onclick: onRemove };
  return createElement("li.chip", {}, content, createElement("button.remove", properties, "×"));
}

/** A bar of length `fraction`, with a tick mark at `baseline` if that is defined. */
export function createMeter(fraction, baseline) {
  const bar = createElement("i.bar");
  const tick = createElement("i.baseline", { hidden: baseline === undefined });
  bar.style.width = `${100 * fraction}%`;
  tick.style.left = `${100 * baseline}%`;
  return createElement("span.meter", {}, bar, tick);
}

/** A list item that shows a probability's change from `before` to `after`. */
export function createChangeEntry(subject, before, after, caption) {
  const text = formatShift(before, after);
  const change = createElement(
    `span.${text ? getDirection(after - before) : "muted"}`,
    {},
    text || "about 0",
  );
  const details = [change, createMeter(after, before), createMutedText(caption)];
  return createElement("li.entry", {}, subject, details);
}

/**
 * A text field that calls `onCommit(text)` on Enter or when it loses the focus, if the text differs
 * from its `defaultValue`. Escape restores that value.
 */
export function createTextField(selector, properties, onCommit) {
  const field = createElement(selector, { spellcheck: false, autocomplete: "off", ...properties });
  field.commitText = () => {
    if (field.isBeingReplaced || field.value === field.defaultValue) return;
    field.defaultValue = field.value;
    onCommit(field.value.trim());
  };
  // Switching to another window also blurs the field, but leaves it the active element.
  field.onblur = () => field.getRootNode().activeElement !== field && field.commitText();
  field.onkeydown = ({ key, isComposing }) => {
    if (isComposing) return;
    if (key === "Enter" && field.tagName === "INPUT") field.commitText();
    if (key === "Escape") field.value = field.defaultValue;
  };
  return field;
}

/** Set the committed text of `field`, without overwriting what the user is typing. */
export function setFieldText(field, text) {
  if (field.defaultValue === text) return;
  const isTyping = field.value !== field.defaultValue;
  field.defaultValue = text;
  if (!isTyping) field.value = text;
}

/** The input for a number or a range. The library parses the text; an empty field retracts it. */
export function createNumberField(node, store) {
  const properties = {
    placeholder: "Enter a number",
    title: node.continuous ? "A number or, as a finding on a leaf, a range such as 1..2 or >3" : "",
    ariaLabel: `Value of ${node.name}`,
    defaultValue: getNumberText(node, store),
  };
  return createTextField("input.number", properties, (text) =>
    store.setFinding(node.name, text || undefined, { isIntervention: store.isIntervening }),
  );
}

/** The entry on `node`, unless it is one that the states show. */
export function getNumberText(node, store) {
  const entry = store.getEntry(node.name) ?? "";
  return typeof entry === "object" || node.states.includes(entry) ? "" : String(entry);
}

/** What a panel's answer assumes besides the findings, if anything. */
export function createAssumptionNote({ network, interventions }) {
  const sentences = [
    interventions.size && "Everything here is under the interventions.",
    network.is_diagram &&
      "The decisions keep the policies that are optimal for the current findings.",
  ].filter(Boolean);
  return sentences.length ? createNote(sentences.join(" ")) : null;
}

export const createWidthButton = ({ getElement }) =>
  createButton("Widen or narrow", () => getElement("frame").classList.toggle("wide-panel"));

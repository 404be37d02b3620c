// The DOM element of one variable, with a bar for each state.

import { createChangeDetector, createElement, setIfChanged } from "./dom.js";
import { renderDensity } from "./densities.js";
import {
  formatDifference,
  formatMoments,
  formatPercentages,
  formatShift,
  formatUtility,
  getDirection,
} from "./format.js";
import { getValues } from "./network.js";
import { getBadgeText, getRoles } from "./roles.js";
import { createNumberField, getNumberText, setFieldText } from "./widgets.js";

const DECISION_HELP =
  "How often the optimal strategy takes each option, and the expected utility if it is always taken";
const SMALL_CHANGE = 0.01;
const [MAX_CHARACTER_WIDTH, VALUE_COLUMNS_WIDTH] = [14, 70]; // pixels

const formatBarWidth = (probability = 0) => `${Math.round(1000 * probability) / 10}%`;

const setClasses = (element, names) =>
  setIfChanged(element, "className", names.filter(Boolean).join(" "));

export class NodeView {
  constructor(node, store, onActivate) {
    Object.assign(this, { node, store });
    this.badge = createElement("span.badge");
    const title = createElement(
      "button.title",
      { title: `${node.name}\n${node.label}`.trim(), tabIndex: -1 },
      node.lines.map((line) => createElement("span.line", {}, line)),
      node.showsName && createElement("span.identifier.truncated", {}, node.name),
      this.badge,
    );
    if (node.colour) title.style.setProperty("--colour", node.colour);
    const Body = { discrete: DiscreteBody, continuous: GaussianBody, utility: MomentsLine };
    this.body = new Body[node.domain](node, store);
    this.field = (node.continuous || node.has_number_field) && createNumberField(node, store);
    if (this.field)
      this.field.onfocus = () =>
        store.selected === node.name || store.setView({ selected: node.name });
    const headings = ["% chosen", "utility if fixed"].map((text) =>
      createElement("span", {}, text),
    );
    const caption =
      node.isDecision && createElement("div.column-headings", { title: DECISION_HELP }, headings);
    const handle = createElement("span.arc-handle", { title: "Drag to a card to add an arc" });
    const properties = { role: "group", ariaLabel: node.name };
    this.element = createElement(
      "div.node",
      properties,
      title,
      caption,
      this.body.element,
      this.field,
      handle,
    );
    this.element.onclick = (event) => {
      const state = this.body.findState?.(event.target);
      if (state !== undefined && store.tab !== "independence") {
        event.target.closest(".state").focus({ preventScroll: true }); // Safari does not
        store.toggleState(node.name, state, { multiple: event.shiftKey });
      } else if (!event.target.matches("input")) {
        title.focus({ preventScroll: true });
        onActivate(node);
      }
    };
    this.updateBox();
  }

  updateBox() {
    const { x, y, width, height } = this.node;
    this.element.style.cssText = `left: ${x}px; top: ${y}px; width: ${width}px; height: ${height}px`;
  }

  render() {
    const roles = getRoles(this.node, this.store);
    setClasses(this.element, ["node", ...Object.keys(roles).filter((role) => roles[role])]);
    setIfChanged(this.badge, "textContent", getBadgeText(this.node, roles, this.store));
    this.body.render(roles);
    if (!this.field) return;
    // Tab goes from field to field, but from another selected discrete node to its states.
    const selected = this.store.network.byName.get(this.store.selected);
    setIfChanged(this.field, "tabIndex", selected?.states.length && !roles.selected ? -1 : 0);
    setFieldText(this.field, getNumberText(this.node, this.store));
  }
}

class DiscreteBody {
  #haveInputsChanged = createChangeDetector();
  #hasMarkedStateChanged = createChangeDetector();

  constructor(node, store) {
    Object.assign(this, { node, store });
    this.rows = node.states.map((state, index) => {
      const text = node.titles[index];
      const row = { change: createElement("span.change"), belief: createElement("span.percent") };
      row.utility = node.isDecision && createElement("span.option-utility");
      const mayOverflow =
        node.isDecision || text.length * MAX_CHARACTER_WIDTH > node.width - VALUE_COLUMNS_WIDTH;
      const name = createElement(mayOverflow ? "span.name.truncated" : "span.name", {}, text);
      row.button = createElement(
        "button.state",
        { title: text === state ? state : `${text} (${state})` },
        name,
        row.belief,
        row.change,
        row.utility,
      );
      return row;
    });
    this.isScrollable = node.states.length > store.network.metrics.max_rows;
    const buttons = this.rows.map((row) => row.button);
    this.element = createElement(
      this.isScrollable ? "div.rows.scrollable" : "div.rows",
      {},
      buttons,
    );
  }

  findState(eventTarget) {
    return this.node.states[this.rows.findIndex((row) => row.button.contains(eventTarget))];
  }

  render(roles) {
    const { node, store } = this;
    const { posterior, baseline, highlights } = store;
    const entry = store.getEntry(node.name);
    const inputs = [posterior, baseline, entry, highlights.mpe, roles.selected];
    if (!this.#haveInputsChanged(...inputs)) return;
    const [beliefs, baselines] = [getValues(node, posterior), getValues(node, baseline)];
    const percentages = beliefs && formatPercentages(beliefs);
    // An intervention may be a number, which the library has matched to a state.
    const finding = roles.intervened
      ? node.states[beliefs.findIndex((belief) => belief > 0)]
      : posterior?.findings.get(node.name);
    const [observed, entered] = [[finding].flat(), [entry].flat()];
    const utilities = posterior?.optionUtilities.get(node.name);
    const mpeState = highlights.mpe?.get(node.name);
    const showsChange = beliefs && baselines && typeof finding !== "string";
    const changes = node.states.map((_, index) =>
      showsChange ? beliefs[index] - baselines[index] : 0,
    );
    const shifts = changes.map((change, index) =>
      change ? formatShift(baselines[index], beliefs[index]) : "",
    );
    const hasChanged = shifts.some(Boolean);
    this.element.classList.toggle("changed", hasChanged);
    this.rows.forEach((row, index) => {
      const [state, change] = [node.states[index], changes[index]];
      const isPending = entered.includes(state) && !observed.includes(state);
      setClasses(row.button, ["state", isPending && "pending", state === mpeState && "mpe"]);
      setIfChanged(row.button, "ariaPressed", String(observed.includes(state)));
      setIfChanged(row.button, "tabIndex", roles.selected ? 0 : -1);
      const baselineWidth = formatBarWidth(hasChanged ? baselines[index] : 0);
      const barSizes = `${baselineWidth} 2px, ${formatBarWidth(beliefs?.[index])} 100%`;
      setIfChanged(row.button.style, "backgroundSize", barSizes);
      setIfChanged(row.belief, "textContent", percentages?.[index] ?? "");
      setIfChanged(row.change, "textContent", shifts[index]);
      if (row.utility) {
        const isOptimal = finding === undefined && beliefs && percentages[index] === "100";
        setIfChanged(row.utility, "textContent", formatUtility(utilities?.[index]));
        setClasses(row.utility, ["option-utility", isOptimal && "optimal"]);
      }
      const isSmall = Math.abs(change) < SMALL_CHANGE;
      setClasses(row.change, ["change", getDirection(change), isSmall && "small"]);
    });
    const marked = typeof entered[0] === "string" ? entered[0] : mpeState;
    if (this.isScrollable && this.#hasMarkedStateChanged(marked)) this.#revealState(marked);
  }

  #revealState(state) {
    const index = this.node.states.indexOf(state);
    const { row, max_rows: maxRows } = this.store.network.metrics;
    const firstVisible = this.element.scrollTop / row;
    if (index >= 0 && (index < firstVisible || index + 1 > firstVisible + maxRows))
      this.element.scrollTop = (index - maxRows / 2) * row;
  }
}

/** A mean or an expected utility, with its difference from the baseline. */
class MomentsLine {
  constructor(node, store) {
    Object.assign(this, { node, store });
    [this.summary, this.change] = [createElement("b"), createElement("small")];
    this.element = createElement("div.moments", {}, this.summary, this.change);
  }

  render() {
    const { node, store } = this;
    const [mean, sd] = getValues(node, store.posterior) ?? [];
    const [baselineMean] = getValues(node, store.baseline) ?? [];
    const text =
      node.isUtility || mean === undefined ? formatUtility(mean) : formatMoments(mean, sd);
    setIfChanged(this.summary, "textContent", text);
    setIfChanged(this.change, "textContent", formatDifference(baselineMean, mean, sd));
    setClasses(this.change, [getDirection(mean - baselineMean)]);
  }
}

class GaussianBody {
  #haveBeliefsChanged = createChangeDetector();

  constructor(node, store) {
    Object.assign(this, { node, store, moments: new MomentsLine(node, store) });
    this.plot = createElement("div.density");
    this.element = createElement("div.rows.gaussian", {}, this.plot, this.moments.element);
  }

  async render() {
    const { node, store } = this;
    const { posterior, baseline } = store;
    this.moments.render();
    if (!posterior || store.status !== "ready" || !this.#haveBeliefsChanged(posterior, baseline))
      return;
    this.plot.ariaBusy = "true";
    const curves = await store.densityLoader.loadCurves(node.name);
    if (posterior !== store.posterior || baseline !== store.baseline) return;
    this.plot.replaceChildren(...renderDensity(curves));
    this.plot.ariaBusy = "false";
  }
}

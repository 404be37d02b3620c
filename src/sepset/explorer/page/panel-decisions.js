// The Decisions panel: the optimal policies, with each option's expected utility in each situation.

import { createElement } from "./dom.js";
import { openStepsDialog } from "./steps.js";
import { createTable } from "./tables.js";
import {
  createButton,
  createHeading,
  createNote,
  createSubject,
  createWidthButton,
} from "./widgets.js";

export const decisionsPanel = {
  title: "Decisions",
  isAvailable: ({ network }) => network.is_diagram,
  getDependencies: ({ posterior, error }) => [posterior, error],

  async render(store, graphView, signal) {
    const query = { findings: store.findings };
    const { policies, omitted, memory } = await store.query("policies", query, signal);
    const steps = createButton("Worked steps", () => openStepsDialog(store, query));
    const explanation = policies.length
      ? `Each option's expected total utility, with the best marked ★. ${memory}`
      : "No decision is open. Retract one to compare its options.";
    const content = [
      createHeading(
        "Optimal policies",
        createElement("div.controls", {}, createWidthButton(store), steps),
      ),
      createNote(explanation),
      policies.flatMap((policy) => [
        createElement("h3", {}, createSubject(policy.decision, graphView)),
        ...renderPolicy(policy),
      ]),
      omitted && createNote(`Select any of the other ${omitted} decisions to see its policy.`),
    ];
    return { content };
  },
};

export function renderPolicy({ conditions, columns, rows, note }) {
  const cells = rows.map(({ situation, utilities, choice }) => [
    ...situation,
    ...utilities.map((text, index) =>
      index === choice ? createElement("b.optimal", {}, text) : text,
    ),
  ]);
  const table = createTable(conditions, columns, cells);
  return [createElement("div.parameter-table", { tabIndex: 0 }, table), note && createNote(note)];
}

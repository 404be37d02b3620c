// The Likeliest panel: the most probable explanation (MPE).

import { createElement } from "./dom.js";
import { formatCount } from "./format.js";
import { getStateTitle, getValues } from "./network.js";
import {
  createAssumptionNote,
  createHeading,
  createNote,
  createStatistic,
  createSubject,
} from "./widgets.js";

const MAX_ROWS = 100;

export const mpePanel = {
  title: "Likeliest",
  getDependencies: ({ posterior, baseline, error }) => [posterior, baseline, error],

  async render(store, graphView, signal) {
    const { network, baseline, findings } = store;
    const baselineName = store.pinned ? "pinned case" : "prior";
    const result = await store.query("mpe", { findings }, signal);
    const mpe = new Map(Object.entries(result.states));
    if (!mpe.size)
      return { content: [createNote("There is no unobserved discrete variable to explain.")] };
    const isBaselineMode = (node) => {
      const probabilities = getValues(node, baseline) ?? [];
      const mpeProbability = probabilities[node.states.indexOf(mpe.get(node.name))];
      return probabilities.every((probability) => probability <= mpeProbability);
    };
    const nodes = network.nodes.filter((node) => mpe.has(node.name));
    const changedNodes = nodes.filter((node) => !isBaselineMode(node));

    function renderGroup(title, members) {
      const rows = members.slice(0, MAX_ROWS).map((node) => {
        const state = createElement("b", {}, getStateTitle(node, mpe.get(node.name)));
        return createElement("li.entry", {}, createSubject(node.name, graphView), state);
      });
      const omitted = members.length - rows.length;
      const note =
        omitted && createNote(`The picture marks ${formatCount(omitted, "more variable")}.`);
      return members.length ? [createHeading(title), createElement("ol", {}, rows), note] : [];
    }

    const content = [
      createHeading("Most probable explanation"),
      createNote(
        "The likeliest states of all unobserved variables together, marked ◆ in the picture.",
      ),
      network.nodes.some((node) => node.continuous) &&
        createNote("Unobserved Gaussians are integrated out."),
      createAssumptionNote(store),
      createStatistic("Probability, given the findings", result.probability),
      renderGroup(`Not the state that the ${baselineName} favours`, changedNodes),
      renderGroup(
        baseline ? `As the ${baselineName} favours` : "States",
        nodes.filter(isBaselineMode),
      ),
    ];
    return { content, highlights: { mpe } };
  },
};

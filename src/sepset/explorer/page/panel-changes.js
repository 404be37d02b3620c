// The Changes panel: the posteriors that differ most from the prior, or from the pinned case.

import { createElement } from "./dom.js";
import {
  formatCount,
  formatDifference,
  formatMoments,
  formatNumber,
  formatPercentages,
  getDirection,
} from "./format.js";
import { getValues, measureChange } from "./network.js";
import {
  createChangeEntry,
  createErrorMessage,
  createHeading,
  createMutedText,
  createNote,
  createSubject,
} from "./widgets.js";

const MAX_ROWS = 25;

export const changesPanel = {
  title: "Changes",
  getDependencies: ({ posterior, baseline, error }) => [posterior, baseline, error],

  async render({ network, posterior, baseline, pinned, error }, graphView) {
    if (error) return { content: [createErrorMessage(error)] };
    if (!baseline) {
      const text = pinned
        ? "The pinned findings have no answer. Restore them to see why."
        : "There is no prior to compare with.";
      return { content: [createNote(text)] };
    }
    if (!posterior.findings.size && !posterior.interventions.size && !pinned) {
      const hint = createNote("Observe something, and the beliefs that move most are listed here.");
      const { description } = network;
      return { content: [description && createElement("p.description", {}, description), hint] };
    }
    const changed = network.nodes
      .filter((node) => !["string", "number"].includes(typeof posterior.findings.get(node.name)))
      .filter((node) => !posterior.interventions.has(node.name))
      .map((node) => ({ node, ...measureChange(node, posterior, baseline) }))
      .filter(({ score }) => score > 0)
      .sort((a, b) => b.score - a.score);

    const rows = changed.slice(0, MAX_ROWS).map(({ node, stateIndex }) => {
      const [before, after] = [getValues(node, baseline), getValues(node, posterior)];
      if (!node.states.length)
        return renderMoments(createSubject(node.name, graphView), before, after);
      const subject = createSubject(node.name, graphView, createMutedText(node.titles[stateIndex]));
      const caption = `${formatRange(before, after, stateIndex).join(" → ")}%`;
      return createChangeEntry(subject, before[stateIndex], after[stateIndex], caption);
    });
    const count = createMutedText(`${formatCount(changed.length, "variable")} moved`);
    const omitted = changed.length - rows.length;
    const note = omitted && createNote(`${formatCount(omitted, "other")} moved less.`);
    return {
      content: [
        createHeading(pinned ? "From the pinned case" : "Moved most", count),
        createElement("ol", {}, rows),
        note,
      ],
    };
  },
};

/** Two percentages. One that is too small for the usual format gets two significant digits. */
function formatRange(before, after, stateIndex) {
  return [before, after].map((values) => {
    const text = formatPercentages(values)[stateIndex];
    if (!text.startsWith("<") || values[stateIndex] < 1e-300) return text;
    return formatNumber(100 * values[stateIndex], 2);
  });
}

function renderMoments(subject, before, after) {
  const text = formatDifference(before[0], ...after);
  const style = text ? getDirection(after[0] - before[0]) : "muted";
  const change = createElement(`span.${style}`, {}, text || "about 0");
  const range = [before, after].map((moments) => formatMoments(...moments)).join(" → ");
  const caption = createElement("span.muted.moments-range", {}, range);
  return createElement("li.entry", {}, subject, change, caption);
}

// Renders the open panel whenever its dependencies change.
//
// A panel has a `title`, `getDependencies(store)`, optional `getInitialView(store)` and
// `isAvailable(store)`, and
// `render(store, graphView, signal)`, which returns its `content`, and optionally `highlights` and
// an `onShown` callback.

import {
  createChangeDetector,
  createElement,
  createProgressIndicator,
  replaceContent,
  setIfChanged,
  waitForPaint,
} from "./dom.js";
import { changesPanel } from "./panel-changes.js";
import { decisionsPanel } from "./panel-decisions.js";
import { diagnosePanel } from "./panel-diagnose.js";
import { editPanel } from "./panel-edit.js";
import { independencePanel } from "./panel-independence.js";
import { mpePanel } from "./panel-mpe.js";
import { nodePanel } from "./panel-node.js";
import { createSignalFactory } from "./requests.js";
import { createErrorMessage } from "./widgets.js";

// The keys appear in bookmarked URLs.
const PANELS = new Map([
  ["decisions", decisionsPanel],
  ["changes", changesPanel],
  ["node", nodePanel],
  ["diagnose", diagnosePanel],
  ["likeliest", mpePanel],
  ["independence", independencePanel],
]);

export function mountTabs(store, graphView) {
  const [haveInputsChanged, hasTabChanged] = [createChangeDetector(), createChangeDetector()];
  const renewSignal = createSignalFactory();
  const element = store.getElement("panel");
  const showProgress = createProgressIndicator(store.getElement("panel-progress"), element);
  const buttons = new Map();
  for (const [tab, panel] of PANELS) {
    const onclick = () => store.setView({ tab, ...panel.getInitialView?.(store) });
    buttons.set(tab, createElement("button", { role: "tab", onclick }, panel.title));
  }
  store.getElement("tabs").append(...buttons.values());

  async function renderPanel(panel) {
    const signal = renewSignal();
    element.ariaBusy = "true";
    showProgress(true);
    showHighlights({});
    if (panel !== editPanel) await waitForPaint(); // the beliefs are painted first
    if (signal.aborted) return;
    const {
      content,
      highlights = {},
      onShown,
    } = await panel
      .render(store, graphView, signal)
      .catch((error) => ({ content: [createErrorMessage(error)] }));
    if (signal.aborted) return;
    replaceContent(element, content, () => {
      element.ariaBusy = "false";
      showProgress(false);
      onShown?.();
    });
    showHighlights(highlights);
  }

  function showHighlights(highlights) {
    if (Object.keys({ ...store.highlights, ...highlights }).length) store.setView({ highlights });
  }

  store.subscribe(({ tab }) => {
    const panel = tab === "node" && store.isEditing ? editPanel : PANELS.get(tab);
    const isAvailable = (candidate) => candidate && (candidate.isAvailable?.(store) ?? true);
    if (!isAvailable(panel)) return store.setView({ tab: null });
    buttons.forEach((button, name) =>
      setIfChanged(button, "hidden", !isAvailable(PANELS.get(name))),
    );
    if (hasTabChanged(panel)) {
      buttons.forEach((button, name) => setIfChanged(button, "ariaSelected", String(name === tab)));
      replaceContent(element, []);
      store.getElement("frame").classList.remove("wide-panel");
    }
    if (store.status !== "ready" && panel !== editPanel) return; // the beliefs are pending
    if (haveInputsChanged(panel, ...panel.getDependencies(store))) renderPanel(panel);
  });
}

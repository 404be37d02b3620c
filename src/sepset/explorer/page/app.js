// Builds the explorer inside a root element, which may be in a shadow tree.

import {
  createChangeDetector,
  createProgressIndicator,
  deferUpdatesDuringClicks,
  setIfChanged,
} from "./dom.js";
import { mountEditing } from "./editing.js";
import { mountFileActions } from "./files.js";
import { mountFindings } from "./findings.js";
import { describeError, formatCount, formatPercentages } from "./format.js";
import { GraphView } from "./graph-view.js";
import { mountGrid } from "./grid.js";
import { bindKeys, ZOOM_STEP } from "./keyboard.js";
import { MARKUP } from "./markup.js";
import { getValues } from "./network.js";
import { mountNotice } from "./notice.js";
import { toggleRole } from "./panel-independence.js";
import { sendRequest } from "./requests.js";
import { bindSplitters } from "./splitters.js";
import { Store } from "./store.js";
import { mountTabs } from "./tabs.js";
import { bindTheme } from "./theme.js";
import { mountTimeline } from "./timeline.js";
import { createVariableSearch } from "./variable-search.js";

/**
 * Resolves to the store. `root` needs a height, and the style sheets in scope. `host` has:
 * - `transport`: see transport.js;
 * - `addressBar`, optional: keeps the findings and the view, see url-state.js;
 * - `storage`, optional: a Storage for the theme and for refused table cells;
 * - `stepsFrameUrl`, optional: a blank document in which inline styles are allowed.
 */
export async function mountExplorer(root, host) {
  root.classList.add("sepset-root");
  root.innerHTML = MARKUP;
  if (host.stepsFrameUrl) root.querySelector("iframe").src = host.stepsFrameUrl;
  const store = new Store(root, host, await fetchFirstState(root, host.transport));
  const graphView = new GraphView(store, ({ name }) => {
    if (store.tab === "independence") toggleRole(store, name);
    else store.setView({ selected: name, tab: "node" });
  });
  deferUpdatesDuringClicks(root);
  mountControls(store, graphView);
  bindTheme(store, () => graphView.reloadPalette());
  bindSplitters(store);
  bindKeys(store, graphView, mountEditing(store, graphView));
  mountFileActions(store);
  mountNotice(store, graphView);
  mountFindings(store, graphView);
  mountTabs(store, graphView);
  mountGrid(store);
  mountTimeline(store, graphView);
  store.start();
  return store;
}

/** On failure, shows the reason and tries again whenever the transport reconnects. */
async function fetchFirstState(root, transport) {
  const banner = root.querySelector("#error-banner");
  let retry;
  transport.onReconnect(() => retry?.());
  for (;;) {
    try {
      const state = await sendRequest(transport, "network");
      banner.hidden = true;
      return state;
    } catch (error) {
      Object.assign(banner, { hidden: false, textContent: describeError(error) });
      root.dataset.status = "error";
      await new Promise((resolve) => (retry = resolve));
    }
  }
}

function mountControls(store, graphView) {
  const { getElement } = store;
  const selectNode = (node) => {
    graphView.selectNode(node);
    getElement("stage").focus();
  };
  const search = createVariableSearch(() => store.network.nodes, "Find a variable", selectNode);
  getElement("search").append(search);
  getElement("zoom-in").onclick = () => graphView.camera.zoomBy(ZOOM_STEP);
  getElement("zoom-out").onclick = () => graphView.camera.zoomBy(1 / ZOOM_STEP);
  getElement("fit").onclick = () => graphView.camera.zoomToFit();
  getElement("show-help").onclick = () => getElement("help").showModal();

  getElement("observe").onclick = () => store.setView({ isIntervening: false });
  getElement("intervene").onclick = () => store.setView({ isIntervening: true });
  const hasModeChanged = createChangeDetector();
  store.subscribe(({ network, isIntervening, pinned }) => {
    if (!hasModeChanged(network, isIntervening, pinned)) return;
    getElement("observe").ariaPressed = String(!isIntervening);
    getElement("intervene").ariaPressed = String(isIntervening);
    getElement("click-mode").hidden = !network.directed;
    getElement("frame").classList.toggle("diagram", network.is_diagram);
    getElement("frame").classList.toggle("intervening", isIntervening);
    for (const label of store.root.querySelectorAll(".baseline-name"))
      label.textContent = pinned ? "pinned case" : "prior";
  });

  const showProgress = createProgressIndicator(getElement("progress"), getElement("panel"));
  const hasSummaryChanged = createChangeDetector();
  store.subscribe(({ network, revision }) => {
    showProgress(store.status !== "ready");
    setIfChanged(getElement("live-region"), "textContent", describeSelection(store));
    if (!hasSummaryChanged(network, revision.unsaved)) return;
    store.root.querySelector("h1").textContent = network.name;
    const edges = formatCount(network.arcs.length, network.directed ? "arc" : "link");
    const suffix = revision.unsaved ? " · not downloaded" : "";
    const summary = `${formatCount(network.nodes.length, "variable")}, ${edges}${suffix}`;
    getElement("summary").textContent = summary;
  });
}

/** The selected variable's posterior, for screen readers. */
function describeSelection({ network, selected, posterior }) {
  const node = network.byName.get(selected);
  if (!node || !posterior) return "";
  const percentages = formatPercentages(getValues(node, posterior));
  const states = node.titles.map((state, index) => `${state} ${percentages[index]}%`);
  return [node.name, ...states].join(", ");
}

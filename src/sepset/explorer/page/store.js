// The page's state, and the methods that update it. Values are replaced, never mutated.

import { waitForPaint } from "./dom.js";
import { DensityLoader } from "./densities.js";
import { indexNetwork } from "./network.js";
import { haveSameVariables, translateView } from "./renaming.js";
import { createSignalFactory, sendRequest, STALE_REVISION } from "./requests.js";
import { decodeFragment, encodeFragment } from "./url-state.js";

const QUICK_RESPONSE_MILLISECONDS = 40;
const CHANGED_ELSEWHERE = "the network was changed in another tab, and this tab now shows it";

export class Store {
  network;
  revision; // { id, can_undo, can_redo, unsaved } of the network that Python holds
  findings = new Map(); // as entered; they may be impossible, or their response pending
  posterior = null; // the last successful response, with the findings that it is for
  interventions = new Map(); // a state or a number; such a variable has no finding
  isIntervening = false; // whether a click or a typed number is an intervention
  pinned = null; // { findings, interventions } to compare with
  baseline = null; // the response for `pinned`, or else the prior
  densityLoader = new DensityLoader(this);
  error = null; // the error for `findings`, if their request failed
  status = "busy"; // "refreshing" if only the baseline is outdated, else "ready"
  highlights = {}; // what the open panel marks in the graph view
  notice = null; // { text, isError, node }: the outcome of the last edit
  hasDraft = false; // whether the grid has cells that were typed but not accepted

  mode = null; // or "edit"
  tab = null;
  selected = null;
  selectedArc = null;
  target = null;
  targetState = null; // { node, state }, if the user chose the state to follow
  leavesOnly = false; // whether the next tests are restricted to variables without children
  from = null;
  to = null;
  given = [];
  activeRole = "from"; // which of `from`, `to` and `given` a click sets

  #listeners = [];
  #elements = new Map();
  #renewSignal = createSignalFactory();
  #renewBaselineSignal = createSignalFactory();
  #baselineRequest = null;
  #editQueue = Promise.resolve();
  #pendingEditCount = 0;
  #externalChangeCount = 0;
  #initialFindings;

  constructor(root, host, { network, revision, findings }) {
    Object.assign(this, { root, host, revision, network: indexNetwork(network) });
    this.#initialFindings = new Map(Object.entries(findings));
  }

  get busy() {
    return this.status === "busy";
  }

  get isEditing() {
    return this.mode === "edit";
  }

  get hasUnsavedWork() {
    return this.revision.unsaved || this.hasDraft || this.#pendingEditCount > 0;
  }

  /** The element of markup.js with this id. */
  getElement = (id) => {
    if (!this.#elements.has(id)) this.#elements.set(id, this.root.querySelector(`#${id}`));
    return this.#elements.get(id);
  };

  start() {
    const { addressBar, transport } = this.host;
    const restoreFromUrl = () => this.#restoreState(decodeFragment(addressBar.read()));
    if (!this.network.nodes.length) Object.assign(this, { mode: "edit", tab: "node" });
    addressBar?.onNavigate(restoreFromUrl);
    transport.onReconnect(() => this.synchronise());
    if (addressBar?.read()) restoreFromUrl();
    else this.#restoreState({ findings: this.#initialFindings });
  }

  subscribe(listener) {
    this.#listeners.push(listener);
  }

  /** Apply `changes` and notify the listeners. */
  setView(changes, { isNewEntry = false } = {}) {
    Object.assign(this, changes);
    this.tab ??= this.network.is_diagram ? "decisions" : "changes";
    if (this.selected) this.selectedArc = null;
    this.host.addressBar?.write(encodeFragment(this), { isNewEntry });
    for (const listener of this.#listeners) listener(this);
  }

  /** The finding or the intervention on `name`. */
  getEntry(name) {
    return this.findings.get(name) ?? this.interventions.get(name);
  }

  /** Set the finding or the intervention on `name`. An undefined `value` retracts either. */
  setFinding(name, value, { isIntervention = false } = {}) {
    const [findings, interventions] = [new Map(this.findings), new Map(this.interventions)];
    const [target, other] = isIntervention ? [interventions, findings] : [findings, interventions];
    other.delete(name);
    if (value === undefined) target.delete(name);
    else target.set(name, value);
    this.replaceFindings({ findings, interventions });
  }

  /** Enter or retract `state`. With `multiple`, toggle it in the set of allowed states. */
  toggleState(name, state, { multiple = false } = {}) {
    this.selected = name; // so that Delete and the digit keys act on this variable
    const isIntervention = this.isIntervening;
    const finding = (isIntervention ? this.interventions : this.findings).get(name);
    if (!multiple || isIntervention)
      return this.setFinding(name, finding === state ? undefined : state, { isIntervention });
    const allowed = new Set([finding].flat().filter((value) => typeof value === "string"));
    if (!allowed.delete(state)) allowed.add(state);
    this.setFinding(name, allowed.size > 1 ? [...allowed] : [...allowed][0]);
  }

  replaceFindings({ findings = new Map(), interventions = new Map() } = {}) {
    this.#updatePosterior({ findings, interventions }, { isNewEntry: true });
  }

  /** Compare with `pinned` or, if that is null, with the prior. */
  setPinned(pinned) {
    this.#baselineRequest = null;
    this.#updatePosterior({ pinned, baseline: null }, { isNewEntry: true });
  }

  /** Ask about the revision that this page shows, by default under its interventions. */
  async query(endpoint, fields, signal) {
    try {
      return await this.#send(endpoint, { interventions: this.interventions, ...fields }, signal);
    } catch (error) {
      if (error.status === STALE_REVISION) await this.synchronise();
      throw error;
    }
  }

  /**
   * Apply an edit after those already queued, and resolve to its response. `fields.node` is a node
   * of any earlier revision. Rejects with the reason if the library refuses the edit.
   */
  edit(action, { node, ...fields } = {}) {
    const externalChangeCount = this.#externalChangeCount;
    this.#pendingEditCount++;
    return this.#enqueue(async () => {
      try {
        if (externalChangeCount !== this.#externalChangeCount) throw new Error(CHANGED_ELSEWHERE);
        while (node?.successor) node = node.successor;
        const response = await this.#send("edit", { action, name: node?.name, ...fields });
        const notice = response.notes.length ? { text: response.notes.join("; ") } : null;
        this.#adoptState(response, { notice }, { followsRenaming: true });
        return response;
      } catch (error) {
        if (error.status !== STALE_REVISION) throw error;
        await this.#fetchState();
        throw new Error(`${CHANGED_ELSEWHERE}; check it, and repeat the edit`);
      } finally {
        this.#pendingEditCount--;
      }
    });
  }

  /** Load the network if another tab or a restart has changed it, and retry a failed query. */
  synchronise() {
    return this.#enqueue(() => this.#fetchState()).catch(() => {}); // the next query reports it
  }

  #send(endpoint, fields, signal) {
    const request = { ...fields, revision: this.revision.id };
    return sendRequest(this.host.transport, endpoint, request, signal);
  }

  #enqueue(task) {
    const result = this.#editQueue.then(task);
    this.#editQueue = result.catch(() => {});
    return result;
  }

  async #fetchState() {
    const state = await this.#send("network", {});
    if (state.revision.id !== this.revision.id) {
      this.#externalChangeCount++;
      const notice = { text: "The network was changed in another tab, or the explorer restarted" };
      return this.#adoptState(state, { notice }, { followsRenaming: false });
    }
    this.setView({ revision: state.revision });
    if (!this.error || this.error.status === 422) return;
    this.#baselineRequest = null;
    this.#updatePosterior({});
  }

  #adoptState({ network, revision }, changes, { followsRenaming }) {
    if (revision.id === this.revision.id) return this.setView({ revision, ...changes });
    if (network) {
      indexNetwork(network);
      const { dropped, ...view } = translateView(this, network, { followsRenaming });
      Object.assign(changes, view, { network, highlights: {}, selectedArc: null });
      if (dropped.length)
        changes.notice ??= { text: `Retracted, as it no longer applies: ${dropped.join(", ")}` };
      if (!haveSameVariables(this.network, network))
        Object.assign(changes, { posterior: null, baseline: null, error: null });
    }
    this.#renewBaselineSignal();
    this.#baselineRequest = null;
    this.#updatePosterior({ revision, ...changes });
  }

  #restoreState({ findings, interventions = new Map(), pinned = null, given = [], ...view }) {
    if (pinned || this.pinned) this.#baselineRequest = null;
    const isKnown = (name) => this.network.byName.has(name);
    for (const key of ["selected", "target", "from", "to"])
      if (!isKnown(view[key])) view[key] = null;
    if (view.to === view.from) view.to = null;
    const canBeGiven = (name) => isKnown(name) && name !== view.from && name !== view.to;
    Object.assign(view, { findings, interventions, pinned, given: given.filter(canBeGiven) });
    this.#updatePosterior(view);
  }

  async #updatePosterior(changes, historyOptions) {
    const signal = this.#renewSignal();
    Object.assign(this, changes);
    const { findings, interventions, pinned } = this;
    const isBaseline = !findings.size && !interventions.size && !pinned;
    // The request is sent before anything is rendered, so that the two overlap.
    const request = isBaseline ? this.#getBaseline() : this.#fetchBeliefs(this, signal);
    const settled = request.then(
      (posterior) => ({ posterior, findings: orderFindings(posterior, findings), error: null }),
      (error) => ({ error }),
    );
    if (historyOptions?.isNewEntry) await this.#showBusyIfSlow(settled, signal);
    else this.setView({ status: "busy" });
    const outcome = await settled;
    if (signal.aborted) return;
    // After an edit, the posterior is painted without waiting for the new baseline.
    if (!this.#baselineRequest && outcome.posterior && this.baseline) {
      this.setView({ ...outcome, status: "refreshing" });
      await waitForPaint();
    }
    // The baseline may exceed the limits even if a posterior does not.
    const baseline = await this.#getBaseline().catch(() => null);
    if (signal.aborted) return;
    const isCurrent = this.posterior?.revisionId === this.revision.id;
    const posterior = isCurrent ? this.posterior : baseline;
    this.setView({ baseline, posterior, ...outcome, status: "ready" });
  }

  /** A frame for the pending state would only delay the frame for a quick response. */
  async #showBusyIfSlow(response, signal) {
    this.root.dataset.status = this.status = "busy";
    this.host.addressBar?.write(encodeFragment(this), { isNewEntry: true });
    const timeout = new Promise((resolve) => setTimeout(resolve, QUICK_RESPONSE_MILLISECONDS));
    const isQuick = await Promise.race([response, timeout]);
    if (!signal.aborted && !(isQuick && this.baseline)) this.setView({});
  }

  #getBaseline() {
    const entries = this.pinned ?? { findings: new Map(), interventions: new Map() };
    return (this.#baselineRequest ??= this.#fetchBeliefs(entries, this.#renewBaselineSignal()));
  }

  async #fetchBeliefs({ findings, interventions }, signal) {
    const revisionId = this.revision.id;
    const response = await this.query("beliefs", { findings, interventions }, signal);
    const normalised = new Map(Object.entries(response.findings));
    const optionUtilities = new Map(response.option_utilities);
    return { ...response, revisionId, findings: normalised, interventions, optionUtilities };
  }
}

/** The findings as the library normalised them, in the order of `entered`. */
function orderFindings({ findings: normalised }, entered) {
  return new Map([...[...entered].filter(([name]) => normalised.has(name)), ...normalised]);
}

// Carries the findings and the selection from one revision of the network to the next.

/** Whether marginals of one network can be shown on the other. */
export const haveSameVariables = (first, second) =>
  first.nodes.length === second.nodes.length &&
  first.nodes.every(({ name, states }, index) => {
    const other = second.nodes[index];
    return name === other.name && JSON.stringify(states) === JSON.stringify(other.states);
  });

/**
 * The view of `store` in terms of `network`, with the names of the findings that were `dropped`.
 * It also sets each old node's `successor`. With `followsRenaming` the networks are one edit apart,
 * and so a name that is replaced at its index was renamed.
 */
export function translateView(store, network, { followsRenaming }) {
  const isSameSource = network.source === store.network.source;
  const matchNames = (before, after) => {
    const kept = new Set(after);
    const canBeRenamed = followsRenaming && before.length === after.length;
    return (name, index = before.indexOf(name)) =>
      kept.has(name) ? name : canBeRenamed ? after[index] : undefined;
  };
  const [oldNames, newNames] = [store.network, network].map(({ byName }) => [...byName.keys()]);
  const matchNode = matchNames(oldNames, newNames);
  if (isSameSource || !followsRenaming)
    for (const node of store.network.nodes)
      node.successor = network.byName.get(matchNode(node.name, node.index));
  const translateName = (name) => store.network.byName.get(name)?.successor?.name ?? null;

  const dropped = [];
  function translateEntries(entries) {
    const translatedEntries = new Map();
    for (const [name, finding] of entries) {
      const node = store.network.byName.get(name);
      const { successor } = node ?? {};
      const translated =
        successor &&
        translateFinding(finding, successor, matchNames(node.states, successor.states));
      if (translated !== undefined) translatedEntries.set(successor.name, translated);
      else if (isSameSource && !dropped.includes(name)) dropped.push(name);
    }
    return translatedEntries;
  }
  const translateCase = ({ findings, interventions }) => ({
    findings: translateEntries(findings),
    interventions: translateEntries(interventions),
  });
  let pinned = store.pinned && translateCase(store.pinned);
  if (!pinned?.findings.size && !pinned?.interventions.size) pinned = null;
  const isIntervening = store.isIntervening && network.directed;
  const names = ["selected", "target", "from", "to"].map((key) => [key, translateName(store[key])]);
  const given = store.given.map(translateName).filter(Boolean);
  return {
    ...Object.fromEntries(names),
    ...translateCase(store),
    given,
    pinned,
    isIntervening,
    dropped,
  };
}

/** Undefined if the finding does not fit the states of `node`. */
function translateFinding(finding, node, matchState) {
  if (node.continuous) return finding;
  if (typeof finding === "string") return matchState(finding);
  if (Array.isArray(finding)) {
    const states = finding.map((state) => matchState(state)).filter((state) => state !== undefined);
    return states.length ? states : undefined;
  }
  const weights = Object.entries(finding)
    .map(([state, weight]) => [matchState(state), weight])
    .filter(([state]) => state !== undefined);
  return weights.length === node.states.length ? Object.fromEntries(weights) : undefined;
}

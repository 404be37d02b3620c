// A node's highlight roles, shared by node views and thumbnails. Each role is a CSS class.

/** Everything that `getRoles` reads, other than `store.posterior`. */
export function getRoleDependencies({ tab, from, to, given, selected, target, error, highlights }) {
  return [tab, from, to, given, selected, target, error, highlights.blocking, highlights.reached];
}

export function getRoles({ name, isDecision, isUtility }, store) {
  const { highlights, error } = store;
  const isIndependenceTab = store.tab === "independence";
  const endpoint = isIndependenceTab && (name === store.from || name === store.to);
  const given = isIndependenceTab && store.given.includes(name);
  const blocking = Boolean(highlights.blocking?.has(name));
  return {
    observed: !isIndependenceTab && Boolean(store.posterior?.findings.has(name)),
    intervened: Boolean(store.posterior?.interventions.has(name)),
    decision: isDecision,
    utility: isUtility,
    conflicting: Boolean(error?.conflictSet?.includes(name)),
    selected: name === store.selected,
    target: !isIndependenceTab && name === store.target,
    given,
    endpoint,
    blocking,
    faded: highlights.reached?.has(name) === false && !given && !endpoint && !blocking,
  };
}

/** The label beside a node's name, so that no role is indicated by colour alone. */
export function getBadgeText(node, roles, store) {
  if (roles.conflicting) return "conflict";
  if (roles.endpoint) return node.name === store.from ? "from" : "to";
  if (roles.blocking) return roles.given ? "given, blocks" : "blocks";
  if (roles.given) return store.highlights.soft?.has(node.name) ? "given, soft" : "given";
  if (roles.intervened) return "do";
  if (roles.target) return "target";
  const finding = roles.observed && store.posterior.findings.get(node.name);
  if (typeof finding === "object") return Array.isArray(finding) ? "one of" : "weights";
  const isScrollable = node.states.length > store.network.metrics.max_rows;
  return isScrollable ? `${node.states.length} states` : "";
}

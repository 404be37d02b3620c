// The Independence panel: d-separation, and the variables that are d-connected to a source.

import { createElement } from "./dom.js";
import { formatCount } from "./format.js";
import {
  createAssumptionNote,
  createButton,
  createChip,
  createLink,
  createNote,
} from "./widgets.js";

const ROLE_LABELS = { from: "From", to: "To", given: "Given" };

/** Assign the active role to the variable `name`, or remove it if the variable already has it. */
export function toggleRole(store, name) {
  const { activeRole } = store;
  const changes = { ...removeRole(store, name), selected: name };
  if (activeRole === "given" && !store.given.includes(name)) changes.given.push(name);
  if (activeRole !== "given" && store[activeRole] !== name) {
    changes[activeRole] = name;
    changes.activeRole = activeRole === "from" && !changes.to ? "to" : "given";
  }
  store.setView(changes);
}

function removeRole({ from, to, given }, name) {
  return {
    from: from === name ? null : from,
    to: to === name ? null : to,
    given: given.filter((other) => other !== name),
  };
}

/** The variables with a finding, hard or soft. The server decides which paths each one blocks. */
function getFindingNames({ posterior, from, to }) {
  return [...(posterior?.findings.keys() ?? [])].filter((name) => name !== from && name !== to);
}

export const independencePanel = {
  title: "Independence",
  getInitialView: (store) =>
    store.from || store.given.length ? {} : { given: getFindingNames(store), activeRole: "from" },
  getDependencies: (store) => [
    store.network,
    store.from,
    store.to,
    store.given,
    store.activeRole,
    store.posterior,
  ],

  async render(store, graphView, signal) {
    const { network, from, to, given, posterior } = store;
    if (!network.directed)
      return { content: [createNote("d-separation applies only to a Bayesian network.")] };
    if (network.is_diagram) {
      const reason =
        "In an influence diagram, dependence also follows from the policies, so this panel applies only to a Bayesian network.";
      return { content: [createNote(reason)] };
    }
    const useFindings = () => store.setView({ given: getFindingNames(store) });
    const content = [
      createNote("Choose a role, and click variables in the picture to fill it."),
      createAssumptionNote(store),
      Object.keys(ROLE_LABELS).map((role) => renderRoleRow(role, store, graphView)),
      createElement("div.actions", {}, createButton("Given the findings", useFindings)),
    ];
    if (!from) return { content };

    const query = { from: [from], to: to ? [to] : [], given, findings: posterior?.findings };
    const { reached, soft, stops, path, lines } = await store.query("independence", query, signal);
    if (to) {
      const [verdict, ...reasons] = lines.map((line) =>
        line.replaceAll(" -> ", " → ").replaceAll(" <- ", " ← "),
      );
      const items = reasons.map((line) => createElement("li", {}, line));
      content.push(createElement("p.verdict", {}, verdict), createElement("ul.reasons", {}, items));
    }
    const summary = `The ball reaches ${formatCount(reached.length, "variable")}. Those that are faded are d-separated from ${from}.`;
    const highlights = {
      reached: new Set(reached),
      soft: new Set(soft),
      blocking: new Set(stops),
      path,
    };
    return { content: [...content, createNote(summary)], highlights };
  },
};

function renderRoleRow(role, store, graphView) {
  const onclick = () => store.setView({ activeRole: role });
  const ariaPressed = role === store.activeRole;
  const button = createElement("button", { ariaPressed, onclick }, ROLE_LABELS[role]);
  const names = [store[role]].flat().filter(Boolean);
  const chips = names.map((name) =>
    createChip(createLink(name, graphView), `Remove ${name}`, () =>
      store.setView({ ...removeRole(store, name), activeRole: role }),
    ),
  );
  return createElement("div.role", {}, button, createElement("ul.chips", {}, chips));
}

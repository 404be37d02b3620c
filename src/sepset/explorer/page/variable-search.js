// A combobox that finds a variable by its name, its label or one of its states.

import { createElement } from "./dom.js";
import { createMutedText } from "./widgets.js";

const MAX_MATCHES = 200;
let nextId = 0;

/** `getNodes` returns the candidates, which edits may change. */
export function createVariableSearch(getNodes, placeholder, onSelect) {
  const id = `matches-${nextId++}`;
  const list = createElement("ul.matches", { role: "listbox", id, hidden: true });
  const properties = { role: "combobox", placeholder, ariaLabel: placeholder, spellcheck: false };
  const input = createElement("input", properties);
  input.setAttribute("aria-controls", id);
  let [matches, matchCount, activeIndex] = [[], 0, 0];

  function renderList({ isOpen }) {
    const options = matches.map((node, index) =>
      createElement(
        "li",
        {
          role: "option",
          id: `${id}-${index}`,
          ariaSelected: index === activeIndex,
          onclick: () => selectNode(node),
        },
        createElement("b", {}, node.name),
        createMutedText(node.label || node.states.join(", ")),
      ),
    );
    list.replaceChildren(...options);
    if (!options.length) list.append(createElement("li.muted", {}, "No variable matches."));
    if (matchCount > matches.length) {
      const note = `The first ${matches.length} of ${matchCount.toLocaleString("en")} matches. Type more to narrow them.`;
      list.prepend(createElement("li.muted.note", {}, note));
    }
    list.hidden = !isOpen;
    if (isOpen) options[activeIndex]?.scrollIntoView({ block: "nearest" });
    input.ariaExpanded = isOpen;
    input.setAttribute("aria-activedescendant", options[activeIndex]?.id ?? "");
  }

  function selectNode(node) {
    input.value = "";
    renderList({ isOpen: false });
    onSelect(node);
  }

  input.oninput = input.onclick = () => {
    const found = findMatches(getNodes(), input.value);
    [matches, matchCount, activeIndex] = [found.slice(0, MAX_MATCHES), found.length, 0];
    renderList({ isOpen: true });
  };
  input.onblur = () => renderList({ isOpen: false });
  input.onkeydown = (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step && list.hidden) input.oninput();
    else if (step) {
      activeIndex = (activeIndex + step + matches.length) % matches.length;
      renderList({ isOpen: true });
    } else if (event.key === "Enter" && !list.hidden && matches.length)
      selectNode(matches[activeIndex]);
    else if (event.key === "Escape") input.blur();
    else return;
    event.preventDefault();
  };
  list.onmousedown = (event) => event.preventDefault(); // blur would close the list before click
  return createElement("div.variable-search", {}, input, list);
}

function findMatches(nodes, text) {
  const query = text.trim().toLowerCase();
  const hasAllWords = (value) =>
    query.split(/\s+/).every((word) => value.toLowerCase().includes(word));
  const predicatesByPriority = [
    (node) => node.name.toLowerCase() === query,
    (node) => node.name.toLowerCase().startsWith(query),
    (node) => hasAllWords(node.name),
    (node) => hasAllWords([node.name, node.label, ...node.states, ...node.titles].join(" ")),
  ];
  const matches = predicatesByPriority.flatMap((predicate) => nodes.filter(predicate));
  return [...new Set(matches)];
}

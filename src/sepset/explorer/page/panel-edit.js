// The Node panel while editing: the form of the selected node, of the selected arc or of the network.

import { createElement } from "./dom.js";
import { formatSentence } from "./format.js";
import { createVariableSearch } from "./variable-search.js";
import {
  createButton,
  createChip,
  createHeading,
  createLink,
  createNote,
  createTextField,
} from "./widgets.js";

export const editPanel = {
  getDependencies: ({ network, selected, selectedArc }) => [network, selected, selectedArc],

  async render(store, graphView) {
    const { network, selectedArc } = store;
    if (!network.directed)
      return {
        content: [createNote("A Markov network can be rearranged and downloaded, but not edited.")],
      };
    const node = network.byName.get(store.selected);
    if (node) return renderNodeForm(node, store, graphView);
    if (selectedArc) return { content: renderArcForm(selectedArc, store) };
    const title = createEditField(store, "Network name", network.name, (text) => [
      "set_name",
      { text },
    ]);
    const description = createEditField(
      store,
      "Description",
      network.description,
      (text) => ["set_description", { text }],
      "textarea",
    );
    const hint = createNote("Click a card's title to edit its states, parents and table.");
    return {
      content: [createHeading("Name"), title, createHeading("Description"), description, hint],
    };
  },
};

/** A container of `children`, whose `applyEdit` shows a refusal below them. */
function createEditGroup(store, selector, ...children) {
  const message = createElement("p.refusal", { hidden: true });
  const group = createElement(selector, {}, ...children, message);
  group.applyEdit = async (action, fields) => {
    const error = await store.edit(action, fields).then(
      () => null,
      (reason) => reason,
    );
    const text = error ? formatSentence(error.message).replaceAll(" -> ", " → ") : "";
    Object.assign(message, { hidden: !error, textContent: text });
    if (error && !group.isConnected) store.setView({ notice: { text, isError: true } });
    return !error;
  };
  return group;
}

/** A field that keeps its text if the edit is refused. `getEdit(text)` is `[action, fields]`. */
function createEditField(store, ariaLabel, defaultValue, getEdit, tag = "input") {
  const field = createTextField(tag, { ariaLabel, defaultValue }, async (text) => {
    const isAccepted = await group.applyEdit(...getEdit(text));
    field.ariaInvalid = String(!isAccepted);
    if (!isAccepted) field.defaultValue = defaultValue;
  });
  field.addEventListener("keydown", ({ key }) => {
    if (key !== "Escape") return;
    field.ariaInvalid = "false";
    group.querySelector(".refusal").hidden = true;
  });
  const group = createEditGroup(store, "div.field", field);
  return group;
}

function renderNodeForm(node, store, graphView) {
  const name = createEditField(store, "Name", node.declared, (text) => [
    "rename_node",
    { node, text },
  ]);
  const label = createEditField(store, "Label", node.label, (text) => [
    "set_label",
    { node, text },
  ]);
  const content = [
    createHeading("Name", createElement("span.muted", {}, node.kind)),
    name,
    node.declared !== node.name && createNote("An edit applies to every instance in the plate."),
    createHeading("Label"),
    label,
    node.states.length && renderStates(node, store),
    renderParents(node, store, graphView),
    node.isDecision && createNote("A decision's parents are what is known when it is made."),
  ];
  const onShown = () => {
    if (!node.isNew) return;
    node.isNew = false;
    name.firstChild.focus();
    name.firstChild.select();
  };
  return { content, onShown };
}

function renderStates(node, store) {
  const rows = node.states.map((state, index) => {
    const getEdit = (text) => ["rename_state", { node, index, text }];
    const row = createEditField(store, `Name of state ${index + 1}`, state, getEdit);
    const createAction = (text, verb, action, offset) => {
      const fields = { node, index, new_index: index + offset };
      const disabled = node.states[index + offset] === undefined;
      const properties = { ariaLabel: `${verb} state ${index + 1}`, title: verb, disabled };
      // The second click of a double click would delete the state that takes this index.
      const apply = ({ detail }) =>
        (detail < 2 || action !== "remove_state") && row.applyEdit(action, fields);
      return createButton(text, apply, properties);
    };
    row.firstChild.after(
      createAction("↑", "Move up", "move_state", -1),
      createAction("↓", "Move down", "move_state", 1),
      createAction("×", "Delete", "remove_state", 0),
    );
    return row;
  });
  const add = createButton("Add state", () => list.applyEdit("add_state", { node }));
  const list = createEditGroup(store, "div.field-list", rows);
  return [createHeading("States", add), list];
}

function renderParents(node, store, graphView) {
  const chips = node.parents.map(({ name: parent }) =>
    createChip(createLink(parent, graphView), `Remove the arc from ${parent}`, () =>
      group.applyEdit("remove_arc", { node, parent }),
    ),
  );
  const search = createVariableSearch(
    () => store.network.nodes.filter((other) => other !== node && !node.parents.includes(other)),
    "Add a parent",
    ({ name: parent }) => group.applyEdit("add_arc", { node, parent }),
  );
  const list = chips.length && createElement("ul.chips", {}, chips);
  const group = createEditGroup(store, "div.field-list", list, search);
  return [createHeading("Parents"), group];
}

function renderArcForm({ tail, head }, store) {
  const fields = { node: store.network.byName.get(head), parent: tail };
  const button = createButton("Delete the arc", () => group.applyEdit("remove_arc", fields));
  const group = createEditGroup(store, "div.field-list", button);
  const note = createNote(
    fields.node.isDecision
      ? `It means that ${tail} is known when ${head} is decided.`
      : `Deleting it averages the parameters of ${head} over ${tail}.`,
  );
  return [createHeading("Arc"), createElement("h3", {}, `${tail} → ${head}`), note, group];
}

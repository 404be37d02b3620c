// The table editor. Cells are sent as text, and the library parses and validates them.
//
// A draft is a row's typed cells, with null for the others. It lasts until the row is accepted.

import { createChangeDetector, createElement, replaceContent, setIfChanged } from "./dom.js";
import { formatSentence } from "./format.js";
import { createSignalFactory } from "./requests.js";
import { createTable } from "./tables.js";
import {
  createButton,
  createMutedText,
  createNote,
  createTextField,
  setFieldText,
} from "./widgets.js";

export function mountGrid(store) {
  const [dock, heading, container] = ["dock", "grid-heading", "grid"].map(store.getElement);
  const [haveInputsChanged, hasSelectionChanged] = [createChangeDetector(), createChangeDetector()];
  const renewSignal = createSignalFactory();
  const drafts = new DraftStorage(store.host.storage);
  let [grid, offset] = [null, 0];

  function showMessage(text) {
    [grid, store.hasDraft] = [null, false];
    replaceContent(heading, []);
    replaceContent(container, [createNote(formatSentence(text))]);
  }

  async function loadGrid(newOffset = offset) {
    const [signal, node] = [renewSignal(), store.network.byName.get(store.selected)];
    if (!node) return showMessage("Select a node to edit its table");
    try {
      const page = await store.query("grid", { name: node.name, offset: newOffset }, signal);
      const { title, conditions, columns, labels } = page;
      const key = JSON.stringify([
        store.network.source,
        node.name,
        title,
        conditions,
        columns,
        labels,
        page.offset,
      ]);
      offset = page.offset;
      if (grid?.key !== key) {
        grid = new Grid(key, node, page, drafts, store);
        replaceContent(heading, renderHeading(node, page, loadGrid));
        replaceContent(container, [grid.element]);
      }
      grid.showValues(page.values);
    } catch (error) {
      if (!signal.aborted) showMessage(error.message);
    }
  }

  store.subscribe(({ isEditing, selected, revision, status }) => {
    setIfChanged(dock, "hidden", !isEditing);
    if (!isEditing) return;
    const isNewSelection = hasSelectionChanged(selected);
    if (isNewSelection) offset = 0;
    else if (status !== "ready") return; // the beliefs go first
    if (haveInputsChanged(selected, revision.id)) loadGrid();
  });
}

function renderHeading(node, { title, offset, labels, page_size, row_count }, loadGrid) {
  const content = [createElement("h3", {}, node.name), createMutedText(title)];
  if (labels.length === row_count) return content;
  const [first, last, total] = [offset + 1, offset + labels.length, row_count].map((count) =>
    count.toLocaleString("en"),
  );
  return [
    ...content,
    createElement("span", {}, `Rows ${first} to ${last} of ${total}`),
    createButton("Previous", () => loadGrid(offset - page_size), { disabled: offset === 0 }),
    createButton("Next", () => loadGrid(offset + page_size), { disabled: last === total }),
  ];
}

/** The drafts of every table, as `{ [row]: { cells, reason } }`. They survive a reload. */
class DraftStorage {
  constructor(storage) {
    this.storage = storage;
    this.tables = new Map(JSON.parse(storage?.getItem("drafts") ?? "[]"));
  }

  getRows(key) {
    if (!this.tables.has(key)) this.tables.set(key, {});
    return this.tables.get(key);
  }

  save() {
    const entries = [...this.tables].filter(([, rows]) => Object.keys(rows).length);
    try {
      this.storage?.setItem("drafts", JSON.stringify(entries));
    } catch {} // over its quota, the drafts still last until a reload, which warns
  }
}

class Grid {
  constructor(key, node, page, draftStorage, store) {
    Object.assign(this, { key, node, page, draftStorage, store });
    const { conditions, columns } = page;
    const parentStates = node.parents.map(({ states }) => states);
    const tableKey = [store.network.source, node.name, conditions, parentStates, columns];
    this.drafts = draftStorage.getRows(JSON.stringify(tableKey));
    this.rows = page.labels.map((labels, index) => ({
      fields: columns.map((_, column) => this.#createField(labels, index, column)),
      status: createElement("div.row-status"),
    }));
    const cells = this.rows.map(({ fields, status }, index) => [
      ...page.labels[index],
      ...fields,
      status,
    ]);
    this.element = createTable(conditions, [...columns, ""], cells);
  }

  /** Show the library's `values`, and the drafts in front of them. */
  showValues(values = this.values) {
    this.values = values;
    this.rows.forEach((row, index) => {
      const { cells, reason = "" } = this.drafts[this.page.offset + index] ?? {};
      row.fields.forEach((field, column) => {
        setFieldText(field, cells?.[column] ?? values[index][column]);
        setIfChanged(field, "ariaInvalid", reason && cells[column] !== null ? "true" : null);
      });
      if ((row.reason ?? "") !== reason)
        replaceContent(row.status, this.#renderRefusal(index, reason));
      row.reason = reason;
    });
    this.store.hasDraft = Object.keys(this.drafts).length > 0;
    this.draftStorage.save();
  }

  #createField(labels, index, column) {
    const ariaLabel = [this.page.columns[column], labels.join(", ")]
      .filter(Boolean)
      .join(" given ");
    const row = this.page.offset + index;
    const field = createTextField("input", { ariaLabel, inputMode: "decimal" }, (text) => {
      const cells = this.page.columns.map((_, other) => (other === column ? text : null));
      this.#submitRows([[row, cells]], "exact");
    });
    field.onfocus = () => field.select();
    field.onpaste = (event) => this.#handlePaste(event, row, column);
    field.addEventListener("keydown", (event) => this.#handleKey(event, index, column));
    return field;
  }

  #handleKey(event, index, column) {
    const step = { ArrowUp: -1, ArrowDown: 1 }[event.key];
    if (step) {
      event.preventDefault();
      this.rows[index + step]?.fields[column].focus();
    } else if (event.key === "Enter") event.target.select();
    else if (event.key === "Escape") this.#discardDraft(index);
  }

  async #handlePaste(event, row, column) {
    const text = event.clipboardData.getData("text/plain");
    if (!/[\t\n;]|\S +\S/.test(text)) return; // one number is pasted as usual
    event.preventDefault();
    event.target.value = event.target.defaultValue;
    try {
      const { rows } = await this.store.query("paste", { name: this.node.name, text, row, column });
      await this.#submitRows(rows, "rounded");
    } catch (error) {
      const cells = this.drafts[row]?.cells ?? this.page.columns.map(() => null);
      this.drafts[row] = { cells, reason: `Nothing was pasted: ${error.message}` };
      this.showValues();
    }
  }

  /** Merge `changes` into the drafts, and submit these rows. `sums` is as in `set_rows`. */
  async #submitRows(changes, sums) {
    const rows = changes.map(([row, cells]) => {
      const merged = cells.map((text, column) => text ?? this.drafts[row]?.cells[column] ?? null);
      this.drafts[row] = { ...this.drafts[row], cells: merged };
      return [row, merged];
    });
    const { refused, accepted = [] } = await this.store
      .edit("set_rows", { node: this.node, rows, sums })
      .catch(({ message }) => ({ refused: rows.map(([row]) => [row, message]) }));
    const [reasons, acceptedValues] = [new Map(refused), new Map(accepted)];
    for (const [row, cells] of rows) {
      const index = row - this.page.offset;
      if (acceptedValues.has(row) && this.rows[index]) this.values[index] = acceptedValues.get(row);
      if (this.drafts[row]?.cells !== cells) continue; // more was typed meanwhile
      if (reasons.has(row)) this.drafts[row].reason = reasons.get(row);
      else delete this.drafts[row];
    }
    const [hiddenRow, text] = refused.find(([row]) => !this.rows[row - this.page.offset]) ?? [];
    if (text)
      this.store.setView({ notice: { text: `row ${hiddenRow + 1}: ${text}`, isError: true } });
    this.showValues();
  }

  #discardDraft(index) {
    delete this.drafts[this.page.offset + index];
    this.showValues();
  }

  #renderRefusal(index, reason) {
    if (!reason) return [];
    const row = this.page.offset + index;
    const complete = () => this.#submitRows([[row, this.drafts[row].cells]], "adjust");
    return [
      createElement("span.refusal", {}, formatSentence(reason)),
      reason.includes("sums to") && createButton("Make it sum to 1", complete, { tabIndex: -1 }),
      createButton("Discard", () => this.#discardDraft(index), { tabIndex: -1 }),
    ];
  }
}

// The worked-steps dialog. The library renders its HTML, and the iframe cannot run scripts.

import { describeError } from "./format.js";
import { createSignalFactory } from "./requests.js";

const renewSignal = createSignalFactory();

/** `query` has the findings and, except for the derivation of a strategy, the target. */
export function openStepsDialog(store, query) {
  const dialog = store.getElement("steps");
  const [form, frame] = [dialog.querySelector("form"), dialog.querySelector("iframe")];
  form.elements.method.hidden = !query.target;
  form.onchange = async () => {
    const signal = renewSignal();
    const { body, documentElement } = frame.contentDocument;
    documentElement.style.colorScheme = getComputedStyle(frame).colorScheme;
    body.textContent = "Computing…";
    const { method, rows } = form.elements;
    try {
      const fields = { ...query, method: method.value, rows: Number(rows.value) };
      body.innerHTML = (await store.query("steps", fields, signal)).html;
    } catch (error) {
      if (!signal.aborted) body.textContent = describeError(error);
    }
  };
  form.onchange();
  dialog.showModal();
}

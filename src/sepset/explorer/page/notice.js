// The message about the last edit. A refusal is shown beside the card that it concerns.

import { createChangeDetector, createElement } from "./dom.js";
import { formatSentence } from "./format.js";
import { createButton } from "./widgets.js";

/** Apply an edit that has no field in which to show a refusal. Resolves to undefined if refused. */
export const tryEdit = (store, action, fields, node = fields?.node) =>
  store
    .edit(action, fields)
    .catch(({ message }) => store.setView({ notice: { text: message, isError: true, node } }));

export function mountNotice(store, graphView) {
  const element = store.getElement("notice");
  const hasChanged = createChangeDetector();
  const dismiss = () => store.notice && store.setView({ notice: null });
  store.getElement("stage").addEventListener("pointerdown", dismiss);
  store.subscribe(({ notice }) => {
    if (!hasChanged(notice)) return;
    element.hidden = !notice;
    if (!notice) return;
    const text = formatSentence(`${notice.isError ? "Not changed: " : ""}${notice.text}`);
    const close = createButton("×", dismiss, { ariaLabel: "Dismiss", className: "remove" });
    element.replaceChildren(createElement("span", {}, text.replaceAll(" -> ", " → ")), close);
    element.classList.toggle("refusal", Boolean(notice.isError));
    placeNotice(element, notice.node, graphView.camera);
  });
}

/** Below `node`, or else at the top, and in either case inside the stage. */
function placeNotice(element, node, { x, y, scale, width, height }) {
  const clamp = (value, limit) => `${Math.max(8, Math.min(value, limit - 8))}px`;
  const centre = node ? x + scale * (node.x + node.width / 2) : width / 2;
  const top = node ? y + scale * (node.y + node.height) + 12 : 0;
  element.style.left = clamp(centre - element.offsetWidth / 2, width - element.offsetWidth);
  element.style.top = clamp(top, height - element.offsetHeight);
}

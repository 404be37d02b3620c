// DOM utilities. Strings become text nodes, so user text is never parsed as markup.

const CONTROLS = "button, input, select, textarea";
const PROGRESS_DELAY_MILLISECONDS = 400;

/** For example, `createElement("button.chip", { onclick }, "text")`. Falsy children are skipped. */
export function createElement(selector, properties = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = Object.assign(document.createElement(tag), properties);
  element.classList.add(...classes);
  element.append(...children.flat(2).filter(Boolean));
  return element;
}

export function createSvgElement(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.flat(2).filter(Boolean));
  return element;
}

let deferredUpdates = null; // by element, while a pointer is down on a control

/**
 * Between a press on a control and its click, `replaceContent` waits. The press may commit a field,
 * and the resulting update would otherwise replace or move the control, and so lose the click.
 */
export function deferUpdatesDuringClicks(root) {
  const flushUpdates = () => {
    const updates = deferredUpdates;
    deferredUpdates = null;
    updates?.forEach((update) => update());
  };
  const handlePress = ({ target, button }) => {
    if (button === 0 && target.closest("button, summary, label, input"))
      deferredUpdates ??= new Map();
  };
  root.addEventListener("pointerdown", handlePress, { capture: true });
  for (const type of ["pointerup", "pointercancel", "contextmenu"])
    addEventListener(type, () => deferredUpdates && setTimeout(flushUpdates), { capture: true });
}

/** Replace the children of `parent`, keeping the focus and any uncommitted text in that control. */
export function replaceContent(parent, children, onReplaced) {
  if (deferredUpdates) {
    deferredUpdates.set(parent, () => replaceContent(parent, children, onReplaced));
    return;
  }
  const focused = parent.getRootNode().activeElement;
  const focusIndex = parent.contains(focused)
    ? [...parent.querySelectorAll(CONTROLS)].indexOf(focused)
    : -1;
  if (focusIndex >= 0) focused.isBeingReplaced = true; // Chromium fires blur on removal
  parent.replaceChildren(...children.flat(2).filter(Boolean));
  if (focusIndex >= 0) restoreFocus(focused, [...parent.querySelectorAll(CONTROLS)], focusIndex);
  onReplaced?.();
}

function restoreFocus(previous, controls, index) {
  const same = controls.find(({ ariaLabel }) => ariaLabel && ariaLabel === previous.ariaLabel);
  (same ?? controls[index] ?? controls.at(-1))?.focus({ preventScroll: true });
  if (!same?.matches("input, textarea")) return;
  if (previous.value !== previous.defaultValue) same.value = previous.value;
  if (previous.selectionStart !== null)
    same.setSelectionRange(previous.selectionStart, previous.selectionEnd);
}

/**
 * Return a function of `isBusy` that shows `message` and dims `outdated` if the work lasts long
 * enough to notice. A delayed CSS transition would cost a compositor layer even for fast work.
 */
export function createProgressIndicator(message, outdated) {
  let timer = null;
  const setVisible = (isVisible) => {
    setIfChanged(message, "hidden", !isVisible);
    outdated.classList.toggle(`awaits-${message.id}`, isVisible);
  };
  return (isBusy) => {
    if (isBusy) {
      timer ??= setTimeout(setVisible, PROGRESS_DELAY_MILLISECONDS, true);
      return;
    }
    clearTimeout(timer);
    timer = null;
    setVisible(false);
  };
}

export const waitForPaint = () =>
  new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));

/** A DOM write invalidates the layout even if the value is unchanged. */
export function setIfChanged(target, property, value) {
  if (target[property] !== value) target[property] = value;
}

/** Return a function that reports whether its arguments differ from those of its previous call. */
export function createChangeDetector() {
  let previous = null;
  return (...values) => {
    const isSame =
      previous?.length === values.length &&
      values.every((value, index) => value === previous[index]);
    previous = values;
    return !isSame;
  };
}

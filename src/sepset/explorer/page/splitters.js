// The handles that resize the side panel and the table editor.

export function bindSplitters({ getElement }) {
  const frame = getElement("frame");
  const bindSplitter = (id, property, measure) => {
    const handle = getElement(id);
    handle.onpointerdown = (event) => {
      event.preventDefault();
      handle.setPointerCapture(event.pointerId);
    };
    handle.onpointermove = (event) => {
      if (!handle.hasPointerCapture(event.pointerId)) return;
      frame.classList.remove("wide-panel");
      frame.style.setProperty(property, `${measure(frame.getBoundingClientRect(), event)}px`);
    };
  };
  bindSplitter("aside-splitter", "--aside-width", (box, event) => box.right - event.clientX);
  bindSplitter("dock-splitter", "--dock-height", (box, event) => box.bottom - event.clientY);
}

// The anywidget module. It fetches the page's files from the kernel, and runs them in an iframe,
// which keeps the styles, keys and dialogs of the page and of the notebook apart.

const WAITING_DELAY_MILLISECONDS = 5000;
const WAITING_TEXT =
  "Waiting for the kernel. If it was restarted or shut down, run this cell again.";

/** A transport as in transport.js. `onWaiting(isWaiting)` reports that the kernel is silent. */
function createCommTransport(model, onWaiting) {
  const prefix = crypto.getRandomValues(new Uint32Array(2)).join("-"); // all views get every reply
  const pending = new Map();
  let [requestCount, timer] = [0, null];

  function settleRequest(id, response) {
    if (!pending.has(id)) return;
    pending.get(id)(response);
    pending.delete(id);
    if (pending.size) return;
    clearTimeout(timer);
    timer = null;
    onWaiting(false);
  }

  function receiveReply({ reply_to: id, status }, [buffer]) {
    if (pending.has(id))
      settleRequest(id, { status, payload: JSON.parse(new TextDecoder().decode(buffer)) });
  }

  function cancelRequest(id) {
    if (!pending.has(id)) return;
    settleRequest(id, { status: 0, payload: { error: "the request was cancelled" } });
    model.send({ id, cancel: true });
  }

  const send = (endpoint, fields, signal) =>
    new Promise((resolve) => {
      const id = `${prefix}-${requestCount++}`;
      pending.set(id, resolve);
      timer ??= setTimeout(onWaiting, WAITING_DELAY_MILLISECONDS, true);
      signal?.addEventListener("abort", () => cancelRequest(id));
      model.send({ id, endpoint, body: JSON.stringify(fields) });
    });

  function close() {
    model.off("msg:custom", receiveReply);
    [...pending.keys()].forEach(cancelRequest);
  }

  model.on("msg:custom", receiveReply);
  return { send, close, onReconnect() {} };
}

/** Return a function from a file's name to its blob URL. Imports become blob URLs too. */
function createFileResolver(files, urls) {
  const types = { js: "text/javascript", css: "text/css", html: "text/html" };
  return function resolveFile(name) {
    if (!urls.has(name)) {
      const replaceImport = (_, imported) => `from "${resolveFile(imported)}"`;
      const text = files[name].replace(/from "\.\/([\w-]+\.js)"/g, replaceImport);
      const type = `${types[name.split(".").at(-1)]};charset=utf-8`;
      urls.set(name, URL.createObjectURL(new Blob([text], { type })));
    }
    return urls.get(name);
  };
}

/** A notebook reloads the iframe or renders a new view when it moves a cell, so `saved` is outside. */
function createHost(transport, stepsFrameUrl, saved) {
  const write = (fragment) => (saved.fragment = fragment);
  return {
    transport,
    stepsFrameUrl,
    addressBar: { read: () => saved.fragment, write, onNavigate() {} },
    storage: {
      getItem: (key) => saved.items.get(key),
      setItem: (key, value) => saved.items.set(key, value),
    },
  };
}

function createFrame(files, resolveFile, transport, saved) {
  const frame = Object.assign(document.createElement("iframe"), { title: "sepset explorer" });
  frame.explorerHost = createHost(transport, resolveFile("steps.html"), saved);
  frame.style.cssText = "display: block; width: 100%; height: 100%; border: 0";
  // The iframe's prefers-color-scheme follows this property.
  const { jpThemeLight } = document.body.dataset;
  if (jpThemeLight) frame.style.colorScheme = jpThemeLight === "true" ? "light" : "dark";
  frame.srcdoc = files["index.html"]
    .replace(/<link rel="icon".*/, "")
    .replace("main.js", "notebook-main.js")
    .replace(/"([\w-]+\.(?:css|js))"/g, (_, name) => `"${resolveFile(name)}"`);
  return frame;
}

function render({ model, el: container }, saved) {
  const [status, box] = [document.createElement("p"), document.createElement("div")];
  Object.assign(status, { hidden: true, role: "status", textContent: WAITING_TEXT });
  container.append(box, status);
  const transport = createCommTransport(model, (isWaiting) => (status.hidden = !isWaiting));
  const urls = new Map();
  transport.send("assets", {}).then(({ status, payload: files }) => {
    if (status !== 200) return;
    // The padding leaves the resize handle outside the iframe.
    box.style.cssText = `height: 620px; min-height: 240px; padding-bottom: 10px; resize: vertical;
      overflow: hidden; border: 1px solid #8886; border-radius: 6px`;
    box.append(createFrame(files, createFileResolver(files, urls), transport, saved));
  });
  return () => {
    transport.close();
    urls.forEach((url) => URL.revokeObjectURL(url));
  };
}

export default function createWidget() {
  const saved = { fragment: "", items: new Map() }; // shared by the views of one explorer
  return { render: (context) => render(context, saved) };
}

// The page's only connection to Python: HTTP, with the access key.
//
// A transport has `send(endpoint, fields, signal)`, which resolves to `{ status, payload }` as
// `Dispatcher.dispatch` returns them, and `onReconnect(listener)`.

const FORBIDDEN = 403;

export function createHttpTransport() {
  // The URL's key is stored only once the server accepts it, since the URL may be an old one.
  let urlKey = new URLSearchParams(location.search).get("key");
  if (urlKey) history.replaceState(null, "", location.pathname + location.hash);

  function post(endpoint, body, key, signal) {
    const headers = { Authorization: `Bearer ${encodeURIComponent(key)}` };
    return fetch(`api/${endpoint}`, { method: "POST", headers, body, signal });
  }

  async function send(endpoint, fields, signal) {
    const [body, candidate] = [JSON.stringify(fields), urlKey];
    try {
      let response = candidate && (await post(endpoint, body, candidate, signal));
      if (response && response.status !== FORBIDDEN) localStorage.setItem("key", candidate);
      else response = await post(endpoint, body, localStorage.getItem("key"), signal);
      urlKey = null;
      const isJson = response.headers.get("Content-Type") === "application/json";
      const payload = isJson ? await response.json() : { error: await response.text() };
      return { status: response.status, payload };
    } catch {
      return { status: 0, payload: { error: "the explorer has stopped, or cannot be reached" } };
    }
  }

  /** Another tab stores a new key when the user opens the URL of a restarted server. */
  const onReconnect = (listener) =>
    addEventListener("storage", ({ key, newValue }) => key === "key" && newValue && listener());

  return { send, onReconnect };
}

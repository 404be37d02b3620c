// Serialises the findings and the view state in the URL fragment, by name. For example:
// #tab=diagnose&target=Flu&is.Fever=high&any.Age=old&any.Age=young&weights.Rash={"yes":4,"no":1}
// An intervention is do.Rain=yes, and a pinned entry has a prefix: pin.is.Fever=high.

const SCALAR_KEYS = ["tab", "selected", "target", "from", "to", "mode"];
// Safari throws after 100 calls to the History API in 30 seconds.
const HISTORY_BURST_SIZE = 20;
const HISTORY_REFILL_MILLISECONDS = 400;

/** The URL fragment, with writes rate-limited by a token bucket. Delayed writes are merged. */
export function createAddressBar() {
  let [tokenCount, refillTime, pending] = [HISTORY_BURST_SIZE, performance.now(), null];

  function flushPending() {
    if (!pending) return;
    const refill = (performance.now() - refillTime) / HISTORY_REFILL_MILLISECONDS;
    tokenCount = Math.min(tokenCount + refill, HISTORY_BURST_SIZE);
    refillTime = performance.now();
    if (tokenCount < 1) return void setTimeout(flushPending, HISTORY_REFILL_MILLISECONDS);
    const { fragment, isNewEntry } = pending;
    pending = null;
    if (fragment === location.hash) return;
    tokenCount--;
    history[isNewEntry ? "pushState" : "replaceState"](null, "", fragment);
  }

  return {
    read: () => location.hash,
    write(fragment, { isNewEntry }) {
      const isScheduled = Boolean(pending);
      pending = { fragment, isNewEntry: isNewEntry || pending?.isNewEntry };
      if (!isScheduled) flushPending();
    },
    onNavigate: (listener) =>
      addEventListener("popstate", () => {
        pending = null;
        listener();
      }),
  };
}

export function encodeFragment(store) {
  const params = new URLSearchParams();
  for (const key of SCALAR_KEYS) if (store[key]) params.set(key, store[key]);
  for (const name of store.given) params.append("given", name);
  if (store.isIntervening) params.set("click", "intervene");
  encodeEntries(params, store, "");
  if (store.pinned) encodeEntries(params, store.pinned, "pin.");
  return `#${params}`;
}

function encodeEntries(params, { findings, interventions }, prefix) {
  for (const [name, finding] of findings) {
    const appendValue = (kind, value) => params.append(`${prefix}${kind}.${name}`, value);
    if (Array.isArray(finding)) finding.forEach((state) => appendValue("any", state));
    else if (typeof finding === "object") appendValue("weights", JSON.stringify(finding));
    else appendValue("is", finding);
  }
  for (const [name, value] of interventions) params.set(`${prefix}do.${name}`, value);
}

export function decodeFragment(fragment) {
  const params = new URLSearchParams(fragment.slice(1));
  const pinned = decodeEntries(params, "pin.");
  return {
    ...Object.fromEntries(SCALAR_KEYS.map((key) => [key, params.get(key)])),
    ...decodeEntries(params, ""),
    given: params.getAll("given"),
    isIntervening: params.get("click") === "intervene",
    pinned: pinned.findings.size || pinned.interventions.size ? pinned : null,
  };
}

function decodeEntries(params, prefix) {
  const [findings, interventions] = [new Map(), new Map()];
  for (const [key, value] of params) {
    if (!key.startsWith(prefix)) continue;
    const [, kind, name] = key.slice(prefix.length).match(/^(is|any|weights|do)\.(.*)$/s) ?? [];
    if (kind === "is") findings.set(name, value);
    if (kind === "any") findings.set(name, params.getAll(key));
    if (kind === "weights") findings.set(name, parseWeights(value));
    if (kind === "do") interventions.set(name, value);
  }
  return { findings, interventions };
}

/** Invalid JSON is returned as a string, so that the server reports the error. */
function parseWeights(text) {
  try {
    return JSON.parse(text) ?? text;
  } catch {
    return text;
  }
}

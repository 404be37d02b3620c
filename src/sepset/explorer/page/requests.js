// Requests over any transport. The library computes every probability.

export const STALE_REVISION = 409;

/** Send `fields`, in which a Map is an object. Throws if `signal` is aborted meanwhile. */
export async function sendRequest(transport, endpoint, fields = {}, signal = undefined) {
  const entries = Object.entries(fields).map(([key, value]) => [
    key,
    value instanceof Map ? Object.fromEntries(value) : value,
  ]);
  const { status, payload } = await transport.send(endpoint, Object.fromEntries(entries), signal);
  signal?.throwIfAborted();
  if (status === 200) return payload;
  throw Object.assign(new Error(payload.error), { status, conflictSet: payload.conflict_set });
}

/** Return a function that aborts its previous AbortSignal and returns a new one. */
export function createSignalFactory() {
  let controller;
  return () => {
    controller?.abort();
    controller = new AbortController();
    return controller.signal;
  };
}

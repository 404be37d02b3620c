// The network as Python describes it, with geometry and marginal accessors for its nodes.

/** Add the fields that follow from the description. */
export function indexNetwork(network) {
  let offset = 0;
  network.nodes.forEach((node, index) => {
    node.index = index;
    node.label ??= "";
    node.declared ??= node.name;
    node.titles ??= node.states;
    node.showsName = Boolean(node.shows_name);
    node.continuous = node.domain === "continuous";
    node.isUtility = node.domain === "utility";
    node.isDecision = node.kind === "Decision";
    node.offset = offset;
    node.valueCount = node.continuous ? 2 : node.states.length || 1; // mean and sd, or expectation
    node.parents = [];
    node.children = [];
    offset += node.valueCount;
  });
  for (const { indices } of network.time?.series ?? [])
    indices.forEach((index, slice) => (network.nodes[index].slice = slice));
  network.byName = new Map(network.nodes.map((node) => [node.name, node]));
  for (const arc of network.arcs) {
    const [tail, head] = [network.byName.get(arc.tail), network.byName.get(arc.head)];
    tail.children.push(head);
    head.parents.push(tail);
  }
  return network;
}

export const getStateTitle = (node, state) => node.titles[node.states.indexOf(state)] ?? state;

export const getCentre = (box) => ({ x: box.x + box.width / 2, y: box.y + box.height / 2 });

export const boxesOverlap = (a, b) =>
  a.x < b.x + b.width && b.x < a.x + a.width && a.y < b.y + b.height && b.y < a.y + a.height;

export const addMargin = ({ x, y, width = 0, height = 0 }, margin) => ({
  x: x - margin,
  y: y - margin,
  width: width + 2 * margin,
  height: height + 2 * margin,
});

/** The bounding box of `boxes`, which may include points. */
export function getBounds(boxes) {
  let [left, top, right, bottom] = [Infinity, Infinity, -Infinity, -Infinity];
  for (const { x, y, width = 0, height = 0 } of boxes) {
    [left, right] = [Math.min(left, x), Math.max(right, x + width)];
    [top, bottom] = [Math.min(top, y), Math.max(bottom, y + height)];
  }
  return { x: left, y: top, width: right - left, height: bottom - top };
}

/** The slice of the flat array `marginals.values` that belongs to `node`. */
export const getValues = (node, marginals) =>
  marginals?.values.slice(node.offset, node.offset + node.valueCount);

const MIN_RELATIVE_CHANGE = 1e-9; // anything lower is rounding error
const MAX_RATIO_SCORE = 0.2;

/**
 * How far a variable moved from its baseline, as a `score` from 0 to 1, and the state that shows it.
 *
 * A state scores its absolute change, or a tenth for each tenfold rise if that is more. A Gaussian
 * scores the change of its mean and sd, relative to the sd. Without an sd, it is relative to the mean.
 */
export function measureChange(node, posterior, baseline) {
  const largest = { stateIndex: 0, score: 0 };
  if (!posterior || !baseline) return largest;
  if (!node.states.length) {
    const [mean, sd = 0] = getValues(node, posterior);
    const [baselineMean, baselineSd = 0] = getValues(node, baseline);
    if (mean === null || baselineMean === null) return largest;
    const scale = sd + baselineSd || Math.abs(mean) + Math.abs(baselineMean);
    const distance = (Math.abs(mean - baselineMean) + Math.abs(sd - baselineSd)) / scale;
    return { score: distance > MIN_RELATIVE_CHANGE ? Math.tanh(distance) : 0 };
  }
  for (let stateIndex = 0; stateIndex < node.states.length; stateIndex++) {
    const after = posterior.values[node.offset + stateIndex];
    const before = baseline.values[node.offset + stateIndex];
    if (Math.abs(after - before) <= MIN_RELATIVE_CHANGE * before) continue;
    let score = Math.abs(after - before);
    if (after > before) {
      const ratioScore = after > 2 * before ? Math.log10(after / before) / 10 : 0;
      // The factor breaks a tie in favour of the state that rose.
      score = Math.max(score, Math.min(ratioScore, MAX_RATIO_SCORE)) * (1 + MIN_RELATIVE_CHANGE);
    }
    if (score > largest.score) Object.assign(largest, { stateIndex, score });
  }
  return largest;
}

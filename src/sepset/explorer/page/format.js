// Formats numbers, findings and errors as text.

/** Only probability zero is formatted as 0, and only a certain state as 100. */
function formatPercentage(probability, { isCertain }) {
  if (probability === 0) return "0";
  if (isCertain) return "100";
  if (probability < 0.00005) return "<0.01";
  if (probability >= 0.9995) return ">99.9";
  return (100 * probability).toFixed(probability < 0.00995 ? 2 : 1);
}

/** Format a whole distribution, because a probability that rounds to 1 need not be certain. */
export function formatPercentages(probabilities) {
  const isCertain = probabilities.filter((probability) => probability > 0).length === 1;
  return probabilities.map((probability) => formatPercentage(probability, { isCertain }));
}

/** A change in percentage points, or "" if it rounds to zero. */
export function formatChange(change) {
  const points = Math.abs(100 * change);
  return points >= 0.05 ? `${getArrow(change)}${points.toFixed(points < 9.95 ? 1 : 0)}` : "";
}

const MIN_SHOWN_RATIO = 1.5;

/** The change in points or, if that rounds to zero, the factor by which a rare state rose. */
export function formatShift(before, after) {
  const ratio = after / before;
  const isRise = ratio >= MIN_SHOWN_RATIO && before > 0;
  const factor = ratio < 1000 ? `×${formatNumber(ratio, 2)}` : "×1k+";
  return formatChange(after - before) || (isRise ? factor : "");
}

export const getArrow = (change) => (change > 0 ? "▲" : "▼");

export const getDirection = (change) => (change > 0 ? "up" : "down");

export const formatNumber = (number, digits = 3) => String(Number(number.toPrecision(digits)));

/** Round `mean` to the decimal position of the third significant digit of `sd`. */
export function formatMean(mean, sd) {
  const getExponent = (number) => Math.floor(Math.log10(Math.abs(number)));
  const digits = 3 + getExponent(mean) - getExponent(sd);
  return digits >= 1 ? formatNumber(mean, Math.min(digits, 15)) : "0";
}

/** "mean ± sd", or the mean alone if it is certain. `scale` sets the mean's precision. */
export function formatMoments(mean, sd, scale = sd) {
  const text = scale ? formatMean(mean, scale) : formatNumber(mean, 6);
  return sd ? `${text} ± ${formatNumber(sd)}` : text;
}

/** Python sends null for an expected utility that is undefined or exceeds the limits. */
export const formatUtility = (value) =>
  value === null || value === undefined ? "–" : formatNumber(value, 6);

/** The signed difference of two means or expected utilities, or "" if it is negligible. */
export function formatDifference(before, after, sd = 0) {
  const shift = (after ?? NaN) - (before ?? NaN);
  const threshold = Math.max(1e-3 * sd, 1e-9 * Math.abs(before));
  return Math.abs(shift) > threshold ? getArrow(shift) + formatNumber(Math.abs(shift)) : "";
}

export const formatCount = (count, noun) =>
  `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

export const formatSentence = (text) => text.replace(/[.?]?$/, (mark) => mark || ".");

export const describeError = ({ message }) => `No answer: ${formatSentence(message)}`;

export function describeFinding(finding) {
  if (Array.isArray(finding)) return finding.join(" or ");
  if (typeof finding !== "object") return String(finding);
  return Object.entries(finding)
    .map(([state, weight]) => `${state}: ${weight}`)
    .join(", ");
}

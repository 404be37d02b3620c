// Tables whose label columns stay in view while the numbers scroll.

import { createElement } from "./dom.js";

const MAX_LABEL_LENGTH = 24; // characters; a longer label wraps
const MAX_LABELS_PERCENTAGE = 60; // of the scrolling container's width

/** Each row has a string for each label column, and then a string or an element for the others. */
export function createTable(labelColumns, numericColumns, rows) {
  const lengths = labelColumns.map((heading, column) => {
    const longest = Math.max(heading.length, ...rows.map((row) => row[column].length));
    return Math.min(longest, MAX_LABEL_LENGTH) + 2;
  });
  const sumLengths = (count) => lengths.slice(0, count).reduce((sum, length) => sum + length, 0);
  const formatWidth = (length) =>
    `min(${length * 8}px, ${(MAX_LABELS_PERCENTAGE * length) / sumLengths(lengths.length)}cqw)`;
  const styles = lengths.map((length, column) => {
    const [left, width] = [formatWidth(sumLengths(column)), formatWidth(length)];
    return { left, width, minWidth: width, maxWidth: width };
  });

  const createRow = (tag, values) => {
    const cells = values.map((value, column) => {
      const cell = createElement(`${tag}.${styles[column] ? "condition" : "numeric"}`, {}, value);
      Object.assign(cell.style, styles[column]);
      return cell;
    });
    return createElement("tr", {}, cells);
  };
  const head = createElement("thead", {}, createRow("th", [...labelColumns, ...numericColumns]));
  const bodyRows = rows.map((values) => createRow("td", values));
  return createElement("table", {}, head, createElement("tbody", {}, bodyRows));
}

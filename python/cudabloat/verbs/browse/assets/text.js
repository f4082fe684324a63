// Formats figures and names as the command line does.

const SIGNS = {
  up: "\u25b2",
  down: "\u25bc",
  arrow: "\u2192",
  least: "\u2265",
  dot: "\u00b7",
  more: "\u2026",
  failed: "\u2715",
  accepted: "\u2713",
  passed: "\u2713",
  unknown: "?",
  skipped: "\u2013",
  unmatched: "\u2013",
};
const TITLES = {
  arch: "architecture",
  host_source: "host source",
  host_template: "host template",
  host_symbol: "host symbol",
};
const WHOLE = new Intl.NumberFormat("en-US");
const TENTHS = new Intl.NumberFormat("en-US", {
  minimumFractionDigits: 1,
  maximumFractionDigits: 1,
  roundingMode: "halfEven",
});

const titleOf = (dimension) => TITLES[dimension] ?? dimension;
const plural = (count, noun) => `${WHOLE.format(count)} ${noun}${count === 1 ? "" : "s"}`;
const share = (part, whole) => `${TENTHS.format(whole ? (100 * part) / whole : 0)}%`;

function amount(value, unit) {
  if (unit === "percent") return `${WHOLE.format(value)}%`;
  if (unit === "ms") {
    if (Math.abs(value) < 1000) return `${value} ms`;
    // Python rounds the exact quotient, where Intl would round its shortest spelling.
    const isTie = Math.abs(value) % 500 === 250;
    return `${TENTHS.format(isTie ? value / 1000 : Number((value / 1000).toFixed(1)))} s`;
  }
  if (unit !== "bytes") return WHOLE.format(value);
  const power = [3, 2, 1].find((n) => Math.abs(value) >= Math.max(1024 ** n, 10_000));
  if (!power) return `${WHOLE.format(value)} B`;
  return `${TENTHS.format(value / 1024 ** power)} ${" KMG"[power]}iB`;
}

/** Format `{ value, cause }`. With a cause it is unknown, and the value is its lower bound. */
function figureText({ value, cause }, unit) {
  if (cause) return value ? `${SIGNS.least} ${amount(value, unit)}` : "unknown";
  return value === null ? "" : amount(value, unit);
}

function changeText(growth, unit) {
  return growth ? `${growth > 0 ? `${SIGNS.up} +` : `${SIGNS.down} `}${amount(growth, unit)}` : "";
}

/** Break a signature into lines. A list that does not fit gets an indented line for each item. */
function brokenName(name, width = 110) {
  const lines = [];
  const write = (text, indent) => {
    const list = indent.length + text.length > width && indent.length < 40 && longestList(text);
    if (!list) return void lines.push(indent + text);
    const items = list
      .slice(1)
      .map((end, n) => text.slice(list[n] + 1, end + (n < list.length - 2)));
    write(text.slice(0, list[0] + 1), indent);
    for (const item of items) write(item.trim(), `${indent}  `);
    write(text.slice(list.at(-1)), indent);
  };
  write(name, "");
  return lines.join("\n");
}

/** Find the brackets and commas of the longest outermost list, if any is worth breaking. */
function longestList(text) {
  let best = null,
    marks = [],
    depth = 0;
  const length = (list) => (list ? list.at(-1) - list[0] : 24);
  for (const { 0: sign, index } of text.matchAll(/->|[<>(),]/g)) {
    if ("<(".includes(sign) && depth++ === 0) marks = [index];
    else if (sign === "," && depth === 1) marks.push(index);
    else if (">)".includes(sign) && depth > 0 && --depth === 0) {
      marks.push(index);
      if (length(marks) > length(best)) best = marks;
    }
  }
  return best;
}

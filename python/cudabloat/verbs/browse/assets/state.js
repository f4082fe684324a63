// The view lives in the URL's fragment, as a query string:
//
//   view            overview, treemap, kernels, kernel, list or advice
//   in              dimension:label, once for each step of the zoom
//   failure         target.budget, by their positions: only the kernels behind that failure
//   by, then        the treemap's two levels;  metric, area  what it measures
//   q, sort, status the kernel table;          kernel        the kernel that is shown
//   list            which of a diff's lists;   page          of the view's table or list

let report;
/** @type {Cube} */
let cube;

function currentState() {
  return new URLSearchParams(location.hash.slice(1) || report.start);
}

const TABLE_VIEWS = ["kernels", "kernel"];
const TABLE_KEYS = ["q", "sort", "reverse", "status"];

/** Return the URL of this view with `changes`. Null removes a key, and an array repeats it. */
function link(changes, state = currentState()) {
  state.delete("page");
  // A search lasts while the reader is among its results. Later it would hide what a link promises.
  const views = [state.get("view"), changes.view ?? state.get("view")];
  if (!views.every((view) => TABLE_VIEWS.includes(view)))
    TABLE_KEYS.forEach((key) => state.delete(key));
  for (const [key, value] of Object.entries(changes)) {
    state.delete(key);
    for (const item of [value ?? []].flat()) state.append(key, item);
  }
  return `#${state}`;
}

/** Return the URL of a view that keeps nothing of this one. */
const freshLink = (values) => link(values, new URLSearchParams());

/** Spell a label for a URL. A long one is hashed, which still finds it in the next build. */
function token(label) {
  if (label === null) return "";
  if (label.length <= 60) return label;
  let low = 0x811c9dc5,
    high = 0;
  for (let n = 0; n < label.length; n++) {
    low = Math.imul(low ^ label.charCodeAt(n), 0x01000193);
    high = (Math.imul(high, 31) + low) | 0;
  }
  return `~${(low >>> 0).toString(36)}${(high >>> 0).toString(36)}`;
}

const step = ({ dimension, label }) => `${dimension}:${token(label)}`;
const kernelLink = (label) => link({ view: "kernel", kernel: token(label) });

function codeOf(dimension, text) {
  return cube.labels[dimension].findIndex((label) => token(label) === text);
}

function chosen(state, key, choices, usual) {
  return choices.includes(state.get(key)) ? state.get(key) : usual;
}

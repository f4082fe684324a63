// Puts names on the screen. Those that lack room are truncated so that neighbours still differ.

const LAUNCHED = { yes: "launched", no: "never launched" };
const NAMESPACES = /^(?:(?:\(anonymous namespace\)|\w+|\u2026)::)*/;
const SHORTEST_HEAD = 3;
const ruler = document.createElement("canvas").getContext("2d");

function labelText({ dimension, code, label }) {
  if (dimension === "launched") return LAUNCHED[label] ?? "other code";
  if (label === null)
    return `${dimension === "source" ? "no known" : "outside any"} ${titleOf(dimension)}`;
  return (dimension === "kernel" && cube.shortLabels[code]) || label;
}

const isFunction = ({ dimension, label }) =>
  label !== null && ["kernel", "template"].includes(dimension);

/**
 * Name the kernels of one template by the arguments in which they differ. Return a Map, which is
 * empty unless one of the zooms or tiles `above` them names that template.
 */
function instanceNames(groups, above) {
  if (!above.some(({ dimension, code }) => dimension === "template" && code)) return new Map();
  const kernels = groups.filter(({ dimension, code }) => dimension === "kernel" && code);
  const labels = kernels.map(labelText),
    lists = new Map(labels.map((label) => [label, argumentsOf(label)]));
  const isCommon = (argument, n) => labels.every((label) => lists.get(label)[n] === argument);
  const differing = (label) =>
    lists
      .get(label)
      .filter((argument, n) => argument !== SIGNS.more && !isCommon(argument, n))
      .join(", ");
  const names = whereUnique(labels, (label) => differing(label) || label);
  return new Map(kernels.map((group, n) => [group, names[n]]));
}

/** Split what follows a function's name, and its variant, at the outermost brackets and commas. */
function argumentsOf(label) {
  const pieces = [""];
  let depth = 0;
  for (const sign of label.replace(NAMESPACES, "").replace(/^[^<(@\s]*/, "")) {
    if (">)".includes(sign)) depth--;
    if ("<>()@".includes(sign) ? depth === 0 : sign === "," && depth <= 1) pieces.push("");
    else pieces[pieces.length - 1] += sign;
    if ("<(".includes(sign)) depth++;
  }
  return pieces.map((piece) => piece.trim()).filter(Boolean);
}

/** Make a group's name. A tile passes `text`, since it need not repeat what its parent says. */
function nameElement(group, text = labelText(group)) {
  const kind = isFunction(group) ? ".code" : group.label === null ? ".none" : "";
  const element = h(`span.name${kind}`, { "data-name": text });
  setName(element, text);
  return element;
}

/** Make one of the `instanceNames`. It wraps, as any cut would drop something that differs. */
const instanceElement = (text) => h("span.name.instance", { "data-name": text }, text);

const listedName = (group, instances) =>
  instances.has(group) ? instanceElement(instances.get(group)) : nameElement(group);

/** Put a name in an element, with a function's namespace and arguments in a fainter style. */
function setName(element, text) {
  if (!element.classList.contains("code")) return element.replaceChildren(text);
  const [scope] = text.match(NAMESPACES);
  const [, name, rest] = text.slice(scope.length).match(/^([^<]*)(.*)$/s);
  element.replaceChildren(h("span.scope", scope), h("b", name), h("span.arguments", rest));
}

/** Mark `list` as one whose names `fitLists` fits to its width, and return it. */
function withFittedNames(list) {
  list.classList.add("fitted");
  return list;
}

function fitLists() {
  const lists = [...document.querySelectorAll(".fitted")];
  const names = lists.map((list) => [...list.querySelectorAll(".name")]);
  for (const element of names.flat()) element.classList.remove("wrapped");
  fitNames(names);
  // A list can grow, so names that would read the same take more lines instead.
  for (const elements of names) {
    const byText = Map.groupBy(elements, (element) => element.textContent);
    for (const alike of byText.values()) {
      if (new Set(alike.map(wholeName)).size === 1) continue;
      for (const element of alike) {
        element.classList.add("wrapped");
        setName(element, wholeName(element));
      }
    }
  }
}

/** Fit each list of neighbouring names. All are measured first, so the browser lays out once. */
function fitNames(lists) {
  for (const element of lists.flat()) setName(element, wholeName(element));
  const cuts = lists.map((elements) => {
    const texts = elements.map(wholeName);
    const bare = whereUnique(texts, elideNamespaces);
    const visible = bare.filter((_, n) => elements[n].clientWidth > 0);
    return elements.map((element, n) => {
      if (!overflows(element)) return texts[n];
      const style = getComputedStyle(element.querySelector("b") ?? element);
      ruler.font = `${style.fontWeight} ${style.fontSize} ${style.fontFamily}`;
      return cutToDiffer(bare[n], visible, element.clientWidth - 1);
    });
  });
  lists.forEach((elements, n) => elements.forEach((element, m) => setName(element, cuts[n][m])));
}

const wholeName = (element) => element.dataset.name;
const elideNamespaces = (text) => text.replace(NAMESPACES, (scope) => scope && SIGNS.more);

/** Shorten each of `texts`, unless that makes it equal to another. */
function whereUnique(texts, shorten) {
  const uses = new Map();
  for (const text of new Set(texts)) uses.set(shorten(text), (uses.get(shorten(text)) ?? 0) + 1);
  return texts.map((text) => (uses.get(shorten(text)) === 1 ? shorten(text) : text));
}

const overflows = (element) => element.scrollWidth > element.clientWidth;
const widthOf = (text) => ruler.measureText(text).width;

/** Keep as much of the start as leaves room for the words that tell `text` from the `others`. */
function cutToDiffer(text, others, room) {
  if (widthOf(text) <= room) return text;
  const words = differingWords(text, others);
  const ending = (from) =>
    words.slice(from).map(({ start, end }) => SIGNS.more + text.slice(start, end));
  for (let from = words.length; from >= 0; from--) {
    const isWhole = from < words.length && words.at(-1).end === text.length;
    const mark = ending(from).join("") + (isWhole ? "" : SIGNS.more);
    const cut = cutToFit(text.slice(0, words[from]?.start), room, mark);
    const head = cut.length - mark.length;
    if (head > Math.max(words[from - 1]?.branch ?? 0, SHORTEST_HEAD - 1)) return cut;
  }
  // With no room for a start, the name goes on from where it leaves the one that is most alike.
  const start = words.at(-1)?.lastStart ?? 0;
  const fit = (rest) => (widthOf(rest) <= room ? rest : cutToFit(rest, room, SIGNS.more));
  const marked = fit(SIGNS.more + text.slice(start));
  const isLegible = start > 0 && marked.length >= SHORTEST_HEAD + 2 * SIGNS.more.length;
  return isLegible ? marked : fit(text.slice(start));
}

/** List the words at which `text` first differs from each of the `others`. Close ones are joined. */
function differingWords(text, others) {
  const branches = others.filter((name) => name !== text).map((name) => sharedLength(text, name));
  const words = [];
  for (const { 0: word, index } of text.matchAll(/[A-Z]?[a-z]+|[A-Z]+|\d+|[^a-zA-Z\d]/g)) {
    const end = index + word.length;
    const inWord = branches.filter((at) => at >= index && at < end);
    if (!inWord.length) continue;
    const isClose = words.length > 0 && index - words.at(-1).end <= 2;
    const start = isClose ? words.pop().start : index;
    words.push({ start, lastStart: index, end, branch: Math.max(...inWord) });
  }
  return words;
}

function sharedLength(text, other) {
  let length = 0;
  while (length < text.length && text[length] === other[length]) length++;
  return length;
}

/** Return the longest start of `text` that has room with `mark` after it. */
function cutToFit(text, room, mark) {
  let [low, high] = [0, text.length];
  while (low < high) {
    const middle = Math.ceil((low + high) / 2);
    if (widthOf(text.slice(0, middle) + mark) <= room) low = middle;
    else high = middle - 1;
  }
  return text.slice(0, low) + mark;
}

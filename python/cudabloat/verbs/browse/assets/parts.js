// Makes the elements that several views have in common.

const STATUS_WORDS = {
  failed: "failed",
  unknown: "could not tell",
  accepted: "accepted",
  passed: "met",
  skipped: "skipped",
  unmatched: "selects nothing",
};

const MOST_CAUSES = 4;
const SORT_SIGN = new RegExp(` [${SIGNS.up}${SIGNS.down}]$`);

const unitOf = (metric) => cube.metrics.get(metric).unit;
const isWorseIfLower = (metric) => cube.metrics.get(metric)?.rollup === "minimum";
const card = (title, ...content) => h("section.card", title && h("h2", title), ...content);
const empty = (text) => h("p.empty", text);

function badge(status, text = STATUS_WORDS[status]) {
  return h(
    `span.badge.${status}`,
    SIGNS[status] && h("span", { "aria-hidden": true }, SIGNS[status]),
    text,
  );
}

/** Mark a target or file whose code counts in the targets that link it, and not by itself. */
function partBadge({ dimension, code, cells = null }) {
  if (!OF_TARGETS.includes(dimension)) return null;
  return cube.areParts(cells ?? cube.where(cube.all, dimension, code)) && badge("part", "part");
}

function figureElement(figure, metric) {
  const text = figureText(figure, unitOf(metric));
  if (figure.cause) return h("span.figure.unknown", { title: `unknown: ${figure.cause}` }, text);
  const isAlarming = cube.metrics.get(metric).counts_spills && figure.value > 0;
  const style = figure.value === 0 ? ".zero" : isAlarming ? ".alert" : "";
  return h(
    `span.figure${style}`,
    { title: figure.value >= 10_000 && WHOLE.format(figure.value) },
    text,
  );
}

function changeElement(growth, metric) {
  const text = changeText(growth, unitOf(metric));
  return growth ? h(`span.change.${changeStyle(growth > 0, metric)}`, text) : null;
}

/** Choose the colour of a change, which is that of growth wherever a metric got worse. */
const changeStyle = (hasRisen, metric) => (hasRisen === isWorseIfLower(metric) ? "shrank" : "grew");

/** Show a metric over some cells, and in a diff its change too. */
function measureElements(cells, metric) {
  const { now, growth } = cube.measure(cells, metric);
  return [figureElement(now, metric), changeElement(growth, metric)];
}

const measureCell = (cells, metric) =>
  h("td.number", { "data-metric": metric }, measureElements(cells, metric));

/** List why any of `metrics` is unknown, since the keyboard cannot open a tooltip. */
function unknownNotes(cells, metrics) {
  return causeNotes(
    metrics.flatMap((metric) =>
      cube.causes(cells, metric).map((cause) => `Unknown ${metric}: ${cause}.`),
    ),
  );
}

function causeNotes(sentences) {
  const notes = [...new Set(sentences)].map((note) => h("p.note", badge("unknown", note)));
  if (notes.length <= MOST_CAUSES) return notes;
  const rest = notes.splice(MOST_CAUSES - 1);
  const summary = h("summary", `and ${plural(rest.length, "more cause")}`);
  return [...notes, h("details.note", summary, rest)];
}

/**
 * Measure groups and sort them, the worst or the most changed first. An unknown figure counts as
 * its lower bound, and goes before a known one of that size.
 */
function ranked(groups, metric, weigh = usualWeight) {
  for (const group of groups) {
    group.measure = cube.measure(group.cells, metric);
    group.weight = weigh(group.measure);
  }
  const isKnown = ({ measure: { now, before } }) => Number(!now.cause && !before.cause);
  const height = ({ measure: { now } }) => now.value ?? Number.MAX_VALUE;
  const order =
    !cube.isDiff && isWorseIfLower(metric)
      ? (a, b) => height(a) - height(b)
      : (a, b) => b.weight - a.weight;
  return groups.sort(
    (a, b) =>
      order(a, b) ||
      isKnown(a) - isKnown(b) ||
      b.measure.now.value - a.measure.now.value ||
      a.code - b.code,
  );
}

const usualWeight = ({ now, growth }) => (cube.isDiff ? Math.abs(growth) : (now.value ?? 0));

/** Make a list of ranked groups with bars. `href` gives each zoom's link. */
function barList(groups, metric, href, instances = new Map()) {
  const most = Math.max(1, ...groups.map((group) => group.weight));
  const item = (group) =>
    h(
      "a",
      {
        href: href(group),
        title: group.label,
        style: { "--share": percent(group.weight / most) },
      },
      partBadge(group),
      listedName(group, instances),
      h("span.number", measureElements(group.cells, metric)),
    );
  return withFittedNames(
    h(
      "ol.bars",
      groups.map((group) => h("li", item(group))),
    ),
  );
}

const moreLink = (count, href) =>
  count > 0 && h("a.more", { href }, `and ${WHOLE.format(count)} more ${SIGNS.arrow}`);

/** Return the items of the page that the URL names, and the controls to turn it. */
function paged(items, size) {
  const pages = Math.ceil(items.length / size);
  const page = Math.max(Math.min(parseInt(currentState().get("page")) || 1, pages), 1);
  const turn = (id, to, text) =>
    h("a.button", { id, href: to >= 1 && to <= pages && link({ page: to }) }, text);
  return {
    shown: items.slice((page - 1) * size, page * size),
    controls: pages > 1 && [
      h("span.muted", `page ${page} of ${WHOLE.format(pages)}`),
      turn("previous", page - 1, "Previous"),
      turn("next", page + 1, "Next"),
    ],
  };
}

function select(id, title, value, choices, changes) {
  const options = choices.map(([name, text]) =>
    h("option", { value: name, selected: name === value }, text),
  );
  const onchange = (event) => (location.hash = link(changes(event.target.value)));
  return h("label.control", title, h("select", { id, onchange }, options));
}

/** This holds how each scope was last shown, so that zooming out leads back to that. */
const lastShown = new Map();

function breadcrumbs(scope) {
  const state = currentState(),
    view = state.get("view");
  const keyOf = (depth, failure) =>
    JSON.stringify([failure, scope.steps.slice(0, depth).map(step)]);
  if (view !== "kernel") lastShown.set(keyOf(scope.steps.length, scope.failure), state);
  const crumb = (depth, failure, ...content) => {
    const last = lastShown.get(keyOf(depth, failure));
    const to = view === "kernel" ? (last?.get("view") ?? "kernels") : view;
    const href = link({
      view: to,
      kernel: null,
      in: scope.steps.slice(0, depth).map(({ text }) => text),
      failure,
      by: last ? last.get("by") : scope.steps[depth]?.dimension,
      then: last?.get("then"),
      page: last?.get("view") === to ? last.get("page") : null,
    });
    return h("li", h("a", { href, title: scope.steps[depth - 1]?.label }, content));
  };
  const title = (zoom) =>
    OF_TARGETS.includes(zoom.dimension) && cube.areParts(scope.cells)
      ? "part"
      : titleOf(zoom.dimension);
  return h(
    "nav.crumbs",
    { "aria-label": "Breadcrumbs" },
    h(
      "ol",
      crumb(0, null, "Everything"),
      scope.gauge &&
        crumb(0, scope.failure, h("small", "behind the failure of"), scope.gauge.title),
      scope.steps.map((zoom, n) =>
        crumb(n + 1, scope.failure, zoom.label !== null && h("small", title(zoom)), labelText(zoom)),
      ),
    ),
  );
}

/** Name the architectures that a diff's functions are compared without, each with a link. */
function uncomparedNote(scope) {
  if (scope.compared(scope.shipped).length === scope.shipped.length) return null;
  const archs = cube
    .groups(scope.shipped, "arch")
    .filter(({ code }) => code && !cube.comparedArchs.has(code))
    .sort(byArchitecture);
  const chip = (arch) =>
    h(
      "a.chip",
      { href: link({ in: [...scope.steps.map(({ text }) => text), step(arch)], by: null }) },
      `${arch.label} ${cube.presence(arch.cells)}`,
    );
  return (
    archs.length > 0 &&
    h(
      "p.note.uncompared",
      `${comparedSentence()} Unlike the rows of diff --by, they leave out `,
      archs.map(chip),
    )
  );
}

function comparedSentence() {
  const archs = [...cube.comparedArchs].map((code) => ({ label: cube.labels.arch[code] }));
  const names = archs.sort(byArchitecture).map(({ label }) => label);
  return `Sources, templates and kernels count only the architectures of both sides: ${names.join(", ")}.`;
}

/** Make a table whose figures go below the name in a narrow window, each with its column's title. */
function foldingTable(header, rows) {
  const element = table(header, rows);
  const [titles, ...others] = element.querySelectorAll("tr");
  for (const row of others) {
    [...row.cells].forEach((cell, n) => {
      cell.dataset.title = titles.cells[n].textContent.replace(SORT_SIGN, "");
      cell.classList.toggle("sorted", titles.cells[n].hasAttribute("aria-sort"));
      cell.classList.toggle("blank", !cell.textContent);
    });
  }
  element.classList.add("folding");
  return element;
}

function table(header, rows) {
  return h(".scroll", h("table", h("thead", h("tr", header)), h("tbody", rows)));
}

/** Sort SASS before PTX, and within each the oldest GPU first. */
function byArchitecture(a, b) {
  const rank = ({ label }) => ["sm", "compute", "lto"].indexOf(label.split("_")[0]);
  return rank(a) - rank(b) || a.label.localeCompare(b.label, "en", { numeric: true });
}

// The pieces that several views have in common.

const STATUS_WORDS = {
  failed: "failed",
  unknown: "could not tell",
  passed: "met",
  skipped: "skipped",
  unmatched: "selects nothing",
};

const LAUNCHED = { yes: "launched", no: "never launched" };

const unitOf = (metric) => cube.metrics.get(metric).unit;
const card = (title, ...content) => h("section.card", title && h("h2", title), ...content);
const empty = (text) => h("p.empty", text);

function labelText({ dimension, label }) {
  if (dimension === "launched") return LAUNCHED[label] ?? "other code";
  if (label === null)
    return `${dimension === "source" ? "no known" : "outside any"} ${titleOf(dimension)}`;
  return dimension === "kernel" ? shortName(label) : label;
}

/** A name with its namespace and its arguments set back. */
function nameElement(group) {
  const text = labelText(group);
  if (group.label === null) return h("span.name.none", text);
  if (!["kernel", "template"].includes(group.dimension)) return h("span.name", text);
  const [, scope, name, rest] = text.match(
    /^((?:(?:\(anonymous namespace\)|\w+)::)*)([^<]*)(.*)$/s,
  );
  return h("span.name", h("span.scope", scope), h("b", name), h("span.arguments", rest));
}

function badge(status, text = STATUS_WORDS[status]) {
  return h(
    `span.badge.${status}`,
    SIGNS[status] && h("span", { "aria-hidden": true }, SIGNS[status]),
    text,
  );
}

function figureElement(figure, metric) {
  const text = figureText(figure, unitOf(metric));
  if (figure.cause) return h("span.figure.unknown", { title: `unknown: ${figure.cause}` }, text);
  const style = figure.value === 0 ? ".zero" : metric === "spills" && figure.value ? ".alert" : "";
  return h(
    `span.figure${style}`,
    { title: figure.value >= 10_000 && WHOLE.format(figure.value) },
    text,
  );
}

function changeElement(growth, unit) {
  // Occupancy, the one percentage, gets worse by falling.
  const isWorse = unit === "percent" ? growth < 0 : growth > 0;
  return growth
    ? h(`span.change.${isWorse ? "grew" : "shrank"}`, changeText(growth, unit))
    : null;
}

/** A metric over some cells; in a diff, with its change. */
function measureElements(cells, metric) {
  const { now, growth } = cube.measure(cells, metric);
  return [figureElement(now, metric), changeElement(growth, unitOf(metric))];
}

const measureCell = (cells, metric) =>
  h("td.number", { "data-metric": metric }, measureElements(cells, metric));

/** The causes of what is unknown among `metrics`, since a tooltip is not open to the keyboard. */
function unknownNotes(cells, metrics) {
  const notes = metrics.flatMap((metric) => {
    const { now, before } = cube.measure(cells, metric),
      cause = now.cause ?? before.cause;
    return cause ? [`Unknown ${metric}: ${cause}.`] : [];
  });
  return notes.map((note) => h("p.note", badge("unknown", note)));
}

/** Groups with their measures, the largest first; in a diff, the largest change. */
function ranked(groups, metric, weigh = usualWeight) {
  for (const group of groups) {
    group.measure = cube.measure(group.cells, metric);
    group.weight = weigh(group.measure);
  }
  if (!cube.isDiff && cube.metrics.get(metric).rollup === "minimum") {
    const height = ({ measure: { now } }) => now.value ?? (now.cause ? -1 : Number.MAX_VALUE);
    return groups.sort((a, b) => height(a) - height(b) || a.code - b.code);
  }
  return groups.sort(
    (a, b) => b.weight - a.weight || b.measure.now.value - a.measure.now.value || a.code - b.code,
  );
}

const usualWeight = ({ now, growth }) => (cube.isDiff ? Math.abs(growth) : (now.value ?? 0));

/** A list of ranked groups with bars. `href` gives each one's link. */
function barList(groups, metric, href) {
  return h(
    "ol.bars",
    groups.map((group) =>
      h(
        "li",
        h(
          "a",
          {
            href: href(group),
            title: group.label?.slice(0, 1000),
            style: { "--share": percent(group.weight / (groups[0].weight || 1)) },
          },
          nameElement(group),
          h("span.number", measureElements(group.cells, metric)),
        ),
      ),
    ),
  );
}

function select(id, title, value, choices, changes) {
  const options = choices.map(([name, text]) =>
    h("option", { value: name, selected: name === value }, text),
  );
  const onchange = (event) => (location.hash = link(changes(event.target.value)));
  return h("label.control", title, h("select", { id, onchange }, options));
}

function breadcrumbs({ steps, gauge }, changes = {}) {
  const crumb = (depth, failure, ...content) =>
    h(
      "li",
      h(
        "a",
        {
          href: link({
            in: steps.slice(0, depth).map((one) => one.text),
            failure,
            by: null,
            then: null,
            ...changes,
          }),
        },
        content,
      ),
    );
  const failure = currentState().get("failure");
  return h(
    "nav.crumbs",
    { "aria-label": "Breadcrumbs" },
    h(
      "ol",
      crumb(0, null, "Everything"),
      gauge && crumb(0, failure, h("small", "behind the failure of"), gauge.title),
      steps.map((one, n) =>
        crumb(
          n + 1,
          failure,
          one.label !== null && h("small", titleOf(one.dimension)),
          labelText(one),
        ),
      ),
    ),
  );
}

function table(header, rows) {
  return h(".scroll", h("table", h("thead", h("tr", header)), h("tbody", rows)));
}

/** A table of the command line: see Sheet in sheets.py. */
function sheetCard({ labels, figures, rows, title, footer }) {
  const cell = (tag) => (text, n) =>
    h(
      n < labels.length ? tag : `${tag}.number`,
      { title: text.length > 40 && text },
      n >= labels.length && /^[+-]\d/.test(text)
        ? h(`span.change.${text[0] === "+" ? "grew" : "shrank"}`, text)
        : text.replace(" -> ", ` ${SIGNS.arrow} `),
    );
  return h(
    "section.card.sheet",
    h(
      "h2",
      title ||
        `By ${labels
          .filter((name) => name !== "status")
          .map(titleOf)
          .slice(0, 2)
          .join(" and ")}`,
    ),
    table(
      [...labels, ...figures].map(cell("th")),
      rows.map((row) => h("tr", row.map(cell("td")))),
    ),
    footer && h("p.note", footer),
  );
}

/** Oldest GPU first, and SASS before PTX. */
function byArchitecture(a, b) {
  const rank = ({ label }) => ["sm", "compute", "lto"].indexOf(label.split("_")[0]);
  return rank(a) - rank(b) || a.label.localeCompare(b.label, "en", { numeric: true });
}

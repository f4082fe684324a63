// Shows the command line's tables, each a Sheet of output/printout.py. A cell that is a number is
// the code of a label.

const FIRST_ROWS = 8;
/** These columns say something about a row, and do not group the rows. */
const REMARKS = ["status", "part of"];
const MOST_COLUMNS_OF_A_HALF = 5;
const MOST_LABELS_OF_A_HALF = 3;
const LONG_LABELS = ["formerly", "part of"];

function sheetTitle({ title, labels }) {
  const dimensions = labels.filter((name) => !REMARKS.includes(name)).map(titleOf);
  return title || `By ${dimensions.slice(0, 2).join(" and ")}`;
}

function sheetTable({ labels, figures }, rows) {
  const label = (cell, dimension) => {
    if (typeof cell === "string") return h("td", h(".prose", cell));
    const group = { dimension, code: cell, label: cube.labels[dimension][cell] };
    const metric = cube.metrics.has(figures[0]) ? figures[0] : null;
    const href =
      dimension === "kernel"
        ? freshLink({ view: "kernel", kernel: token(group.label) })
        : freshLink({ view: "treemap", in: step(group), metric });
    if (dimension !== labels[0]) return h("td", { title: group.label }, h(".prose", labelText(group)));
    return h("td.wide", h("a", { href, title: group.label }, partBadge(group), nameElement(group)));
  };
  const figure = (text) =>
    h(
      "td.number",
      /^[+-]\d/.test(text)
        ? h(`span.change.${changeStyle(text[0] === "+", figures[0])}`, text)
        : text.replace(" -> ", ` ${SIGNS.arrow} `),
    );
  const row = (cells) =>
    h(
      "tr",
      labels.map((dimension, n) => label(cells[n], dimension)),
      cells.slice(labels.length).map(figure),
    );
  const header = [labels.map((name) => h("th", name)), figures.map((name) => h("th.number", name))];
  return withFittedNames(foldingTable(header, rows.map(row)));
}

function sheetCard(sheet, rows = sheet.rows, ...below) {
  const { labels, figures, causes } = sheet;
  const isBroad =
    labels.length + figures.length > MOST_COLUMNS_OF_A_HALF ||
    labels.length > MOST_LABELS_OF_A_HALF ||
    labels.some((name) => LONG_LABELS.includes(name));
  const leavesOutArchs =
    !sheet.title &&
    OF_FUNCTIONS.includes(labels[0]) &&
    cube.isDiff &&
    cube.comparedArchs.size < cube.labels.arch.length - 1;
  const first = sheet.rows.indexOf(rows[0]);
  return h(
    `section.card.sheet${isBroad ? ".broad" : ""}`,
    h(
      "h2",
      sheetTitle(sheet),
      leavesOutArchs &&
        h("small", { title: comparedSentence() }, " on the architectures of both sides"),
    ),
    sheetTable(sheet, rows),
    below,
    causeNotes(causes.slice(first, first + rows.length).flat()),
    Boolean(sheet.footer) && h("p.note", sheet.footer),
  );
}

/** Show the first rows of one of a diff's lists. */
function changesCard(sheet, position) {
  const rest = moreLink(
    sheet.rows.length - FIRST_ROWS,
    freshLink({ view: "list", list: position }),
  );
  return sheetCard(sheet, sheet.rows.slice(0, FIRST_ROWS), rest);
}

/** Show all rows of the list that the URL names. */
function listView(state) {
  const sheet = report.changes?.sheets[parseInt(state.get("list"))];
  if (!sheet) return empty("This page has no such list.");
  const { shown, controls } = paged(sheet.rows, PAGE_SIZE);
  return [
    h(".pager", h("span", { role: "status" }, plural(sheet.rows.length, "row")), controls),
    sheetCard(sheet, shown),
  ];
}

// Shows the table of kernels. It searches and sorts all of them, but makes elements for one page.

const PAGE_SIZE = 50;
const KERNEL_METRICS = [
  "file_size",
  "code_size",
  "copies",
  "registers",
  "stack",
  "shared",
  "spills",
];

const CHANGES = ["added", "removed", "changed", "rescheduled"];

let foldedNames, changedCode;

function kernelsView(state) {
  const scope = new Scope(state),
    known = [...cube.metrics.keys()];
  const sort = chosen(
    state,
    "sort",
    [...known, "name"],
    chosen(state, "metric", known, "file_size"),
  );
  const metrics =
    sort === "name" || KERNEL_METRICS.includes(sort) ? KERNEL_METRICS : [...KERNEL_METRICS, sort];
  const status = cube.isDiff ? chosen(state, "status", CHANGES, "") : "";
  const groups = scope.labelled("kernel").filter((group) => !status || statusOf(group) === status);
  if (sort === "name") groups.sort((a, b) => a.code - b.code);
  else ranked(groups, sort);
  if (state.has("reverse")) groups.reverse();

  const instances = instanceNames(groups, scope.steps);
  const results = h("section.card.kernels");
  const show = () => {
    const content = [kernelPage(groups, instances, sort, metrics), uncomparedNote(scope)];
    results.replaceChildren(...content.flat().filter(Boolean));
  };
  const oninput = (event) => {
    history.replaceState(history.state, "", link({ q: event.target.value || null }));
    // Every link holds the search, so all are made anew. The field stays, with its caret.
    drawTabs();
    document.querySelector(".crumbs").replaceWith(breadcrumbs(scope));
    show();
    fitLists();
  };
  show();
  return [
    h(
      ".toolbar",
      breadcrumbs(scope),
      cube.isDiff &&
        select(
          "status",
          "Status",
          status,
          [["", "any"], ...CHANGES.map((name) => [name, name])],
          (value) => ({ status: value || null }),
        ),
      h("input", {
        id: "search",
        type: "search",
        value: state.get("q"),
        oninput,
        spellcheck: "false",
        placeholder: "Search the names  ( / )",
        "aria-label": "Search the kernels' names",
      }),
    ),
    scope.gauge &&
      h(
        "p.banner.failed",
        badge(scope.gauge.status),
        `${scope.gauge.message}. The figures are those of the copies behind it.`,
      ),
    results,
    unknownNotes(cube.where(scope.cells, "kernel", 0), metrics),
  ];
}

/** Return a kernel's status: "added" and "removed" hold within the zoom, the others for any copy. */
function statusOf({ code, cells }) {
  changedCode ??= new Map(report.changes?.statuses);
  return cube.presence(cells) ?? changedCode.get(code);
}

function statusBadge(group) {
  const status = statusOf(group);
  return status && badge(status, status);
}

function matching(groups, text) {
  // A truncated name has an ellipsis, which the whole name does not have.
  const words = text
    .toLowerCase()
    .split(/\s+|\u2026/)
    .filter(Boolean);
  if (!words.length) return groups;
  foldedNames ??= cube.labels.kernel.map((name, code) =>
    `${name} ${cube.shortLabels[code]}`.toLowerCase(),
  );
  return groups.filter(({ code }) => words.every((word) => foldedNames[code].includes(word)));
}

function kernelPage(groups, instances, sort, metrics) {
  const state = currentState();
  const matches = matching(groups, state.get("q") ?? "");
  if (!matches.length)
    return [empty(groups.length ? "No name has all of these words." : "There is no kernel here.")];
  const { shown, controls } = paged(matches, PAGE_SIZE);

  const heading = (name) => {
    const active = name === sort,
      falling = (name === "name") === state.has("reverse");
    return h(
      name === "name" ? "th.wide" : "th.number",
      { "aria-sort": active && (falling ? "descending" : "ascending") },
      h(
        "a",
        {
          id: `sort-${name}`,
          title: cube.metrics.get(name)?.help,
          href: link({ sort: name, reverse: active && !state.has("reverse") ? 1 : null }),
        },
        name,
        active && ` ${falling ? SIGNS.down : SIGNS.up}`,
      ),
    );
  };
  const row = (group) =>
    h(
      "tr",
      h(
        "td.wide",
        h(
          "a",
          { href: kernelLink(group.label), title: group.label },
          statusBadge(group),
          !isKernel(group.cells) && badge("function", "function"),
          listedName(group, instances),
        ),
      ),
      metrics.map((metric) => measureCell(group.cells, metric)),
    );

  const kernels = matches.filter((group) => isKernel(group.cells)).length,
    functions = matches.length - kernels;
  return [
    h(
      ".pager",
      h(
        "span",
        { role: "status" },
        plural(kernels, "kernel"),
        functions > 0 && ` and ${plural(functions, "device function")}`,
        cube.isDiff && sort !== "name" && `, by their change of ${sort}`,
      ),
      controls,
    ),
    withFittedNames(foldingTable(["name", ...metrics].map(heading), shown.map(row))),
    ...unknownNotes(
      shown.flatMap((group) => group.cells),
      metrics,
    ),
  ];
}

function isKernel(cells) {
  const copies = cube.columns["value copies"];
  return cells.some((cell) => copies[cell] > 1);
}

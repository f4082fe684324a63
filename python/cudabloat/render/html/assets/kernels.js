// The kernel table. It searches and sorts the data, and makes elements for one page alone.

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

let foldedNames;

function kernelsView(state) {
  const scope = currentScope(state),
    known = [...cube.metrics.keys()];
  const sort = chosen(
    state,
    "sort",
    [...known, "name"],
    chosen(state, "metric", known, "file_size"),
  );
  const metrics =
    sort === "name" || KERNEL_METRICS.includes(sort) ? KERNEL_METRICS : [...KERNEL_METRICS, sort];
  const groups = cube.groups(scope.cells, "kernel").filter((group) => group.code);
  if (sort === "name") groups.sort((a, b) => a.code - b.code);
  else ranked(groups, sort);
  if (state.has("reverse")) groups.reverse();

  const results = h("section.card.kernels");
  const show = () => results.replaceChildren(...kernelPage(groups, sort, metrics, currentState()));
  const oninput = (event) => {
    history.replaceState(null, "", link({ q: event.target.value || null }));
    show();
  };
  show();
  return [
    h(
      ".toolbar",
      breadcrumbs(scope),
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
    unknownNotes(scope.cells, metrics),
  ];
}

function matching(groups, text) {
  const words = text.toLowerCase().split(/\s+/).filter(Boolean);
  if (!words.length) return groups;
  foldedNames ??= cube.labels.kernel.map((name) => name?.toLowerCase());
  return groups.filter(({ code }) => words.every((word) => foldedNames[code].includes(word)));
}

function kernelPage(groups, sort, metrics, state) {
  const found = matching(groups, state.get("q") ?? "");
  if (!found.length)
    return [empty(groups.length ? "No name has all of these words." : "There is no kernel here.")];
  const pages = Math.ceil(found.length / PAGE_SIZE),
    page = Math.min(Math.max(parseInt(state.get("page")) || 1, 1), pages);
  const shown = found.slice((page - 1) * PAGE_SIZE, page * PAGE_SIZE),
    statuses = new Map(report.statuses);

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
          { href: kernelLink(group.label), title: group.label.slice(0, 1000) },
          statuses.has(group.label) && badge(statuses.get(group.label), statuses.get(group.label)),
          !isKernel(group.cells) && badge("function", "function"),
          nameElement(group),
        ),
      ),
      metrics.map((metric) => measureCell(group.cells, metric)),
    );
  const turn = (id, to, text) =>
    h("a.button", { id, href: to >= 1 && to <= pages && link({ page: to }) }, text);

  const kernels = found.filter((group) => isKernel(group.cells)).length,
    functions = found.length - kernels;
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
      pages > 1 && [
        h("span.muted", `page ${page} of ${WHOLE.format(pages)}`),
        turn("previous", page - 1, "Previous"),
        turn("next", page + 1, "Next"),
      ],
    ),
    table(["name", ...metrics].map(heading), shown.map(row)),
  ];
}

function isKernel(cells) {
  const copies = cube.columns["value copies"];
  return cells.some((cell) => copies[cell] > 1);
}

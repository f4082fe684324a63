// The first screen: the totals, the failures, and every target with its budgets.

function overviewView() {
  const gauges = report.targets.flatMap((target, t) =>
    target.gauges.map((gauge, g) => ({ target, gauge, id: `${t}.${g}` })),
  );
  const urgent = gauges.filter(({ gauge }) => ["failed", "unknown"].includes(gauge.status));
  const { heading = [], sheets = [], notes = [] } = report.changes ?? {};
  const remarks = [...heading.slice(2), ...notes];
  return [
    h(
      ".stats",
      statistic("File size", "file_size"),
      statistic("Device code", "device_size"),
      statistic("SASS, unpacked", "code_size"),
      statistic("Kernels", "kernels"),
      gauges.length > 0 && budgetStatistic(gauges.map(({ gauge }) => gauge.status)),
    ),
    remarks.length > 0 &&
      h(
        "ul.banner",
        remarks.map((remark) => h("li", capital(remark))),
      ),
    urgent.length > 0 && h(".failures", urgent.map(failureCard)),
    h(".columns", sheets.map(sheetCard)),
    card(
      plural(report.targets.length, "target"),
      report.targets.map(targetRow),
      !gauges.length &&
        h(
          "p.note",
          "No budget applies. ",
          h("code", "cudabloat check INPUT --suggest"),
          " prints some to start from.",
        ),
    ),
    !cube.isDiff &&
      h(
        ".columns",
        ["launched", "template", "source"].filter((name) => name in cube.labels).map(largestCard),
      ),
    unknownNotes(cube.all, ["kernels", "spills"]),
  ];
}

function statistic(title, metric) {
  return h(
    ".card.stat",
    { "data-metric": metric },
    h("small", title),
    measureElements(cube.all, metric),
  );
}

function budgetStatistic(statuses) {
  const count = (status) => statuses.filter((one) => one === status).length;
  const [failed, unknown, passed] = ["failed", "unknown", "passed"].map(count);
  return h(
    ".card.stat",
    h("small", "Budgets met"),
    h("span.figure", `${passed} of ${passed + failed + unknown}`),
    failed > 0 && badge("failed", `${failed} failed`),
    unknown > 0 && badge("unknown", `${unknown} unknown`),
  );
}

function failureLink(gauge, id) {
  return freshLink({
    view: "kernels",
    failure: id,
    sort: cube.metrics.has(gauge.metric) ? gauge.metric : null,
  });
}

function failureCard({ target, gauge, id }) {
  const contributor = ([[first, ...others], figure, kernel]) =>
    h(
      "tr",
      h(
        "td.wide",
        kernel
          ? h("a", { href: freshLink({ view: "kernel", kernel: token(kernel) }) }, first)
          : first,
      ),
      h("td.muted", others.join(` ${SIGNS.dot} `)),
      h("td.number", figure.replace("->", SIGNS.arrow)),
    );
  return h(
    `section.card.failure.${gauge.status}`,
    h("h2", badge(gauge.status), h("span", `${target.name}: ${gauge.message}`)),
    h("p.note", [gauge.reason, gauge.scope, gauge.place].filter(Boolean).join(` ${SIGNS.dot} `)),
    gauge.contributors.length > 0 &&
      h("table", h("tbody", gauge.contributors.slice(0, 4).map(contributor))),
    gauge.cells.length > 0 &&
      h("a.button", { href: failureLink(gauge, id) }, `Show the kernels behind it ${SIGNS.arrow}`),
  );
}

function targetRow(target, position) {
  const dimension = target.name === target.target ? "target" : "file";
  const scope = step({ dimension, label: target[dimension] }),
    { file_size, device_size, kernels } = target.figures;
  const [, cells] = cube.split(cube.where(cube.all, "file", cube.labels.file.indexOf(target.file)));
  return h(
    "article.target",
    h(
      ".about",
      h(
        "h3",
        h("a", { href: freshLink({ view: "treemap", in: scope }) }, target.name),
        target.status && badge(target.status),
      ),
      h(
        "p.note",
        target.file === target.name
          ? target.format
          : `${target.format} ${SIGNS.dot} ${target.file}`,
      ),
      h(
        "p",
        h("b.size", file_size),
        ` ${SIGNS.dot} device ${device_size} ${SIGNS.dot} `,
        h(
          "a",
          { href: freshLink({ view: "kernels", in: scope }) },
          `${kernels} kernel${kernels === "1" ? "" : "s"}`,
        ),
      ),
    ),
    h(
      ".details",
      architectureBar(cells, scope),
      target.gauges.map((gauge, n) => gaugeRow(gauge, `${position}.${n}`)),
    ),
  );
}

/** The target's bytes, by architecture. */
function architectureBar(cells, scope) {
  const groups = ranked(cube.groups(cells, "arch"), "file_size", ({ now }) => now.value);
  const ordered = [
    ...groups.filter((g) => g.code).sort(byArchitecture),
    ...groups.filter((g) => !g.code),
  ];
  return h(
    ".stack",
    ordered.map((group) => {
      const name = group.label ?? "host, other",
        text = `${name}: ${amount(group.weight, "bytes")}`;
      return h(
        `a.${group.code ? `hue${group.code % HUES}` : "none"}`,
        {
          href: freshLink({ view: "treemap", in: [scope, step(group)], metric: "file_size" }),
          title: text,
          "aria-label": text,
          style: { flex: `${group.weight} 1 0` },
        },
        h("span.long", name),
        h("span.short", name.replace(/^sm_/, "").replace(/^compute_.*/, "ptx")),
      );
    }),
  );
}

function gaugeRow(gauge, id) {
  const { status, used } = gauge,
    whole = Math.max(used ?? 1, 1);
  const bar =
    used === null
      ? h("span.note", gauge.usage || gauge.message)
      : h(
          ".meter",
          { role: "img", "aria-label": gauge.usage },
          h(".used", { style: { width: percent(Math.min(used, 1) / whole) } }),
          used > 1 && h(".over", { style: { width: percent(1 - 1 / whole) } }),
        );
  return h(
    `${gauge.cells.length ? "a" : ""}.gauge.${status}`,
    {
      href: gauge.cells.length > 0 && failureLink(gauge, id),
      title: [gauge.place, gauge.reason].filter(Boolean).join(": "),
    },
    h("span.what", h("b", gauge.title), " ", h("small", gauge.scope)),
    bar,
    h("span.usage", used !== null && gauge.usage),
    badge(status, gauge.slack ? "met, loosely" : undefined),
  );
}

function largestCard(dimension) {
  const groups = ranked(
    cube.groups(cube.all, dimension).filter((group) => group.code),
    "file_size",
  );
  const href = (group) => freshLink({ view: "treemap", in: step(group) });
  return (
    groups.length > 0 &&
    card(
      dimension === "launched" ? "Kernels for the traced GPU" : `Largest ${dimension}s`,
      barList(groups.slice(0, 8), "file_size", href),
    )
  );
}

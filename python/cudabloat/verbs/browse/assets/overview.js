// Shows the first screen: the failures or a diff's changes, the totals, and every target.

function overviewView() {
  const { heading = [], sheets = [], notes = [] } = report.changes ?? {};
  const scope = new Scope();
  const remarks = [...heading.slice(2), ...notes].filter(
    (remark) => !report.unfinished.includes(remark),
  );
  return [
    !cube.isDiff && verdictElements(),
    h(
      ".stats",
      statistic("File size", scope, "file_size"),
      statistic("Device code", scope, "device_size"),
      statistic("SASS, unpacked", scope, "code_size"),
      statistic("Kernels", scope, "kernels"),
      cube.metrics.has("compile_time") && statistic("Compile time", scope, "compile_time"),
      allVerdicts().some(isJudged) && budgetStatistic(),
    ),
    remarks.length > 0 &&
      h(
        "ul.banner",
        remarks.map((remark) => h("li", remark)),
      ),
    cube.isDiff && statusLinks(),
    h(".columns", sheets.map(changesCard)),
    cube.isDiff && verdictElements(),
    card(targetsTitle(), report.targets.map(targetRow)),
    !cube.isDiff &&
      h(
        ".columns",
        "launched" in cube.labels && largestCard(scope, "launched"),
        largestCard(scope, "template"),
        cube.metrics.has("compile_time") ? costliestSources(scope) : largestCard(scope, "source"),
      ),
    unknownNotes(scope.cells, cube.isDiff ? ["kernels"] : ["kernels", "spills"]),
  ];
}

function targetsTitle() {
  const parts = report.targets.filter((target) => target.linkedInto.length).length;
  const title = plural(report.targets.length - parts, "target");
  return parts ? `${title} and ${plural(parts, "part")}` : title;
}

function statistic(title, { cells }, metric) {
  return h(
    ".card.stat",
    { "data-metric": metric },
    h("small", title),
    measureElements(cells, metric),
  );
}

function statusLinks() {
  const links = CHANGES.flatMap((status) => {
    const count = report.changes.statuses.filter(([, how]) => how === status).length;
    const href = freshLink({ view: "kernels", status });
    return count ? [h("a.button", { href }, `${WHOLE.format(count)} ${status}`)] : [];
  });
  return links.length > 0 && h("p.statuses", "Kernels and device functions:", links);
}

function budgetStatistic() {
  const status = ["failed", "unknown"].find((wanted) =>
    report.targets.some((target) => target.status === wanted),
  );
  return h(
    `.card.stat.budgets.${status ?? "passed"}`,
    h("small", cube.isDiff ? "At the last build" : "Budgets"),
    h("b", report.budgets),
  );
}

function targetStep(target) {
  const dimension = target.name === target.target ? "target" : "file";
  return step({ dimension, label: target[dimension] });
}

function targetRow(target, position) {
  const scope = targetStep(target),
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
      target.linkedInto.length > 0 && h("p", badge("part", `part of ${target.linkedInto.join(", ")}`)),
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

/** Draw a target's bytes as a bar, with a segment for each architecture. */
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
        h("span.short", group.label?.replace(/^sm_/, "").replace(/^compute_.*/, "ptx") ?? "host"),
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

function largestCard(scope, dimension) {
  const groups = ranked(scope.labelled(dimension), "file_size");
  const href = (group) => freshLink({ view: "treemap", in: step(group), metric: "file_size" });
  return (
    groups.length > 0 &&
    card(
      dimension === "launched" ? "Kernels for the traced GPU" : `Largest ${dimension}s`,
      barList(groups.slice(0, FIRST_ROWS), "file_size", href),
      moreLink(
        groups.length - FIRST_ROWS,
        freshLink({ view: "treemap", by: dimension, metric: "file_size" }),
      ),
    )
  );
}

/** Rank the sources by the sum of their shares of the size and of the compile time. */
function costliestSources(scope) {
  const metrics = ["file_size", "compile_time"];
  const sources = scope.labelled("source").map((group) => ({
    group,
    values: metrics.map((metric) => cube.measure(group.cells, metric).now.value),
  }));
  const totals = metrics.map((_, n) => sources.reduce((sum, { values }) => sum + values[n], 0));
  const most = metrics.map((_, n) => Math.max(1, ...sources.map(({ values }) => values[n])));
  const cost = ({ values }) => values.reduce((sum, value, n) => sum + value / (totals[n] || 1), 0);
  sources.sort((a, b) => cost(b) - cost(a) || a.group.code - b.group.code);
  const row = ({ group, values }) =>
    h(
      "tr",
      h(
        "td.wide",
        h(
          "a",
          { href: freshLink({ view: "treemap", in: step(group) }), title: group.label },
          nameElement(group),
        ),
      ),
      metrics.map((metric, n) =>
        h(
          "td.number.mix",
          { "data-metric": metric, style: { "--share": percent(values[n] / most[n]) } },
          measureElements(group.cells, metric),
        ),
      ),
    );
  const header = [h("th", "source"), metrics.map((metric) => h("th.number", metric))];
  return (
    sources.length > 0 &&
    h(
      "section.card.costs",
      h("h2", "Sources that cost most in size and compile time"),
      withFittedNames(foldingTable(header, sources.slice(0, FIRST_ROWS).map(row))),
      moreLink(
        sources.length - FIRST_ROWS,
        freshLink({ view: "treemap", by: "source", metric: "compile_time" }),
      ),
      unknownNotes(scope.cells, ["compile_time"]),
    )
  );
}

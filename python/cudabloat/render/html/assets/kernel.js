// One kernel: its name, where it comes from, and what it takes on each architecture.

const ARCH_METRICS = ["file_size", "code_size", "copies", "registers", "stack", "spills", "shared"];
const MOST_SOURCES = 40;

function kernelView(state) {
  const code = codeOf("kernel", state.get("kernel"));
  if (code < 1) return empty("This page has no such kernel.");
  const name = cube.labels.kernel[code],
    cells = cube.where(cube.all, "kernel", code);
  const archs = cube.groups(cells, "arch").sort(byArchitecture),
    [template] = cube.groups(cells, "template");
  const status = new Map(report.statuses).get(name);
  const chips = (dimension) => {
    const groups = cube.groups(cells, dimension).filter((group) => group.code);
    const chip = (group) =>
      h("a.chip", { href: freshLink({ view: "kernels", in: step(group) }) }, group.label);
    return [
      h("dt", `${dimension}${groups.length > 1 ? "s" : ""}`),
      h(
        "dd",
        { "data-dimension": dimension },
        groups.length
          ? groups.slice(0, MOST_SOURCES).map(chip)
          : h("span.figure.unknown", "unknown"),
        groups.length > MOST_SOURCES && `and ${groups.length - MOST_SOURCES} more`,
      ),
    ];
  };
  const row = (arch) =>
    h(
      "tr",
      h("th", { scope: "row" }, arch.label),
      ARCH_METRICS.map((metric) => measureCell(arch.cells, metric)),
      h("td.occupancy", occupancyText(arch)),
    );

  const mix = card("Opcode mix", empty("Unpacking the counts"));
  cube.opcodeCounter().then((count) => mix.lastChild.replaceWith(opcodeTable(archs, count)));
  return [
    h(".toolbar", breadcrumbs(currentScope(state), { view: "kernels", kernel: null })),
    h(
      "section.card.identity",
      h(
        "h1",
        nameElement(template),
        status && badge(status, status),
        !isKernel(cells) && badge("function", "device function"),
      ),
      h("pre.signature", { tabindex: 0, "aria-label": "Full name" }, brokenName(name)),
      h("dl", ["source", "target", "template"].map(chips)),
    ),
    card(
      "By architecture",
      table(
        [
          h("th", "arch"),
          ARCH_METRICS.map((metric) => h("th.number", metric)),
          h("th", "occupancy"),
        ],
        archs.map(row),
      ),
      unknownNotes(cells, ARCH_METRICS),
      h(
        "p.note",
        "Sizes and opcodes add up over the copies. Occupancy is the theoretical one, before any dynamic shared memory.",
      ),
    ),
    sourceCards(name),
    mix,
  ];
}

function occupancyText({ label, cells }) {
  const [, now] = cube.split(cells),
    [worst] = cube.occupancy(now);
  if (!label.startsWith("sm_")) return h("span.muted", "decided when the driver compiles it");
  if (!isKernel(now)) return null;
  if (!worst) return h("span.figure.unknown", "unknown for this GPU");
  const limit = worst.limited_by.length
    ? `limited by ${worst.limited_by.join(" and ")}`
    : "not limited";
  return [
    h(".meter", h(".used", { style: { width: `${worst.percent}%` } })),
    h("b", `${worst.percent}%`),
    ` ${limit} `,
    h(
      "small",
      `${plural(worst.blocks, "block")} of ${worst.threads} threads${worst.declared ? "" : " (assumed)"}`,
    ),
  ];
}

function opcodeTable(archs, count) {
  const columns = archs
    .filter(({ label }) => label.startsWith("sm_"))
    .map(({ label, cells }) => {
      const [before, now] = cube.split(cells).map(count);
      return { label, before, now, total: [...now.values()].reduce((sum, n) => sum + n, 0) };
    });
  const weights = new Map();
  for (const [name, n] of columns.flatMap(({ before, now }) => [...before, ...now])) {
    weights.set(name, (weights.get(name) ?? 0) + n);
  }
  if (!weights.size)
    return empty(columns.length ? "The opcodes of these GPUs are unknown." : "There is no SASS.");
  const most = Math.max(
    ...columns.map(({ now, total }) => Math.max(0, ...now.values()) / (total || 1)),
  );
  const cell =
    (name) =>
    ({ before, now, total }) => {
      const n = now.get(name) ?? 0;
      return h(
        "td.number.mix",
        { title: share(n, total), style: { "--share": percent(n / (total * most || 1)) } },
        n > 0 && WHOLE.format(n),
        cube.isDiff && changeElement(n - (before.get(name) ?? 0), "count"),
      );
    };
  const row = ([name]) =>
    h(
      "tr",
      h("th", { scope: "row" }, name === "?" ? h("span.figure.unknown", "unknown") : name),
      columns.map(cell(name)),
    );
  return h(
    ".opcodes",
    table(
      [h("th", "mnemonic"), columns.map(({ label }) => h("th.number", label))],
      [...weights].sort((a, b) => b[1] - a[1]).map(row),
    ),
  );
}

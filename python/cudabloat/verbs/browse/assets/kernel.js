// Shows one kernel: its name, where it comes from, and what it takes on each architecture.

const ARCH_METRICS = [
  "file_size",
  "code_size",
  "copies",
  "registers",
  "stack",
  "spills",
  "shared",
  "max_block",
];
const MOST_SOURCES = 40;

function kernelView(state) {
  const code = codeOf("kernel", state.get("kernel"));
  if (code < 1) return empty("This page has no such kernel.");
  const scope = new Scope(state),
    name = cube.labels.kernel[code];
  const cells = cube.where(scope.shipped, "kernel", code),
    toolbar = h(".toolbar", breadcrumbs(scope));
  if (!cells.length) return [toolbar, empty("This kernel is not within the zoom.")];
  const compared = scope.compared(cells);
  const archs = cube.groups(cells, "arch").sort(byArchitecture);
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
        moreLink(
          groups.length - MOST_SOURCES,
          link({
            view: "treemap",
            kernel: null,
            in: [...state.getAll("in"), step({ dimension: "kernel", label: name })],
            by: dimension,
          }),
        ),
      ),
    ];
  };
  const row = (arch) => {
    const presence = cube.presence(arch.cells);
    return h(
      "tr",
      h("th", { scope: "row" }, arch.label, presence && badge(presence, presence)),
      ARCH_METRICS.map((metric) => measureCell(arch.cells, metric)),
      h("td.occupancy", occupancyText(arch)),
    );
  };
  const total = h(
    "tr.total",
    h("th", { scope: "row" }, compared.length < cells.length ? "on both sides" : "all"),
    ARCH_METRICS.map((metric) => measureCell(compared, metric)),
    h("td"),
  );

  const mix = card("Opcode mix", empty("Unpacking the counts"));
  cube.opcodeCounter().then((count) => mix.lastChild.replaceWith(opcodeTable(archs, count)));
  return [
    toolbar,
    h(
      "section.card.identity",
      h(
        "h1",
        nameElement({ dimension: "kernel", code, label: name }),
        statusBadge({ code, cells: compared }),
        !isKernel(cells) && badge("function", "device function"),
      ),
      h("pre.signature", { tabindex: 0, "aria-label": "Full name" }, brokenName(name)),
      h("dl", ["source", "target", "template"].map(chips)),
    ),
    card(
      "By architecture",
      foldingTable(
        [
          h("th", "arch"),
          ARCH_METRICS.map((metric) => h("th.number", metric)),
          h("th", "occupancy"),
        ],
        [archs.map(row), total],
      ),
      unknownNotes(cells, ARCH_METRICS),
      h(
        "p.note",
        "Sizes and opcodes add up over the copies. Occupancy is the theoretical one, before any dynamic shared memory.",
      ),
    ),
    sourceCards(cells),
    mix,
  ];
}

function occupancyText({ label, cells }) {
  const [before, now] = cube.split(cells),
    [former] = cube.occupancy(before),
    [worst] = cube.occupancy(now);
  if (!label.startsWith("sm_")) return h("span.muted", "decided when the driver compiles it");
  if (!isKernel(now)) return null;
  if (!worst) return h("span.figure.unknown", "unknown for this GPU");
  // Where nothing else limits it, whole blocks of this size leave some warps unused.
  const limits = worst.limited_by.join(" and ") || "the size of a block";
  const limit = worst.percent < 100 ? `limited by ${limits}` : "not limited";
  return [
    h(".meter", h(".used", { style: { width: `${worst.percent}%` } })),
    former && former.percent !== worst.percent && `${former.percent}% ${SIGNS.arrow} `,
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
      const total = [...now.values()].reduce((sum, n) => sum + n, 0);
      const sides = cube.measure(cells, "instructions");
      return { label, before, now, total, cause: sides.now.cause ?? sides.before.cause };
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
    ({ before, now, total, cause }) => {
      if (cause) return h("td.number", figureElement({ value: null, cause }, "instructions"));
      const n = now.get(name) ?? 0;
      return h(
        "td.number.mix",
        { title: share(n, total), style: { "--share": percent(n / (total * most || 1)) } },
        n > 0 && WHOLE.format(n),
        cube.isDiff && changeElement(n - (before.get(name) ?? 0), "instructions"),
      );
    };
  const row = (name) =>
    h(
      "tr",
      h("th", { scope: "row" }, name === "?" ? h("span.figure.unknown", "unknown") : name),
      columns.map(cell(name)),
    );
  return h(
    ".opcodes",
    table(
      [h("th", "mnemonic"), columns.map(({ label }) => h("th.number", label))],
      [...weights.keys()].sort((a, b) => weights.get(b) - weights.get(a)).map(row),
    ),
  );
}

// Shows a kernel's source lines, with the bytes and spills of each.

function sourceCards(cells) {
  const shown = new Set(cells);
  const listings = report.sources
    .map((listing) => ({ ...listing, cells: listing.cells.filter((cell) => shown.has(cell)) }))
    .filter((listing) => listing.cells.length);
  if (!listings.length)
    return (
      report.sources.length > 0 &&
      h("p.note", "This page has no source lines for this kernel. cudabloat explain shows them.")
    );
  // Copies that were compiled differently have a listing each, so the titles say whose it is.
  const origins = ["target", "file", "member", "source"];
  const title = (listing) => {
    const alike = listings.filter(({ arch }) => arch === listing.arch);
    const labels = (some, dimension) =>
      cube.groups(some.cells, dimension).map(labelText).join(", ");
    const origin = origins.find((dimension) =>
      alike.some((other) => labels(other, dimension) !== labels(listing, dimension)),
    );
    return `Source lines for ${listing.arch}${origin ? ` in ${labels(listing, origin)}` : ""}`;
  };
  return listings.map((listing) =>
    card(
      title(listing),
      listing.cap && h("p.cap", `${listing.cap}.`),
      sourceTable(listing.lines),
      listing.more > 0 &&
        h("p.note", `And ${plural(listing.more, "smaller line")}, which cudabloat explain shows.`),
      listing.lines.some((line) => line[5] === null) &&
        h(
          "p.note",
          report.hasSourceText
            ? "A line has no text where its file is missing, or has changed since the build."
            : "This page holds no source text. That of cudabloat browse does.",
        ),
    ),
  );
}

function sourceTable(lines) {
  const most = (column) => Math.max(1, ...lines.map((line) => line[column] ?? 0));
  const [mostCode, mostSpills] = [most(3), most(4)];
  const bar = (kind, amount, largest) =>
    h(
      `td.number.mix.${kind}`,
      { style: { "--share": percent((amount ?? 0) / largest) } },
      amount === null
        ? h("span.figure.unknown", "unknown")
        : amount > 0 && `${WHOLE.format(amount)} B`,
    );
  const rows = lines.flatMap(([file, line, inlined, size, spills, text], index) => {
    const [lastFile, lastLine, lastFunction] = lines[index - 1] ?? [];
    const isNew = file !== lastFile || inlined !== lastFunction;
    return [
      isNew && h("tr.function-head", h("th", { colspan: 4 }, file, h("small", inlined))),
      h(
        !isNew && line > lastLine + 1 ? "tr.after-gap" : "tr",
        bar("code", size, mostCode),
        bar("spills", spills, mostSpills),
        h("th.number", { scope: "row" }, String(line)),
        h("td.text", text),
      ),
    ];
  });
  const head = [h("th.number", "code_size"), h("th.number", "spills"), h("th.number", "line")];
  return h(".source", table([head, h("th", "text")], rows));
}

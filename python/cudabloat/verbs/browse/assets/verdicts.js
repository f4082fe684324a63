// Shows what the budgets found: the failures, and then what could not be checked.

const MOST_CONTRIBUTORS = 4;
const MOST_NAMED_TARGETS = 4;

/** List each gauge with its target, and with the id by which a link names it. */
const allVerdicts = () =>
  report.targets.flatMap((target, t) =>
    target.gauges.map((gauge, g) => ({ target, gauge, id: `${t}.${g}` })),
  );

const isJudged = ({ gauge }) => !["skipped", "unmatched"].includes(gauge.status);
const groupsBy = (items, key) => [...Map.groupBy(items, key).values()];
const distinctBy = (items, key) => groupsBy(items, key).map(([first]) => first);

/** Group the verdicts of one status that read the same, as each such group is one card. */
function equalVerdicts(status) {
  return groupsBy(
    allVerdicts().filter(({ gauge }) => gauge.status === status && !gauge.lacks_baseline),
    ({ gauge }) => JSON.stringify([gauge.message, gauge.scope, gauge.reason]),
  );
}

function verdictElements() {
  const verdicts = allVerdicts();
  if (!verdicts.some(isJudged))
    return !report.unfinished.length && unguardedBanner(verdicts.length > 0);
  const cards = ["failed", "unknown"].flatMap(equalVerdicts).map(failureCard);
  const unchecked = verdicts.filter(({ gauge }) => gauge.lacks_baseline);
  const lack = cube.isDiff
    ? "That build had no baseline, so it did not check the growth of"
    : "There is no baseline, so growth is not checked for";
  return [
    cube.isDiff &&
      h(
        "section.origin",
        h("h2", "Budgets"),
        h("p.note", "These are the verdicts of the new side's last build, not of this comparison."),
      ),
    cards.length > 0 && h(".failures", cards),
    unchecked.length > 0 && h("p.banner.unknown.unchecked", `${lack} ${targetNames(unchecked)}.`),
  ];
}

function unguardedBanner(hasBudgets) {
  const advice = hasBudgets
    ? "Every budget was skipped or selects nothing, as each target shows below."
    : [
        "No build has checked a budget on this code. ",
        h("code", "cudabloat check INPUT --suggest"),
        " prints some to start from.",
      ];
  return h("p.banner.unguarded", h("span", h("b", "Nothing is guarded."), " ", advice));
}

function targetNames(verdicts) {
  const names = [...new Set(verdicts.map(({ target }) => target.name))];
  const named = names.slice(0, MOST_NAMED_TARGETS).join(", "),
    rest = names.length - MOST_NAMED_TARGETS;
  return rest > 0 ? `${named} and ${WHOLE.format(rest)} more` : named;
}

function failureLink(gauge, id) {
  return freshLink({
    view: "kernels",
    failure: id,
    sort: cube.metrics.has(gauge.metric) ? gauge.metric : null,
  });
}

function failureCard(verdicts) {
  const { status, message, reason, scope } = verdicts[0].gauge;
  const places = new Set(verdicts.map(({ gauge }) => gauge.place));
  // A library and the target that links it have the same kernels.
  const contributors = distinctBy(
    verdicts.flatMap(({ target, gauge }) => gauge.contributors.map((row) => ({ ...row, target }))),
    ({ labels, amount: figure }) => JSON.stringify([labels, figure]),
  );
  const listed = contributors.slice(0, MOST_CONTRIBUTORS);
  const rest = contributors.reduce((sum, { more }) => sum + 1 + more, -listed.length);
  const linked = distinctBy(
    verdicts.filter(({ gauge }) => gauge.cells.length > 0),
    ({ target }) => target,
  );
  const button = ({ target, gauge, id }) =>
    h(
      "a.button",
      { href: failureLink(gauge, id) },
      `Show the kernels ${linked.length > 1 ? `of ${target.name}` : "behind it"} ${SIGNS.arrow}`,
    );
  return h(
    `section.card.failure.${status}`,
    h("h2", badge(status), h("span", `${targetNames(verdicts)}: ${message}`)),
    h("p.note", [reason, scope, ...places].filter(Boolean).join(` ${SIGNS.dot} `)),
    listed.length > 0 && withFittedNames(h("table", h("tbody", listed.map(contributorRow)))),
    rest > 0 && h("p.note", `and ${WHOLE.format(rest)} more`),
    linked.length > 0 && h("p.buttons", linked.map(button)),
  );
}

function contributorRow({ target, labels, amount: figure, dimensions, codes }) {
  const groups = dimensions
    .map((dimension, n) => ({ dimension, code: codes[n] }))
    .filter(({ code }) => code)
    .map((group) => ({ ...group, label: cube.labels[group.dimension][group.code] }));
  const first = groups.find(({ dimension }) => dimension === "kernel") ?? groups[0];
  const position = first ? dimensions.indexOf(first.dimension) : 0;
  const isKernel = first?.dimension === "kernel";
  const hasKernels = !["variable", ...OF_HOST].includes(first?.dimension);
  const href = freshLink({
    view: isKernel ? "kernel" : hasKernels ? "kernels" : "treemap",
    in: [targetStep(target), ...groups.filter((group) => group.dimension !== "kernel").map(step)],
    kernel: isKernel ? token(first.label) : null,
  });
  return h(
    "tr",
    h("td.wide", first ? h("a", { href, title: first.label }, nameElement(first)) : labels[0]),
    h("td.muted", h(".prose", labels.filter((_, n) => n !== position).join(` ${SIGNS.dot} `))),
    h("td.number", figure.replace("->", SIGNS.arrow)),
  );
}

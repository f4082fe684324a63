// Shows the treemap, with two levels of the current scope. A click adds a step to the scope.

const HUES = 8;
const LEVELS = ["target", "member", "arch", "source", "namespace", "template", "kernel"];
const BELOW = {
  target: ["member", "source", "template"],
  file: ["member", "source", "template"],
  member: ["source", "template"],
  namespace: ["template"],
  template: ["kernel"],
  kernel: ["arch"],
  content: ["template", "arch", "host_template"],
  variable: ["source", "arch"],
  host_source: ["host_template", "host_symbol"],
  host_template: ["host_symbol", "host_source"],
};
// Smaller tiles are merged, which bounds the number of elements whatever the size of the data.
const SMALLEST_TILE = 260,
  LEAST_TILES = 300,
  MOST_LISTED = 100,
  HEADING = 22,
  LINE = 15;

function treemapView(state) {
  const scope = new Scope(state),
    { cells } = scope;
  const others = Object.keys(cube.labels).filter((name) => !LEVELS.includes(name));
  const levels = [...LEVELS, ...others].filter((name) => cube.labels[name].length > 1);
  const by = chosen(state, "by", levels, firstLevel(scope));
  const isOfHost = [by, ...scope.steps.map((zoom) => zoom.dimension)].some((level) =>
    OF_HOST.includes(level),
  );
  const usualMetric = isOfHost ? "host_size" : "device_size";
  const metric = chosen(state, "metric", [...cube.metrics.keys()], usualMetric);
  // A kernel's tile needs its room for the name.
  const usualThen = by === "kernel" ? "nothing" : nextLevel(cells, by);
  const then = chosen(state, "then", [...levels, "nothing"], usualThen);
  const byChange = cube.isDiff && state.get("area") === "change";
  const weigh = ({ now, before, growth }) =>
    byChange ? Math.abs(growth) : Math.max(now.value, before.value);
  const groups = ranked(scope.groups(by), metric, weigh);
  const listed = [...groups, ...ranked(scope.parts(by), metric, weigh)];
  const { shown, controls } = paged(listed, MOST_LISTED);
  const zoom = (...path) => {
    const last = path.at(-1);
    const steps = [...state.getAll("in"), ...path.map(step)];
    if (last.dimension === "kernel" && last.code)
      return link({ view: "kernel", kernel: token(last.label), in: steps.slice(0, -1) });
    const isNext = path.length === 1 && last.code && last.dimension === by;
    const next = isNext && then !== "nothing" && then !== by ? then : null;
    return link({ in: steps, by: next, then: null });
  };

  const map = h(".treemap", { role: "group", "aria-label": "Treemap", onkeydown: moveInTreemap });
  new ResizeObserver(
    ([
      {
        contentRect: { width, height },
      },
    ]) => {
      if (!width) return;
      const tiles = drawLevel(groups, { x: 0, y: 0, width, height }, [], {
        scope,
        metric,
        then,
        weigh,
        zoom,
      });
      map.replaceChildren(
        ...(tiles.length
          ? tiles
          : [empty(`Nothing here has any ${byChange ? "change of " : ""}${metric}.`)]),
      );
      fitTiles(map);
    },
  ).observe(map);

  const choices = levels
    .filter((name) => [by, then].includes(name) || cube.varies(cells, name))
    .map((name) => [name, titleOf(name)]);
  return [
    h(
      ".toolbar",
      breadcrumbs(scope),
      select("by", "Group by", by, choices, (value) => ({ by: value, then: null })),
      select(
        "then",
        "then",
        then === by ? "nothing" : then,
        [...choices.filter(([name]) => name !== by), ["nothing", "nothing"]],
        (value) => ({ by, then: value }),
      ),
      select(
        "metric",
        "Metric",
        metric,
        [...cube.metrics.keys()].map((name) => [name, name]),
        (value) => ({ metric: value }),
      ),
      cube.isDiff &&
        select(
          "area",
          "Area",
          byChange ? "change" : "size",
          [
            ["size", "larger of old and new"],
            ["change", "change"],
          ],
          (value) => ({ area: value }),
        ),
    ),
    uncomparedNote(scope),
    h(
      ".split",
      map,
      h(
        "aside.card",
        h(
          ".stat",
          { "data-metric": metric },
          h("small", cube.metrics.get(metric).help.replaceAll("`", "")),
          measureElements(cells, metric),
        ),
        cube.isDiff &&
          h(
            "p.legend",
            h("span.grew", `${SIGNS.up} grew`),
            h("span.shrank", `${SIGNS.down} shrank`),
            h("span.none", "same"),
          ),
        unknownNotes(cells, [metric]),
        causeNotes(report.unknownLabels[by]),
        barList(shown, metric, zoom, instanceNames(listed, scope.steps)),
        controls && h(".pager", controls),
        h("a.button", { href: link({ view: "kernels" }) }, `List these kernels ${SIGNS.arrow}`),
      ),
    ),
  ];
}

function fitTiles(map) {
  const levels = [map, ...map.querySelectorAll(".parent")];
  fitNames(levels.map((level) => [...level.querySelectorAll(":scope > .tile > a > [data-name]")]));
  // Half of a figure would mislead, so one that does not fit is hidden.
  const bottom = (element) => element.getBoundingClientRect().bottom;
  const isCut = (value) => overflows(value) || bottom(value) > bottom(value.parentElement);
  for (const value of [...map.querySelectorAll(".value")].filter(isCut)) value.classList.add("cut");
}

/** Choose the first level. Grouping by function would hide bytes that are mostly outside any. */
function firstLevel({ cells, steps }) {
  const level = nextLevel(cells, steps.at(-1)?.dimension);
  if (!["namespace", "template", "kernel"].includes(level) || !cube.varies(cells, "content"))
    return level;
  const size = (some) => cube.measure(some, "device_size").now.value;
  return size(cube.where(cells, level, 0)) > size(cells) / 2 ? "content" : level;
}

/** Choose the most useful dimension below `above` in which `cells` differ. */
function nextLevel(cells, above) {
  const usual = above ? (BELOW[above] ?? []) : ["target", "member", "namespace"];
  // The members of a JIT cache are named by hashes, which tell the reader nothing.
  const isCache = report.targets.every(({ format }) => format === "JIT cache");
  const choices = [...usual, "template", "kernel", "content", "arch", "source"].filter(
    (name) => !(isCache && name === "member"),
  );
  return choices.find((name) => name !== above && cube.varies(cells, name)) ?? "kernel";
}

/** Make the tiles of `groups`. Inside a tile, make none if most of it would be merged. */
function drawLevel(groups, box, path, options) {
  const weightOf = (some) => some.reduce((sum, group) => sum + group.weight, 0);
  const sized = groups.filter((group) => group.weight > 0).sort((a, b) => b.weight - a.weight),
    total = weightOf(sized);
  const least = (SMALLEST_TILE * total) / (box.width * box.height);
  const items = sized.filter(
    (group, n) => group.weight >= least || (!path.length && n < LEAST_TILES),
  );
  const rest = sized.slice(items.length);
  if (path.length && weightOf(rest) > total * 0.6) return [];
  const names = tileNames(items, instanceNames(groups, [...options.scope.steps, ...path]));
  if (rest.length) {
    const page = Math.floor(groups.indexOf(rest[0]) / MOST_LISTED) + 1;
    items.push({ rest, page, weight: weightOf(rest) });
  }
  return squarify(
    items.map((item) => item.weight),
    box,
  ).map((place, n) => {
    const item = items[n];
    const element = item.rest
      ? restTile(item, path, options)
      : tile(item, names[n], place, path, options);
    if (!cube.isDiff && !path.length && !item.rest)
      element.classList.add(item.code ? `hue${n % HUES}` : "none");
    element.classList.toggle("tiny", place.width < 44 || place.height < 22);
    for (const [side, key] of Object.entries({
      left: "x",
      top: "y",
      width: "width",
      height: "height",
    })) {
      element.style[side] = `${place[key]}px`;
    }
    return element;
  });
}

/** Make the tiles' names, without what their parent or the breadcrumbs have said already. */
function tileNames(items, instances) {
  const functions = new Set(items.filter(isFunction).map(labelText));
  const texts = whereUnique(items.map(labelText), (text) =>
    functions.has(text) ? text.replace(NAMESPACES, "") : text,
  );
  return items.map((item, n) =>
    instances.has(item) ? instanceElement(instances.get(item)) : nameElement(item, texts[n]),
  );
}

function restTile({ rest, page }, path, { zoom }) {
  const href = path.length ? zoom(...path) : link({ page });
  return h(
    "a.tile.rest",
    { href, tabindex: -1 },
    h("span.name", `${WHOLE.format(rest.length)} more`),
  );
}

function tile(group, name, box, path, options) {
  const { scope, metric, then, weigh, zoom } = options,
    { now, before, growth } = group.measure,
    unit = unitOf(metric);
  const figures = [figureText(now, unit), changeText(growth, unit)].filter(Boolean);
  const anchor = h(
    "a",
    {
      href: zoom(...path, group),
      tabindex: path.length > 0 && -1,
      // A browser may cut a very long tooltip, so the figures come first.
      title: `${figures.join("  ")}\n${group.label ?? labelText(group)}`,
    },
    name,
    figures.map((figure) => h("span.value", figure)),
  );

  const fits = !path.length && then !== "nothing" && box.width > 80 && box.height > 3 * HEADING;
  const levels = [then, ...(then === "template" ? BELOW.template : []), "content", "arch"];
  const below = fits && levels.find((level) => cube.varies(group.cells, level));
  const parts = below ? ranked(scope.groups(below, group.cells), metric, weigh) : [];
  const inner = drawLevel(
    parts,
    { x: 2, y: HEADING, width: box.width - 6, height: box.height - HEADING - 4 },
    [group],
    options,
  );
  if (parts.length && !inner.length)
    anchor.append(h("span.value.count", plural(parts.length, titleOf(below))));
  const element = h(inner.length ? ".tile.parent" : ".tile", anchor, inner);
  const lines = inner.length ? 1 : Math.floor((box.height - HEADING) / LINE);
  element.style.setProperty("--lines", String(Math.max(lines, 1)));

  if (cube.isDiff) {
    element.classList.add(growth > 0 ? "grew" : growth < 0 ? "shrank" : "none");
    element.style.setProperty(
      "--strength",
      String(Math.sqrt(Math.abs(growth) / Math.max(now.value, before.value))),
    );
  }
  element.classList.toggle("uncertain", Boolean(now.cause ?? before.cause));
  return element;
}

/** Move the focus to the nearest tile in the direction of an arrow key. */
function moveInTreemap(event) {
  const direction = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[
    event.key
  ];
  if (!direction || event.altKey) return;
  event.preventDefault();
  const from = event.target.getBoundingClientRect();
  const distance = (anchor) => {
    const to = anchor.getBoundingClientRect();
    const gaps = [
      [to.left - from.right, from.left - to.right],
      [to.top - from.bottom, from.top - to.bottom],
    ];
    const [along, across] = direction[0] ? gaps : gaps.reverse();
    const ahead = along[direction[0] + direction[1] > 0 ? 0 : 1];
    return ahead < -1 ? Infinity : ahead + 3 * Math.max(...across, -10);
  };
  const anchors = [...event.currentTarget.querySelectorAll("a")].map((anchor) => [
    distance(anchor),
    anchor,
  ]);
  const [least, nearest] = anchors.reduce((best, pair) => (pair[0] < best[0] ? pair : best));
  if (least < Infinity) nearest.focus();
}

// Unpacks the cells that cube.py packs, and takes sums and extremes over them. A set of cells is an
// array of their numbers, in rising order.

async function unpack(id) {
  const text = document.getElementById(id).textContent;
  const binary = atob(text),
    deflated = new Uint8Array(binary.length);
  for (let n = 0; n < binary.length; n++) deflated[n] = binary.charCodeAt(n);
  const stream = new Blob([deflated]).stream().pipeThrough(new DecompressionStream("deflate"));
  const bytes = new Uint8Array(await new Response(stream).arrayBuffer());
  let position = bytes.indexOf(10) + 1;
  const header = JSON.parse(new TextDecoder().decode(bytes.subarray(0, position)));
  const columns = {};
  for (const [name, length, depth] of header.layout) {
    const start = position;
    position += length * depth;
    // Most views need few columns, so each is put together on first use.
    Object.defineProperty(columns, name, {
      configurable: true,
      get() {
        const value = joinBytes(bytes.subarray(start), length, depth);
        return Object.defineProperty(this, name, { value })[name];
      },
    });
  }
  return { ...header, columns };
}

function joinBytes(bytes, length, depth) {
  const column = depth < 4 ? new Int32Array(length) : new Float64Array(length);
  for (let byte = 0; byte < depth; byte++) {
    const factor = 256 ** byte,
      offset = byte * length;
    for (let n = 0; n < length; n++) column[n] += bytes[offset + n] * factor;
  }
  return column;
}

class Cube {
  constructor({ labels, metrics, sides, columns, occupancies, shortLabels }) {
    this.labels = labels;
    this.shortLabels = shortLabels;
    this.columns = columns;
    this.occupancies = occupancies;
    this.counter = null;
    this.metrics = new Map(metrics.map((metric) => [metric.name, metric]));
    this.isDiff = sides.length > 2;
    this.firstNew = sides.at(-2);
    this.all = Array.from({ length: sides.at(-1) }, (_, cell) => cell);
    this.comparedArchs = this.#comparedArchs();
  }

  /** Return the codes of the architectures that both sides have, or of all if they share none. */
  #comparedArchs() {
    const codes = this.codes("arch");
    const [before, now] = this.split(this.all).map(
      (cells) => new Set(cells.map((cell) => codes[cell]).filter(Boolean)),
    );
    const common = [...now].filter((code) => before.has(code));
    return new Set(common.length ? common : [...before, ...now]);
  }

  /** Tell whether all these cells belong to libraries that are linked into other targets. */
  areParts(cells) {
    const isPart = this.columns["is part"];
    return cells.length > 0 && cells.every((cell) => isPart[cell]);
  }

  /** Return "added" or "removed" if a diff has these cells on one side only. */
  presence(cells) {
    if (!this.isDiff || !cells.length) return null;
    if (cells[0] >= this.firstNew) return "added";
    return cells.at(-1) < this.firstNew ? "removed" : null;
  }

  codes(dimension) {
    return this.columns[`label ${dimension}`];
  }

  where(cells, dimension, code) {
    const codes = this.codes(dimension);
    return cells.filter((cell) => codes[cell] === code);
  }

  varies(cells, dimension) {
    const codes = this.codes(dimension);
    return cells.some((cell) => codes[cell] !== codes[cells[0]]);
  }

  /** Return `{ dimension, code, label, cells }` for each label. The code 0 is for no label. */
  groups(cells, dimension) {
    const codes = this.codes(dimension),
      labels = this.labels[dimension],
      groups = new Map();
    for (const cell of cells) {
      const code = codes[cell];
      if (!groups.has(code)) groups.set(code, { dimension, code, label: labels[code], cells: [] });
      groups.get(code).cells.push(cell);
    }
    return [...groups.values()];
  }

  /** Return the old and the new cells. Outside a diff all are new. */
  split(cells) {
    const first = this.isDiff ? cells.findIndex((cell) => cell >= this.firstNew) : 0;
    return first < 0
      ? [cells, []]
      : first
        ? [cells.slice(0, first), cells.slice(first)]
        : [[], cells];
  }

  /** Return `{ now, before, growth }`, of which the first two are figures. */
  measure(cells, name) {
    const [before, now] = this.split(cells).map((side) =>
      this.#figure(side, this.metrics.get(name)),
    );
    const known = this.isDiff && [before, now].every(({ cause, value }) => !cause && value !== null);
    return { now, before, growth: known ? now.value - before.value : 0 };
  }

  #figure(cells, { name, rollup, causes, counts_distinct_kernels }) {
    // Values are stored one higher, so that 0 can stand for "does not apply".
    const values = this.columns[`value ${name}`],
      unknown = this.columns[`cause ${name}`];
    let value = 0;
    if (rollup === "maximum") {
      for (const cell of cells) value = Math.max(value, values[cell]);
      value = value ? value - 1 : null;
    } else if (rollup === "minimum") {
      for (const cell of cells) {
        if (values[cell] && (!value || values[cell] < value)) value = values[cell];
      }
      // If any cell is unknown, the known ones give no lower bound for the minimum.
      value = value && !cells.some((cell) => unknown?.[cell]) ? value - 1 : null;
    } else if (counts_distinct_kernels) {
      const codes = this.codes("kernel");
      value = new Set(cells.filter((cell) => values[cell] > 1).map((cell) => codes[cell])).size;
    } else {
      for (const cell of cells) value += values[cell] - 1;
    }
    const unknownCell = unknown && cells.find((cell) => unknown[cell]);
    return { value, cause: unknownCell === undefined ? null : causes[unknown[unknownCell]] };
  }

  /** List the distinct causes for which a metric is unknown among `cells`. */
  causes(cells, name) {
    const unknown = this.columns[`cause ${name}`];
    const codes = unknown ? new Set(cells.map((cell) => unknown[cell])) : [];
    return [...codes].filter(Boolean).map((code) => this.metrics.get(name).causes[code]);
  }

  /** List the distinct occupancies among `cells`, the lowest first. */
  occupancy(cells) {
    const distinct = new Set(cells.map((cell) => this.occupancies[this.columns.occupancy[cell]]));
    return [...distinct].filter(Boolean).sort((a, b) => a.percent - b.percent);
  }

  /** Return a function that takes cells, and returns a Map of their counts by mnemonic. */
  async opcodeCounter() {
    this.counter ??= unpack("opcodes").then(({ mnemonics, columns }) => {
      const starts = [0];
      for (const length of columns.lengths) starts.push(starts.at(-1) + length);
      return (cells) => {
        const counts = new Map();
        for (const cell of cells) {
          for (let n = starts[cell]; n < starts[cell + 1]; n++) {
            const name = mnemonics[columns.mnemonics[n]];
            counts.set(name, (counts.get(name) ?? 0) + columns.counts[n]);
          }
        }
        return counts;
      };
    });
    return this.counter;
  }
}

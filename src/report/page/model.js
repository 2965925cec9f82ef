// A method's data, its tree of modules, and its chart of memory.

const report = JSON.parse(document.getElementById("data").textContent);
const BACKENDS = report.backends;
const DELEGATE = report.workspaceBackend;

// A row holds the ids of its layer's strings, those of its other `texts`, and then its `numbers`.
function unpack(rows, texts = [], numbers = []) {
  const names = ["module", "op", "source", ...texts];
  return rows.map((row) => {
    const fields = {};
    names.forEach((name, k) => (fields[name] = report.strings[row[k]]));
    numbers.forEach((name, k) => (fields[name] = Number(row[names.length + k])));
    return fields;
  });
}

function groupBy(rows, key) {
  const groups = new Map();
  for (const row of rows) groups.get(key(row))?.push(row) ?? groups.set(key(row), [row]);
  return groups;
}

// Unpacks the lists, and gives each op what the other lists say about its layer.
function readMethod(packed) {
  const q = packed.quantization;
  const method = {
    ...packed,
    ops: unpack(packed.ops, ["backend", "kind", "type"], ["call", "weights", "planned", "workspace", "cost"]),
    fallbacks: unpack(packed.fallbacks, ["reason"]),
    quantized: unpack(q ? [...q.layers, ...q.floatOps] : [], ["precision", "reason"], ["snr", "outputSnr"]),
    steps: unpack(packed.profile?.steps ?? [], ["kind"], ["fast", "operations", "seconds"]),
  };
  const layerOf = (row) => `${row.module}\n${row.op}\n${row.source}`;
  let byLayer, byModule;
  // A layer may have become several ops, of which the one with the weights stands for it.
  const mainOp = (row) => {
    byLayer ??= groupBy(method.ops, layerOf);
    byModule ??= groupBy(method.ops, (op) => op.module);
    const ops = byLayer.get(layerOf(row)) ?? byModule.get(row.module) ?? [{}];
    return (ops.main ??= ops.reduce((main, op) => (op.weights > main.weights ? op : main)));
  };
  const reasons = groupBy(method.fallbacks, layerOf);
  for (const op of method.ops)
    if (op.backend !== report.backend) {
      const left = reasons.get(layerOf(op));
      op.reason = (left?.length > 1 ? left.shift() : left?.[0])?.reason;
    }
  for (const entry of method.quantized) {
    const op = mainOp(entry);
    if (entry.precision === "float") entry.snr = undefined;
    else if (!(op.snr < entry.snr)) Object.assign(op, { snr: entry.snr, precision: entry.precision });
  }
  // A program names its layers without their source lines. Those are known where a module has the op on one line only.
  const placeOf = (row) => `${row.module}\n${row.op}`;
  const sources = new Map();
  for (const op of method.steps.length ? method.ops : [])
    sources.set(placeOf(op), (sources.get(placeOf(op)) ?? new Set()).add(op.source));
  for (const step of method.steps) {
    const [source = "", other] = step.source ? [step.source] : (sources.get(placeOf(step)) ?? []);
    const op = mainOp({ ...step, source });
    op.seconds = (op.seconds ?? 0) + step.seconds;
    if (other === undefined) step.source = source;
  }
  return method;
}

const layerName = (row) => row.module || "(top level)";
const chip = (backend) => h("span.chip", {}, h(`i.${backend}`), backend);
// The bar is the noise, so that the worst layers stand out.
const snrMeter = (snr) => snr !== undefined && meter(decibels(snr), 1 - snr / 60, snr < 10 ? "bad" : snr < 20 ? "poor" : "plain");
const layerFacts = (row) => ({ Module: layerName(row), "PyTorch op": row.op, Source: row.source });

// Modules hold modules and ops, in the order in which they first run. A module of one op is shown as that op.
function moduleTree(ops) {
  const root = { module: "", children: [], open: true };
  const modules = new Map([["", root]]);
  const moduleAt = (module) => {
    if (modules.has(module)) return modules.get(module);
    const dot = module.lastIndexOf(".");
    const node = { name: module.slice(dot + 1), module, children: [] };
    moduleAt(module.slice(0, Math.max(dot, 0))).children.push(node);
    modules.set(module, node);
    return node;
  };
  for (const op of ops) moduleAt(op.module).children.push(op);
  const settle = (node, depth) => {
    node.children = node.children.map((child) => {
      // A module of one module shares its row.
      while (child.children?.length === 1) {
        const only = child.children[0];
        only.name = only.name ? `${child.name}.${only.name}` : child.name;
        child = only;
      }
      child.parent = node;
      child.depth = depth;
      return child.children ? settle(child, depth + 1) : child;
    });
    return node;
  };
  return settle(root, 0);
}

// Marks the ops that match, and sums them into their modules.
function tally(node, words) {
  if (!node.children) return void (node.count = Number(matches(node, words)));
  Object.assign(node, { count: 0, weights: 0, cost: 0, seconds: 0, snr: undefined, mix: Object.fromEntries(BACKENDS.map((b) => [b, 0])) });
  for (const child of node.children) {
    tally(child, words);
    if (!child.count) continue;
    node.count += child.count;
    node.weights += child.weights;
    node.cost += child.cost;
    node.seconds += child.seconds ?? 0;
    if (child.snr !== undefined && !(node.snr < child.snr)) node.snr = child.snr;
    for (const backend of BACKENDS) node.mix[backend] += child.mix?.[backend] ?? Number(child.backend === backend);
  }
}

function modelTable(method) {
  const root = moduleTree(method.ops);
  // Opens modules, a level at a time, while the rows are at most `most`. A layer's own pieces can wait.
  const openUpTo = (most) => {
    const queue = root.children.filter((child) => child.children);
    let rows = root.children.length;
    for (const node of queue) {
      const alone = most > 0 && node.parent.children.length === 1;
      const wanted = most === Infinity || node.children.some((child) => child.name !== undefined);
      node.open = node.parent.open && (alone || (wanted && rows + node.children.length <= most));
      if (node.open) rows += node.children.length;
      for (const child of node.children) if (child.children) queue.push(child);
    }
  };
  let searched;
  const arrange = (words, compare) => {
    if (searched !== words.join(" ")) {
      searched = words.join(" ");
      tally(root, words);
      openUpTo(searched ? Infinity : 20);
    }
    const rows = [];
    const list = (node) => {
      const children = node.children.filter((child) => child.count);
      for (const child of compare ? children.sort(compare) : children) {
        rows.push(child);
        if (child.open) list(child);
      }
    };
    list(root);
    return rows;
  };
  const name = (row) =>
    h("span.name", { style: { paddingLeft: `${16 * row.depth}px` } },
      h(row.children ? `i.caret.${row.open ? "open" : "shut"}` : "i.caret"),
      row.name !== undefined && h("b", {}, row.name),
      h(row.name === undefined ? "span" : "span.dim", {}, row.children ? counted(row.count, "op") : row.kind));
  const mix = (row) =>
    h("span.mix", {}, BACKENDS.filter((b) => row.mix[b]).map((b) => h(`i.${b}`, { style: { flexGrow: row.mix[b] } })));
  const fallen = (row) => (row.children ? row.count - row.mix[report.backend] : Number(row.backend !== report.backend));
  const table = new Table({
    role: "treegrid",
    arrange,
    columns: [
      { title: "Layer", width: "minmax(240px, 3fr)", rising: true, key: (row) => row.name ?? row.kind, cell: name },
      { title: "Backend", width: "120px", key: fallen, cell: (row) => (row.children ? mix(row) : chip(row.backend)) },
      { title: "Result", width: "minmax(110px, 1.2fr)", rising: true, key: (row) => row.type },
      { title: "Weights", width: "140px", key: (row) => row.weights,
        cell: (row) => row.weights > 0 && meter(bytes(row.weights), row.weights / root.weights) },
      method.costUnit &&
        { title: method.costUnit === "ns" ? "Estimate, x86" : "Arm instructions", width: "140px", key: (row) => row.cost,
          cell: (row) => row.cost > 0 &&
            meter(method.costUnit === "ns" ? duration(row.cost / 1e9) : `${(row.cost / 1e6).toFixed(2)} M`, row.cost / root.cost) },
      method.quantization &&
        { title: "Worst SNR", width: "140px", rising: true, key: (row) => row.snr, cell: (row) => snrMeter(row.snr) },
      method.steps.length &&
        { title: "Time", width: "140px", key: (row) => row.seconds,
          cell: (row) => row.seconds > 0 && meter(duration(row.seconds), row.seconds / root.seconds) },
      { title: "Source", width: "minmax(150px, 1.3fr)", rising: true, key: (row) => row.source,
        cell: (row) => h("span.dim", {}, row.source) },
    ],
    activate(row, open = !row.open) {
      if (row.children) (row.open = open), table.refresh();
    },
    describe: (row) => ({
      ...layerFacts(row),
      "Runs on": row.children
        ? BACKENDS.filter((b) => row.mix[b]).map((b) => `${b}: ${counted(row.mix[b], "op")}`).join(", ")
        : row.backend + (row.call ? `, in delegate call ${row.call}` : ""),
      [`Why not on ${report.backend}`]: row.reason,
      Precision: row.precision,
      Result: row.type,
    }),
  });
  table.openAll = (open) => (openUpTo(open ? Infinity : 0), table.refresh());
  table.find = (op) => {
    for (let node = op.parent; node; node = node.parent) node.open = true;
    table.refresh();
    table.reveal(op);
  };
  return table;
}

function svg(name, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  element.append(...children);
  return element;
}

// Memory in use at each op, over a band that shows its backend. `pick` gets the op that is clicked.
function memoryChart({ ops }, pick) {
  const total = (op) => op.planned + op.workspace;
  const peak = largest(ops, total) || 1;
  // Each step shows the op of its stretch that needs most, so no peak is lost.
  const steps = Math.min(ops.length, 1200);
  const start = (step) => Math.floor((step * ops.length) / steps);
  const shown = Array.from({ length: steps }, (_, k) =>
    ops.slice(start(k), start(k + 1)).reduce((most, op) => (total(op) > total(most) ? op : most)));
  const area = (name, value) =>
    svg("path", { class: name, d: `M0 100${shown.map((op, k) => `V${100 - (100 * value(op)) / peak}H${start(k + 1)}`).join("")}V100z` });
  const band = (backend) => {
    let [d, first, runs] = ["", 0, 0];
    ops.forEach((op, k) => {
      if (op.backend !== backend) return;
      if (ops[k - 1]?.backend !== backend) (first = k), ++runs;
      if (ops[k + 1]?.backend !== backend) d += `M${first} 0H${k + 1}V100H${first}z`;
    });
    // An outline keeps one op among thousands in sight, but many would hide the other backends.
    return svg("path", { class: backend, d, "stroke-width": Math.min(1, 50 / runs) });
  };
  const box = (name) => ({ class: name, viewBox: `0 0 ${ops.length} 100`, preserveAspectRatio: "none" });
  const [cursor, tip] = [h(".cursor"), h(".tip")];
  const shareAt = (event) => Math.min(Math.max((event.clientX - plot.getBoundingClientRect().left) / plot.clientWidth, 0), 1);
  const opAt = (event) => ops[Math.min(Math.floor(shareAt(event) * ops.length), ops.length - 1)];
  const onpointermove = (event) => {
    const op = opAt(event);
    const inside = op.workspace ? `, and about ${bytes(op.workspace)} inside ${DELEGATE}` : "";
    cursor.style.left = tip.style.left = `${100 * shareAt(event)}%`;
    tip.classList.toggle("flipped", shareAt(event) > 0.5);
    tip.replaceChildren(h("b", {}, layerName(op)), h("div", {}, chip(op.backend), ` · ${op.kind}`),
      h(".dim", {}, `${bytes(op.planned)} planned${inside}`));
  };
  const plot = h(".plot", { onpointermove, onclick: (event) => pick(opAt(event)) },
    svg("svg", box("areas"), area("workspace", total), area("planned", (op) => op.planned)),
    svg("svg", box("band"), ...BACKENDS.map(band)), cursor, tip);
  const key = (name, text) => h("span.chip", {}, h(`i.${name}`), text);
  return h("section.panel.chart", {},
    h(".bar", {}, h("h2", {}, "Memory over time"), h("span.dim", {}, "at each op, besides weights"),
      h(".legend", {}, key("planned", "planned arena"),
        ops.some((op) => op.workspace) && key("workspace", `inside ${DELEGATE}, estimated`),
        BACKENDS.filter((backend) => ops.some((op) => op.backend === backend)).map(chip))),
    h(".axes", {}, h(".scale.dim", {}, [peak, peak / 2, 0].map((size) => h("span", {}, bytes(size)))), plot));
}

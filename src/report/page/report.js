// The page: a method's headline figures, and a tab for each list. A tab's table is made when it is first shown.

const textColumn = (title, width, key, cell) => ({ title, width: `minmax(${width})`, rising: true, key, cell });
const LAYER = textColumn("Layer", "200px, 2fr", layerName, (row) => h("b", {}, layerName(row)));
const OP = textColumn("Op", "170px, 1.4fr", (row) => row.op);
const SOURCE = textColumn("Source", "120px, 1fr", (row) => row.source, (row) => h("span.dim", {}, row.source));
const REASON = textColumn("Reason", "240px, 3fr", (row) => row.reason);

function fallbackTab({ fallbacks }) {
  return fallbacks.length && {
    title: "Fallbacks",
    count: fallbacks.length,
    note: `What ${report.backend} did not take, and why.`,
    make: () => listTable(fallbacks, {
      columns: [LAYER, OP, REASON, SOURCE],
      describe: (row) => ({ ...layerFacts(row), Reason: row.reason }),
    }),
  };
}

function quantizationTab({ quantization: q, quantized }) {
  const inOutputs = (row) => (Number.isNaN(row.outputSnr) ? undefined : row.outputSnr);
  const ranked = quantized.some((row) => inOutputs(row) !== undefined);
  return q && {
    title: "Quantization",
    note: !q.measured ? "Its cost was not measured. Samples do that, or for a language model, ptec perplexity." :
      (q.scheme === "fp16" ? "The NPU rounds to fp16. " :
        `Calibrated on ${counted(q.calibrated, "sample")}. Each layer's signal-to-noise ratio is against float, with ` +
        "that layer alone quantized. A longer bar is more error. ") + `On ${q.basis}, ` +
      `${q.outputs.map((output) => `output ${output.name} has ${decibels(Number(output.snr))}`).join(", ")}.`,
    make: () => listTable(quantized, {
      sortBy: ranked ? "SNR of the outputs" : "SNR",
      columns: [
        LAYER, OP, textColumn("Precision", "200px, 2.6fr", (row) => row.precision),
        snrColumn("SNR", (row) => row.snr),
        ...(ranked ? [snrColumn("SNR of the outputs", inOutputs)] : []),
        quantized.some((row) => row.reason) ? REASON : SOURCE,
      ],
      describe: (row) => ({ ...layerFacts(row), Precision: row.precision, Reason: row.reason }),
    }),
  };
}

function sizeTab({ ops }) {
  const file = report.fileBytes + report.weightsBytes;
  const make = () => {
    const layers = groupBy(ops.filter((op) => op.weights), (op) => op.module || `${op.op} ${op.source}`);
    const rows = [...layers.values()].map((own) => ({
      module: own[0].module,
      op: [...new Set(own.map((op) => op.op))].join(", "),
      source: own[0].source,
      size: sum(own, (op) => op.weights),
    }));
    const rest = report.methods.length > 1 ? "(other methods, graph, state and padding)" : "(graph, state and padding)";
    rows.push({ module: rest, op: "", source: "", size: Math.max(file - sum(rows, (row) => row.size), 0) });
    const most = largest(rows, (row) => row.size);
    return listTable(rows, {
      sortBy: "Size",
      columns: [
        LAYER, OP,
        { title: "Size", width: "260px", key: (row) => row.size, cell: (row) => meter(bytes(row.size), row.size / most) },
        { title: "Share", width: "70px", key: (row) => row.size, cell: (row) => percent(row.size, file) },
        SOURCE,
      ],
      describe: (row) => ({ ...layerFacts(row), Bytes: whole(row.size) }),
    });
  };
  const estimated = report.soc ? " Those on the NPU are estimates." : "";
  return ops.length && { title: "File size", note: `A shared weight counts for the first layer to use it.${estimated}`, make };
}

function profileTab({ profile, steps }) {
  const [total, most] = [sum(steps, (step) => step.seconds), largest(steps, (step) => step.seconds)];
  const rate = (row) => (row.operations && row.seconds ? row.operations / row.seconds / 1e9 : undefined);
  const kind = (row) => row.kind + (row.fast ? "" : " (reference kernel)");
  return steps.length && {
    title: "Profile",
    note: `The program on ptec's engine, with ${profile.instructionSet} on ${counted(profile.threads, "thread")}, ` +
      "on the machine that compiled it. A device will differ. The elementwise ops after a layer are part of its step." +
      (report.soc ? " The NPU's partitions ran on Qualcomm's emulator, whose times say nothing of the chip." : ""),
    make: () => listTable(steps, {
      sortBy: "Time",
      columns: [
        LAYER, textColumn("Step", "140px, 1.2fr", kind),
        { title: "Time", width: "260px", key: (row) => row.seconds, cell: (row) => meter(duration(row.seconds), row.seconds / most) },
        { title: "Share", width: "70px", key: (row) => row.seconds, cell: (row) => percent(row.seconds, total) },
        { title: "GFLOP/s", width: "80px", key: rate, cell: (row) => rate(row)?.toFixed(1) },
        SOURCE,
      ],
      describe: (row) => ({ ...layerFacts(row), Step: kind(row), Operations: row.operations && whole(row.operations) }),
    }),
  };
}

function verificationTab({ verification: v }) {
  if (!v) return undefined;
  const rows = v.calls.flatMap((call, k) => call.outputs.map((output) =>
    ({ ...output, call: k, inputs: call.inputs, snr: Number(output.snr), error: Number(output.error) })));
  const [first] = unpack(v.departs ? [v.departs] : []);
  const verdict = (row) => h(row.passed ? "b.passed" : "b.failed", {}, row.mismatch || (row.passed ? "passed" : "failed"));
  return {
    title: "Verification",
    note: [`The written bytes, run on ${v.ranOn} beside the export. A float output must reach ${decibels(Number(v.minSnr))}.`,
      first ? `The first layer that departs is ${layerName(first)}: ${first.op} (${first.source}).` : "", ...v.notes].join(" "),
    make: () => listTable(rows, {
      columns: [
        { title: "Call", width: "50px", rising: true, key: (row) => row.call },
        textColumn("Inputs", "200px, 3fr", (row) => row.inputs),
        textColumn("Output", "120px, 1fr", (row) => row.name),
        { title: "SNR", width: "100px", rising: true, key: (row) => row.snr, cell: (row) => decibels(row.snr) },
        { title: "Largest error", width: "120px", key: (row) => row.error, cell: (row) => row.error.toPrecision(3) },
        textColumn("Verdict", "120px, 1fr", (row) => Number(row.passed), verdict),
      ],
      describe: (row) => ({ Inputs: row.inputs, Output: row.name, Mismatch: row.mismatch }),
    }),
  };
}

function kernelTab() {
  return report.kernels.length && {
    title: "Kernels",
    count: report.kernels.length,
    note: "What an app must link for this program, besides its delegates.",
    make: () => listTable(report.kernels.map((name) => ({ name })), {
      columns: [textColumn("Kernel", "200px, 1fr", (row) => row.name)],
      describe: () => ({}),
    }),
  };
}

function cards(method) {
  const card = (title, figure, detail, tone = "b") =>
    h(".panel.card", {}, h("span.dim", {}, title), h(tone, {}, figure), h("span.dim", {}, detail));
  const { delegatedOps, otherOps, quantization: q, verification: v, profile } = method;
  const worst = q?.outputs.filter((output) => !output.isSelection).reduce((least, output) => Math.min(least, Number(output.snr)), Infinity);
  return h("section.cards", {},
    card("File size", bytes(report.fileBytes + report.weightsBytes),
      report.weights ? `${bytes(report.weightsBytes)} in ${report.weights}` : `for ExecuTorch ${report.runtime} or later`),
    !DELEGATE
      ? card("On portable kernels", counted(otherOps, "op"), "with no delegate")
      : card(`On ${report.backend}`, counted(delegatedOps, "op"),
        `of ${whole(delegatedOps + otherOps)}, in ${counted(method.delegateCalls, "call")}`),
    card("Planned memory", bytes(method.arenaBytes),
      method.workspaceBytes ? `and about ${bytes(method.workspaceBytes)} in ${DELEGATE}` : "besides weights"),
    q && !(q.measured && q.outputs.every((output) => output.isSelection)) &&
      card(`Quantized as ${q.scheme}`, q.measured ? decibels(worst) : "Not measured",
        q.outputs.length > 1 ? "worst output against float" : "SNR against float"),
    ...(q?.task ?? []).map((figure) =>
      card(capitalized(figure.title), taskValue(figure.value), `against float, over ${counted(figure.answers, "answer")}`)),
    method.cycles > 0 && card("Cycles on the NPU", whole(method.cycles), "Qualcomm's estimate"),
    profile && card("Median call", duration(profile.seconds), "on ptec's engine"),
    v && card("Verification", v.passed ? "Passed" : "Failed", `on ${counted(v.calls.length, "call")}`, v.passed ? "b.passed" : "b.failed"));
}

function methodView(method) {
  const model = method.ops.length && { title: "Model", make: () => modelTable(method) };
  const others = [fallbackTab, quantizationTab, samplesTab, schemesTab, sizeTab, profileTab, verificationTab, portTab,
    kernelTab];
  const tabs = [model, ...others.map((tab) => tab(method))].filter(Boolean);
  const [strip, content] = [h(".tabs", { role: "tablist" }), h("div", { role: "tabpanel" })];
  const search = h("input", { type: "search", placeholder: "Search layers, ops, reasons", "aria-label": "Search" });
  const folding = h("span.folding", {}, [true, false].map((open) =>
    h("button", { onclick: () => model.table.openAll(open) }, open ? "Expand all" : "Collapse all")));
  let current;
  search.oninput = () => {
    current.table.words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    current.table.scroller.scrollTop = 0;
    current.table.refresh();
  };
  const show = (tab) => {
    current = tab;
    tab.table ??= tab.make();
    tabs.forEach((each, k) => strip.children[k].setAttribute("aria-selected", each === tab));
    folding.hidden = tab !== model;
    content.replaceChildren(tab.note ? h("p.dim", {}, tab.note) : "", tab.table.element);
    search.oninput();
  };
  strip.append(...tabs.map((tab) =>
    h("button", { role: "tab", onclick: () => show(tab) }, tab.title, tab.count && h("span.count", {}, whole(tab.count)))));
  const pick = (op) => {
    search.value = "";
    show(model);
    model.table.find(op);
  };
  onresize = () => current?.table.draw();
  if (tabs.length) show(tabs[0]);
  return [
    cards(method),
    ...report.warnings.filter(Boolean).map((text) => h("p.panel.warning", {}, text)),
    model ? memoryChart(method, pick) : "",
    tabs.length ? h("section.panel", {}, h(".bar.tools", {}, strip, folding, search), content) : "",
  ];
}

function switchTheme() {
  const { dataset } = document.documentElement;
  const dark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = dark ? "light" : "dark";
}

function showReport() {
  const main = h("main");
  const showMethod = (k) => report.methods[k] && main.replaceChildren(...methodView(readMethod(report.methods[k])));
  const methods = h("select", { "aria-label": "Method", onchange: () => showMethod(methods.selectedIndex) },
    report.methods.map((method) => h("option", {}, method.name)));
  const name = report.output.split(/[\\/]/).pop();
  const target = report.soc ? `${report.soc}, with QAIRT ${report.qairt} or later` : report.backend;
  document.title = `${name} · ptec`;
  document.body.append(
    h("header.bar", {}, h("h1", {}, name), h("span.dim", {}, `compiled by ptec in ${duration(report.seconds)}, for ${target}`),
      h(".legend", {}, report.methods.length > 1 && methods, h("button", { onclick: switchTheme }, "Light / dark"))),
    main);
  showMethod(0);
}

showReport();

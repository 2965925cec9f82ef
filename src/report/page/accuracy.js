// Whether a quantized model still works: its task figures, its worst samples, and schemes side by side.

const taskValue = (value) => (value === undefined ? "" : Number(value).toFixed(4));
const capitalized = (text) => text.charAt(0).toUpperCase() + text.slice(1);
const snrColumn = (title, key) => ({ title, width: "200px", rising: true, key, cell: (row) => snrMeter(key(row)) });
const taskColumns = (figures, valueAt) => figures.map((figure, k) => ({
  title: capitalized(figure.title), width: "190px", rising: true,
  key: (row) => Number(valueAt(row, k)), cell: (row) => taskValue(valueAt(row, k)),
}));

function samplesTab({ quantization: q }) {
  return q?.samples.length > 1 && {
    title: "Worst samples",
    note: `The quantized model's answers against the float model's, on ${q.basis}.`,
    make: () => listTable(q.samples, {
      columns: [
        textColumn("Sample", "200px, 2fr", (row) => row.name),
        ...taskColumns(q.task, (row, k) => row.task[k]),
        snrColumn("SNR", (row) => Number(row.snr)),
      ],
      describe: (row) => ({ Sample: row.name }),
    }),
  };
}

function schemesTab() {
  const schemes = report.comparison;
  return schemes.length && {
    title: "Schemes",
    count: schemes.length,
    note: "The first is the program that was written. The others were calibrated and measured on the same samples.",
    make: () => listTable(schemes, {
      columns: [
        textColumn("Scheme", "200px, 1fr", (row) => row.scheme + (row.raised ? `, with ${counted(row.raised, "layer")} raised` : "")),
        { title: "Size", width: "260px", key: (row) => row.bytes,
          cell: (row) => meter(bytes(row.bytes), row.bytes / largest(schemes, (each) => each.bytes)) },
        ...taskColumns(schemes[0].task, (row, k) => row.task[k]?.value),
        snrColumn("SNR", (row) => Number(row.snr)),
      ],
      describe: (row) => ({ Scheme: row.scheme, Bytes: whole(row.bytes) }),
    }),
  };
}

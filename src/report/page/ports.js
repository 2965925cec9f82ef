// The tab that lists a method's inputs and outputs.

function portTab({ ports }) {
  const rows = ports.map(([kind, name, dtype, sizes, layout, scale, zeroPoint, note]) =>
    ({ kind, name, dtype, sizes, layout, scale, zeroPoint, note }));
  const quantized = rows.some((row) => row.scale !== "-");
  return rows.length && {
    title: "Inputs and outputs",
    note: `What the app passes and gets, in order.${quantized ? " real = (byte - zero point) * scale." : ""}`,
    make: () => listTable(rows, {
      columns: [
        textColumn("Kind", "60px, 0.4fr", (row) => row.kind),
        textColumn("Name", "140px, 2fr", (row) => row.name, (row) => h("b", {}, row.name)),
        textColumn("Dtype", "60px, 0.4fr", (row) => row.dtype),
        textColumn("Sizes", "140px, 1.4fr", (row) => row.sizes),
        textColumn("Layout", "110px, 1.4fr", (row) => row.layout),
        textColumn("Scale", "100px, 0.8fr", (row) => row.scale),
        textColumn("Zero point", "90px, 0.6fr", (row) => row.zeroPoint),
        rows.some((row) => row.note) && textColumn("Note", "140px, 1.4fr", (row) => row.note),
      ],
      describe: (row) => ({ Name: row.name, Sizes: row.sizes, Layout: row.layout, Note: row.note }),
    }),
  };
}

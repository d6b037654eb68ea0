// The tables: kernels, source lines, copies, the arrays at the peak, and passes.

// Shows `first` rows, and more on request. A column has a `title`, a `cell`, and perhaps a `key` to sort by.
function table(host, columns, rows, { first = 12, sortedBy = null, open = null } = {}) {
  const className = (column) => (column.key ? "number" : "");
  const heading = (column) => {
    const sort = () => table(host, columns, rows, { first, sortedBy: column, open });
    const content = column.key && sortedBy ? make("button", { className: "link", onclick: sort }, column.title) : column.title;
    return make("th", { className: className(column), ariaSort: column === sortedBy ? "descending" : null }, content);
  };
  const row = (value) => {
    const onkeydown = (event) => event.key === "Enter" && open(value);
    const onclick = (event) => event.target.closest("button") || open(value);
    const cells = columns.map((column) => make("td", { className: className(column) }, column.cell(value)));
    return make("tr", open ? { tabIndex: 0, onclick, onkeydown } : {}, cells);
  };
  const sorted = sortedBy ? rows.toSorted((a, b) => sortedBy.key(b) - sortedBy.key(a)) : rows;
  const [body, more] = [make("tbody", {}), make("button", { className: "more" })];
  const extend = (extra) => {
    body.append(...sorted.slice(body.rows.length, body.rows.length + extra).map(row));
    const left = sorted.length - body.rows.length;
    Object.assign(more, { hidden: left === 0, textContent: `Show more (${left.toLocaleString("en")} left)` });
  };
  more.onclick = () => extend(200);
  extend(first);
  host.replaceChildren(make("table", {}, make("thead", {}, make("tr", {}, columns.map(heading))), body), more);
}

const timeColumn = (seconds) => ({
  title: "Time",
  key: seconds,
  cell: (row) => [time(seconds(row)), bar(seconds(row) / report.seconds)],
});

function kernelCell(item) {
  const line = report.lines[item.lines[0]];
  return [dot(familyOf(item)), item.title, make("div", { className: "place" }, item.shape, line ? ` · ${place(line)}` : "")];
}

function showKernels() {
  const peak = (item) => [make("span", { className: "place" }, `${limitOf(item)} `), percent(shareOfPeak(item)), bar(shareOfPeak(item), "cool")];
  const columns = [
    { title: "Kernel", cell: kernelCell },
    timeColumn((item) => item.seconds),
    { title: "Calls", key: (item) => item.calls, cell: (item) => item.calls.toLocaleString("en") },
    { title: "Share of peak", key: shareOfPeak, cell: (item) => (shareOfPeak(item) ? peak(item) : "") },
  ];
  table(byId("table"), columns, kernels.filter(state.matches), { first: 100, sortedBy: columns[1], open: select });
}

function showLines(open) {
  const rows = report.lines.map((line, number) => ({ line, number, seconds: 0, kernels: 0 }));
  for (const item of kernels) {
    item.lines.forEach((line) => ((rows[line].seconds += item.seconds), rows[line].kernels++));
  }
  const columns = [
    { title: "Line", cell: ({ line }) => make("span", { title: line.file, style: "white-space: nowrap" }, place(line)) },
    { title: "Source", cell: ({ line }) => make("code", {}, line.text ?? "") },
    { title: "Kernels", key: (row) => row.kernels, cell: (row) => row.kernels.toLocaleString("en") },
    timeColumn((row) => row.seconds),
  ];
  const used = rows.filter((row) => row.kernels > 0);
  if (used.length) table(byId("lines"), columns, used, { sortedBy: columns[3], open });
}

function showCopies() {
  const carries = report.copies.filter((copy) => copy.is_carry).length;
  const ofCarries = carries ? `${count(carries, "copy", "copies")} of loop carries` : "No loop carry is copied";
  const others = report.copies.length - carries;
  byId("copies-note").textContent = `${ofCarries}, and ${others ? count(others, "other array is", "other arrays are") : "no other array is"}${carries ? " copied" : ""}.`;
  const itemOf = (copy) => items[copy.item];
  const array = (copy) => {
    const line = report.lines[itemOf(copy).lines[0]];
    return [copy.is_carry ? "Loop carry " : "", itemOf(copy).shape, make("div", { className: "place" }, line ? place(line) : "")];
  };
  const columns = [
    { title: "Array", cell: (copy) => make("div", { style: "min-width: 190px" }, array(copy)) },
    { title: "Reason", cell: reasonFor },
    { title: "Size", key: (copy) => itemOf(copy).work.bytes, cell: (copy) => size(itemOf(copy).work.bytes / 2) },
    { title: "Copies", key: (copy) => itemOf(copy).calls, cell: (copy) => itemOf(copy).calls.toLocaleString("en") },
    timeColumn((copy) => itemOf(copy).seconds),
  ];
  const open = (copy) => reveal(itemOf(copy));
  const copies = report.copies.toSorted((a, b) => b.is_carry - a.is_carry);
  if (copies.length) table(byId("copies"), columns, copies, { sortedBy: columns[4], open });
}

function showPeak({ item, bytes }) {
  const [summary, host] = byId("peak").children;
  byId("peak").hidden = bytes === 0;
  if (bytes === 0) return;
  summary.textContent = `The arrays at the peak of ${size(bytes)}`;
  const columns = [
    { title: "Array", cell: (array) => array.shape },
    { title: "Written by", cell: (array) => (array.item === null ? "" : kernelCell(items[array.item])) },
    { title: "Size", key: (array) => array.bytes, cell: (array) => [size(array.bytes), bar(array.bytes / bytes, "cool")] },
  ];
  table(host, columns, arraysAt(item), { sortedBy: columns[2], open: (array) => reveal(items[array.item] ?? item) });
}

function showPasses() {
  const total = sum(report.passes, (pass) => pass.seconds);
  for (const stage of new Set(report.passes.map((pass) => pass.stage))) {
    const passes = report.passes.filter((pass) => pass.stage === stage && (pass.seconds || pass.rewrites));
    const rewrites = (pass) => make("span", { className: "place" }, pass.rewrites ? ` ${count(pass.rewrites, "rewrite")}` : "");
    const columns = [
      { title: stage, cell: (pass) => [pass.name, rewrites(pass)] },
      {
        title: time(sum(passes, (pass) => pass.seconds)),
        key: (pass) => pass.seconds,
        cell: (pass) => (pass.seconds ? [time(pass.seconds), bar(pass.seconds / total)] : ""),
      },
    ];
    table(byId("passes").appendChild(make("div", { className: "card" })), columns, passes, { first: 40 });
  }
}

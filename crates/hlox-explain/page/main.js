// The heading, and the wiring between the views.

function showHeading() {
  const { memory, peaks } = report;
  document.title = `${report.name} · hlox explain`;
  byId("name").textContent = report.name;
  const [[, near], [, far]] = [peaks.bandwidths[0], peaks.bandwidths.at(-1)];
  byId("machine").textContent =
    `${report.target} on ${count(report.threads, "thread")}. Measured peaks: ${flops(peaks.flops_per_second)} in f32, ` +
    `${size(near)}/s in cache and ${size(far)}/s from memory.`;
  const figures = [
    ["Run", time(report.seconds), `fastest of ${count(report.runs, "run")}`],
    ["Share of peak", percent(sum(kernels, (item) => item.seconds * shareOfPeak(item)) / report.seconds), "averaged over the run"],
    ["Kernels", kernels.length.toLocaleString("en"), `${count(sum(kernels, (item) => item.calls), "call")} in a run`],
    ["Memory", size(sum(Object.values(memory), Number)), `${size(memory.working)} of it for work`],
    ["Compile", time(report.compile_seconds), "from graph to machine code"],
  ];
  const figure = ([name, value, note]) =>
    make("div", { className: "card pad" }, make("span", {}, name), make("b", {}, value), make("small", {}, note));
  byId("figures").append(...figures.map(figure));
  byId("memory-note").textContent =
    `Intermediate arrays over one run. Arguments (${size(memory.arguments)}), results (${size(memory.results)}) and ` +
    `constants (${size(memory.constants)}) come on top. A loop is drawn once, as wide as all its iterations.`;
  const between = Math.max(0, report.seconds - sum(kernels, (item) => item.seconds));
  byId("kernels-note").textContent =
    `The warmer a kernel, the longer it takes; ${percent(between / report.seconds)} of the run is outside them. ` +
    "Drag to move, and hold Ctrl and scroll to zoom.";
}

function showLegend() {
  for (const [family, name] of Object.entries(FAMILIES)) {
    const members = kernels.filter((item) => familyOf(item) === family);
    const share = percent(sum(members, (item) => item.seconds) / report.seconds);
    if (members.length) byId("legend").append(make("span", {}, dot(family), `${name} ${share}`));
  }
}

function showPane(graph, isGraph) {
  [byId("graph").hidden, byId("zoom").hidden, byId("table").hidden] = [!isGraph, !isGraph, isGraph];
  [byId("show-graph").ariaSelected, byId("show-table").ariaSelected] = [isGraph, !isGraph];
  graph.centre();
}

function search(query) {
  const words = query.toLowerCase().split(/\s+/);
  const describe = (item) => {
    const lines = item.lines.map((line) => `${place(report.lines[line])} ${report.lines[line].text ?? ""}`);
    return [item.title, item.kind, item.shape, ...item.ops.map(([name]) => name), ...lines].join(" ").toLowerCase();
  };
  filter((item) => words.every((word) => (item.description ??= describe(item)).includes(word)));
}

function start() {
  showHeading();
  showLegend();
  byId("table").hidden = true;
  const graph = new Graph(byId("graph"));
  showPeak(new Timeline(byId("timeline")).peak);
  showKernels();
  showCopies();
  showPasses();
  showLines(({ line, number }) => {
    byId("search").value = place(line);
    filter((item) => item.lines.includes(number));
    showPane(graph, false);
    reveal(kernels.filter(state.matches).reduce((best, item) => (item.seconds > best.seconds ? item : best)));
  });
  state.addEventListener("select", showDetails);
  state.addEventListener("filter", showKernels);
  byId("search").oninput = (event) => search(event.target.value);
  byId("show-graph").onclick = () => showPane(graph, true);
  byId("show-table").onclick = () => showPane(graph, false);
  byId("zoom-in").onclick = () => graph.rescale(graph.scale * 1.5);
  byId("zoom-out").onclick = () => graph.rescale(graph.scale / 1.5);
  byId("zoom-fit").onclick = () => graph.rescale(0);
  showPane(graph, true);
  if (slowest) select(slowest);
  else byId("details").append("This program computes nothing when it runs.");
}

start();

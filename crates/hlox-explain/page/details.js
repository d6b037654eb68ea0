// The panel that describes the selected item.

const MOST_LINKS = 12;
const KINDS = {
  elementwise: "Elementwise kernel", product: "Product", reduction: "Reduction", scan: "Scan", scatter: "Scatter",
  layout: "Lays out an operand for another kernel", copy: "Copy of a whole array",
  scalars: "Work on single numbers, timed as one", routine: "Routine, called rather than generated",
  loop: "Loop", branch: "Branch", call: "Call", chunks: "Runs on parts of its arrays, in parallel",
};

function facts(item) {
  const { seconds, calls, work } = item;
  const rows = [["Time", `${time(seconds)}, ${percent(seconds / report.seconds)} of the run`]];
  if (calls !== 1) rows.push(["Calls", calls ? `${count(calls, "call")} of ${time(seconds / calls)}` : "Never ran"]);
  const rate = (label, text, share) => rows.push([label, [`${text}, ${percent(share)} of peak`, bar(share, "cool")]]);
  if (seconds && work.flops) rate("Arithmetic", flops((work.flops * calls) / seconds), item.share_of_compute);
  if (seconds && work.bytes) rate("Bandwidth", `${size((work.bytes * calls) / seconds)}/s`, item.share_of_bandwidth);
  if (work.bytes) rows.push(["Touches", size(work.bytes)]);
  if (item.listing !== null) {
    rows.push(["Runs on", `${count(item.threads, "thread")}, ${item.is_vectorised ? "vectorised" : "not vectorised"}`]);
  }
  const group = blocks[item.block].items.filter((other) => items[other].step === item.step).length;
  if (group > 1) rows.push(["Group", `Runs tile by tile with ${count(group - 1, "other kernel")}`]);
  const elsewhere = item.blocks.map((block) => items[blocks[block].owner]).find((owner) => owner !== item);
  if (elsewhere) rows.push(["Shared", ["Some of its code is drawn and timed under ", linkTo(elsewhere)]]);
  return make("dl", {}, rows.flatMap(([name, value]) => [make("dt", {}, name), make("dd", {}, value)]));
}

function part(heading, children) {
  return children.length ? [make("h4", {}, heading), make("div", {}, children)] : [];
}

function links(numbers) {
  const more = numbers.length > MOST_LINKS ? [`and ${numbers.length - MOST_LINKS} more`] : [];
  return [...numbers.slice(0, MOST_LINKS).map((number) => linkTo(items[number])), ...more].map((link) =>
    make("span", { className: "chip" }, link),
  );
}

function sourceLine(line) {
  const where = make("span", { className: "place", title: line.file }, place(line));
  return make("div", { className: "source" }, where, line.text !== null && make("code", {}, line.text));
}

// Long code is put on the page only when it is asked for.
function listing(heading, text, isOpen) {
  const details = make("details", {}, make("summary", {}, heading), make("pre", {}));
  details.ontoggle = () => (details.lastChild.textContent = details.open ? text : "");
  return Object.assign(details, { open: isOpen });
}

function code(item) {
  if (item.listing === null) return [];
  const [{ name, nest, assembly }, driver] = [report.listings[item.listing], report.listings.at(-1)];
  const isOwn = assembly !== null && name !== driver.name;
  return [
    listing(isOwn ? `Assembly of ${name}` : "Assembly of the driver, which holds this code", assembly ?? driver.assembly, isOwn),
    nest !== "" && listing("Loop nest", nest, false),
  ];
}

function reasonFor(copy) {
  const pointer = (label, number) => (items[number] ? [` ${label} `, linkTo(items[number]), "."] : []);
  return [copy.reason, ...pointer("The copy is for", items[copy.item].outputs[0]), ...pointer("The later kernel is", copy.reader)];
}

function showDetails() {
  const item = state.selected;
  const chip = ([name, uses]) => make("span", { className: "chip mono" }, uses > 1 ? `${name} ×${uses}` : name);
  const content = make(
    "div",
    {},
    make("h3", {}, dot(familyOf(item)), headline(item)),
    make("div", { className: "place" }, KINDS[item.kind], item.shape && ` → ${item.shape}`),
    facts(item),
    item.copy !== null && make("div", { className: "reason" }, reasonFor(item.copy)),
    part("Source", item.lines.map((line) => sourceLine(report.lines[line]))),
    part("Ops", item.ops.map(chip)),
    part("Reads from", links(item.inputs)),
    part("Read by", links(item.outputs)),
    code(item),
  );
  byId("details").replaceChildren(content);
  byId("details").scrollTop = 0;
}

// The report itself, and what every view needs: elements, numbers, colours and the selection.

async function readReport() {
  const bytes = Uint8Array.from(atob(byId("report").textContent), (letter) => letter.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
}

function byId(id) {
  return document.getElementById(id);
}

// Strings become text nodes, so no name from the program can be markup.
function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.flat().filter((child) => child !== null && child !== false));
  return element;
}

const report = await readReport();
const { items, blocks } = report;
items.forEach((item, number) => Object.assign(item, { number, outputs: [], copy: null }));
items.forEach((item) => item.inputs.forEach((input) => items[input].outputs.push(item.number)));
report.copies.forEach((copy) => (items[copy.item].copy = copy));
const kernels = items.filter((item) => item.blocks.length === 0);
const slowest = kernels.reduce((best, item) => (item.seconds > best.seconds ? item : best), kernels[0]);

const ownedBlocks = (item) => [...new Set(item.blocks)].filter((block) => blocks[block].owner === item.number);
const sum = (list, value) => list.reduce((total, member) => total + value(member), 0);
const shareOfPeak = (item) => Math.max(item.share_of_compute, item.share_of_bandwidth);
const limitOf = (item) => (item.share_of_compute >= item.share_of_bandwidth ? "arithmetic" : "bandwidth");

function scaled(value, units, step) {
  const power = Math.min(units.length - 1, Math.max(0, Math.floor(Math.log(value * 1.0005) / Math.log(step))));
  const number = value / step ** power;
  return `${number >= 100 || power === 0 ? Math.round(number) : number.toPrecision(3)} ${units[power]}`;
}
const time = (seconds) => scaled(seconds * 1e9, ["ns", "µs", "ms", "s"], 1000);
const size = (bytes) => scaled(bytes, ["B", "kB", "MB", "GB", "TB"], 1000);
const flops = (rate) => scaled(rate, ["FLOP/s", "kFLOP/s", "MFLOP/s", "GFLOP/s", "TFLOP/s"], 1000);
const percent = (share) => `${(100 * share).toFixed(share < 0.0995 ? 1 : 0)}%`;
const count = (number, one, many = `${one}s`) => `${number.toLocaleString("en")} ${number === 1 ? one : many}`;
const place = (line) => `${line.file.split("/").pop()}:${line.number}`;

const FAMILIES = {
  product: "Products", reduction: "Reductions and scans", elementwise: "Elementwise", indexing: "Scatters",
  layout: "Layout changes", copy: "Copies", routine: "Routines", other: "Scalars",
};
const familyOf = ({ kind }) =>
  kind in FAMILIES ? kind : ({ scan: "reduction", scatter: "indexing" }[kind] ?? "other");

const dot = (family) => make("span", { className: "dot", style: `background: var(--${family})` });
const bar = (share, tone = "") =>
  make("span", { className: `bar ${tone}` }, make("i", { style: `width: ${100 * Math.min(1, share)}%` }));
const linkTo = (item) => make("button", { className: "link", onclick: () => reveal(item) }, item.title);

// Sizes a canvas for the screen's pixels, and gives its context and the theme's colours.
function painter(canvas, width, height) {
  const [pixelWidth, pixelHeight] = [width, height].map((length) => Math.round(length * devicePixelRatio));
  if (canvas.width !== pixelWidth || canvas.height !== pixelHeight) {
    Object.assign(canvas, { width: pixelWidth, height: pixelHeight });
  }
  const context = canvas.getContext("2d");
  context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  context.clearRect(0, 0, width, height);
  const [style, known] = [getComputedStyle(document.documentElement), {}];
  return [context, (name) => (known[name] ??= style.getPropertyValue(`--${name}`))];
}

// Calls `draw` whenever the element's size or the theme changes.
function keepDrawn(element, draw) {
  new ResizeObserver(draw).observe(element);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
}

function showTip(event, ...lines) {
  const tip = byId("tip");
  tip.hidden = lines.length === 0;
  tip.replaceChildren(...lines.map((line) => make("div", {}, line)));
  tip.style.left = `${Math.max(0, Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20))}px`;
  tip.style.top = `${event.clientY + 16}px`;
}

function tipLines(item) {
  const line = report.lines[item.lines[0]];
  const where = line ? [`${place(line)}  ${line.text ?? ""}`] : [];
  return [`${item.title} → ${item.shape}`, `${time(item.seconds)}, ${percent(item.seconds / report.seconds)} of the run`, ...where];
}

// Views listen for "select" and "filter".
const state = Object.assign(new EventTarget(), { selected: null, matches: () => true });

function select(item, { centre = true } = {}) {
  state.selected = item;
  state.dispatchEvent(new CustomEvent("select", { detail: { centre } }));
}

function reveal(item) {
  select(item);
  byId("kernels").scrollIntoView({ block: "nearest" });
}

function filter(matches) {
  state.matches = matches;
  state.dispatchEvent(new Event("filter"));
}

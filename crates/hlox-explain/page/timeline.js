// Memory in use over one run, above the kernels in order. A loop is drawn once, as wide as all its iterations.

const CHART = { left: 62, top: 10, height: 138, strip: 24, loops: 12 };

// The bytes of the intermediate arrays that are alive at each item of a block.
function liveBytes(block) {
  const changes = new Map();
  const change = (step, bytes) => changes.set(step, (changes.get(step) ?? 0) + bytes);
  block.arrays.forEach(({ steps: [first, last], bytes }) => (change(first, bytes), change(last + 1, -bytes)));
  let [step, live] = [0, block.spare_bytes];
  return block.items.map((number) => {
    for (; step <= items[number].step; step++) live += changes.get(step) ?? 0;
    return live;
  });
}

// Every kernel with when it starts and the bytes alive then, and every loop with when it starts.
function unfold() {
  const [stretches, loops] = [[], []];
  let now = 0;
  const visit = (block, outer, copies, depth) =>
    liveBytes(block).forEach((own, position) => {
      const [item, bytes] = [items[block.items[position]], outer + own * copies];
      if (item.kind === "loop") loops.push({ item, start: now, depth });
      const [inner, innerCopies] = [depth + (item.kind === "loop"), item.kind === "chunks" ? item.threads : copies];
      ownedBlocks(item).forEach((owned) => visit(blocks[owned], bytes, innerCopies, inner));
      if (item.blocks.length) return;
      stretches.push({ item, start: now, bytes });
      now += item.seconds;
    });
  visit(blocks.at(-1), 0, 1, 0);
  return { stretches, loops, total: now };
}

// The arrays that are alive while an item runs, in its block and in those round it.
function arraysAt(item) {
  const { arrays, owner } = blocks[item.block];
  const own = arrays.filter(({ steps: [first, last] }) => first <= item.step && item.step <= last);
  return owner === null ? own : own.concat(arraysAt(items[owner]));
}

class Timeline {
  constructor(canvas) {
    Object.assign(this, unfold(), { canvas });
    this.peak = this.stretches.reduce((most, stretch) => (stretch.bytes > most.bytes ? stretch : most), { bytes: 0 });
    keepDrawn(canvas, () => this.draw());
    state.addEventListener("select", () => this.draw());
    canvas.onpointerleave = (event) => showTip(event);
    canvas.onpointermove = (event) => {
      const stretch = this.stretchAt(event.offsetX);
      showTip(event, ...(stretch ? [...tipLines(stretch.item), `${size(stretch.bytes)} of intermediate arrays`] : []));
    };
    canvas.onclick = (event) => {
      const stretch = this.stretchAt(event.offsetX);
      if (stretch) reveal(stretch.item);
    };
  }

  x(seconds) {
    return CHART.left + ((this.canvas.clientWidth - CHART.left - 1) * seconds) / (this.total || 1);
  }

  stretchAt(x) {
    return this.stretches.findLast((stretch) => this.x(stretch.start) <= x);
  }

  draw() {
    const [context, colour] = painter(this.canvas, this.canvas.clientWidth, this.canvas.clientHeight);
    context.font = `11px ${FONT}`;
    const floor = CHART.top + CHART.height;
    this.drawMemory(context, colour, (bytes) => floor - (CHART.height * bytes) / (this.peak.bytes || 1));
    for (const { item, start } of this.stretches) {
      const [left, right] = [this.x(start), this.x(start + item.seconds)];
      context.fillStyle = colour(familyOf(item));
      context.fillRect(left, floor + 6, right - left - (right - left > 4 ? 1 : 0), CHART.strip);
      if (item !== state.selected) continue;
      Object.assign(context, { fillStyle: colour("heat"), globalAlpha: 0.16 });
      context.fillRect(left, CHART.top, Math.max(2, right - left), CHART.height + 6);
      context.globalAlpha = 1;
    }
    context.fillStyle = colour("faint");
    for (const { item, start, depth } of this.loops.filter((loop) => loop.depth < 3)) {
      context.fillRect(this.x(start), floor + CHART.strip + 9 + 4 * depth, this.x(item.seconds) - CHART.left - 1, 2);
    }
    for (const share of [0, 0.25, 0.5, 0.75, 1]) {
      context.textAlign = { 0: "left", 1: "right" }[share] ?? "center";
      context.fillText(time(share * this.total), this.x(share * this.total), floor + CHART.strip + CHART.loops + 22);
    }
    context.fillText("kernels", CHART.left - 8, floor + 22);
    if (this.loops.length) context.fillText("loops", CHART.left - 8, floor + CHART.strip + 15);
  }

  drawMemory(context, colour, y) {
    context.textAlign = "right";
    for (const bytes of new Set([0, this.peak.bytes / 2, this.peak.bytes])) {
      Object.assign(context, { fillStyle: colour("rule") }).fillRect(CHART.left, y(bytes), this.x(this.total), 1);
      Object.assign(context, { fillStyle: colour("faint") }).fillText(size(bytes), CHART.left - 8, y(bytes) + 4);
    }
    context.beginPath();
    context.moveTo(CHART.left, y(0));
    for (const { item, start, bytes } of this.stretches) {
      context.lineTo(this.x(start), y(bytes));
      context.lineTo(this.x(start + item.seconds), y(bytes));
    }
    context.lineTo(this.x(this.total), y(0));
    Object.assign(context, { fillStyle: colour("accent"), globalAlpha: 0.14 }).fill();
    Object.assign(context, { strokeStyle: colour("accent"), globalAlpha: 1, lineWidth: 1.3 }).stroke();
  }
}

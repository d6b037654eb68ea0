// The graph, on a canvas that stays put inside a scrolling pane and draws only what is in view.

const FONT = "system-ui, sans-serif";
const READABLE_SCALE = 0.4;

function headline(item) {
  const iterations = items[blocks[item.blocks[1]]?.items[0]]?.calls;
  const loop = item.kind === "loop" && item.inner.length && iterations !== undefined;
  return loop ? `while, ${count(iterations, "iteration")}` : item.title;
}

class Graph {
  constructor(pane) {
    Object.assign(this, layOut(), { pane, canvas: pane.querySelector("canvas"), scale: 1, isDue: false });
    this.rescale(Math.min(1, Math.max(0.7, pane.clientWidth / this.width)));
    pane.addEventListener("scroll", () => this.redraw());
    pane.addEventListener("wheel", (event) => this.wheel(event), { passive: false });
    this.followPointer();
    keepDrawn(pane, () => this.redraw());
    state.addEventListener("filter", () => this.redraw());
    state.addEventListener("select", ({ detail }) => (detail.centre ? this.centre() : this.redraw()));
  }

  // Where the drawing's corner is in the pane. A drawing that is narrower than the pane is centred.
  origin() {
    const { clientWidth, scrollLeft, scrollTop } = this.pane;
    return [Math.max(0, (clientWidth - this.width * this.scale) / 2) - scrollLeft, -scrollTop];
  }

  pointAt(x, y) {
    const [left, top] = this.origin();
    return [(x - left) / this.scale, (y - top) / this.scale];
  }

  inPane(event) {
    const { left, top } = this.canvas.getBoundingClientRect();
    return [event.clientX - left, event.clientY - top];
  }

  fittingScale() {
    return Math.min(1, this.pane.clientWidth / this.width, this.pane.clientHeight / this.height);
  }

  // The point of the drawing under `anchor` stays there.
  rescale(scale, anchor = [this.pane.clientWidth / 2, this.pane.clientHeight / 2]) {
    const [x, y] = this.pointAt(...anchor);
    this.scale = Math.min(2, Math.max(this.fittingScale(), scale));
    const sheet = this.canvas.parentElement.style;
    sheet.cssText = `width: max(100%, ${this.width * this.scale}px); height: max(100%, ${this.height * this.scale}px)`;
    this.pane.scrollTo(x * this.scale - anchor[0], y * this.scale - anchor[1]);
    this.redraw();
  }

  centre() {
    const { pane } = this;
    if (!state.selected || pane.hidden) return;
    if (this.scale < READABLE_SCALE) this.rescale(0.8);
    const { x, y, width } = state.selected;
    pane.scrollTo((x + width / 2) * this.scale - pane.clientWidth / 2, y * this.scale - pane.clientHeight / 2.4);
    this.redraw();
  }

  wheel(event) {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    this.rescale(this.scale * Math.exp(-Math.max(-40, Math.min(40, event.deltaY)) / 120), this.inPane(event));
  }

  itemAt(event) {
    const [x, y] = this.pointAt(...this.inPane(event));
    return this.placed.findLast((item) => x >= item.x && x <= item.x + item.width && y >= item.y && y <= item.y + item.height);
  }

  followPointer() {
    let dragged = 0;
    this.canvas.onpointerdown = () => (dragged = 0);
    this.canvas.onpointerleave = (event) => showTip(event);
    this.canvas.onpointermove = (event) => {
      const item = event.buttons ? null : this.itemAt(event);
      const isKernel = item?.inner.length === 0;
      showTip(event, ...(isKernel ? tipLines(item) : []));
      this.canvas.style.cursor = isKernel ? "pointer" : "";
      if (event.buttons !== 1 || event.pointerType !== "mouse") return;
      dragged += Math.hypot(event.movementX, event.movementY);
      this.pane.scrollBy(-event.movementX, -event.movementY);
    };
    this.canvas.onclick = (event) => {
      const item = this.itemAt(event);
      if (item && dragged < 5) select(item, { centre: this.scale < READABLE_SCALE });
    };
  }

  redraw() {
    if (this.isDue) return;
    this.isDue = true;
    requestAnimationFrame(() => {
      this.isDue = false;
      if (!this.pane.hidden) this.draw();
    });
  }

  draw() {
    const { clientWidth, clientHeight } = this.pane;
    Object.assign(this.canvas.style, { width: `${clientWidth}px`, height: `${clientHeight}px` });
    [this.context, this.colour] = painter(this.canvas, clientWidth, clientHeight);
    this.context.translate(...this.origin());
    this.context.scale(this.scale, this.scale);
    const [[, top], [, bottom]] = [this.pointAt(0, 0), this.pointAt(0, clientHeight)];
    const visible = this.placed.filter((item) => item.y < bottom && item.y + item.height > top);
    visible.filter((item) => item.inner.length).forEach((item) => this.drawFrame(item, top));
    if (BOX.height * this.scale > 3) this.drawEdges(visible);
    visible.filter((item) => !item.inner.length).forEach((item) => this.drawKernel(item));
  }

  // Only edges with an end in view are drawn. Long ones are faint, since they would hide the rest.
  drawEdges(visible) {
    const [near, far, chosen] = [new Path2D(), new Path2D(), new Path2D()];
    const inView = new Set(visible);
    const add = (from, to, path) => {
      const [x1, y1, x2, y2] = [from.x + from.width / 2, from.y + from.height, to.x + to.width / 2, to.y];
      const isLong = y2 - y1 > 2 * BOX.gapY;
      const bow = isLong ? Math.min(BOX.width, 100 + (y2 - y1) / 8) * (x1 + x2 >= this.width ? 1 : -1) : 0;
      const reach = Math.min(80, (y2 - y1) / 2);
      path ??= isLong ? far : near;
      path.moveTo(x1, y1);
      path.bezierCurveTo(x1 + bow, y1 + reach, x2 + bow, y2 - reach, x2, y2);
    };
    for (const item of visible) {
      item.inputs.forEach((input) => add(items[input], item));
      item.outputs.filter((output) => !inView.has(items[output])).forEach((output) => add(item, items[output]));
    }
    state.selected?.inputs.forEach((input) => add(items[input], state.selected, chosen));
    state.selected?.outputs.forEach((output) => add(state.selected, items[output], chosen));
    for (const [path, name, lineWidth, globalAlpha] of [[far, "edge", 1, 0.3], [near, "edge", 1.3, 1], [chosen, "accent", 2, 1]]) {
      Object.assign(this.context, { strokeStyle: this.colour(name), lineWidth, globalAlpha }).stroke(path);
    }
  }

  outline(item, radius) {
    const isSelected = item === state.selected;
    this.context.beginPath();
    this.context.roundRect(item.x, item.y, item.width, item.height, radius);
    this.context.strokeStyle = this.colour(isSelected ? "accent" : "edge");
    this.context.lineWidth = isSelected ? 3 : 0.8;
  }

  // The label of a tall frame stays in view.
  drawFrame(item, top) {
    const { context } = this;
    this.outline(item, 12);
    Object.assign(context, { fillStyle: this.colour("accent"), globalAlpha: 0.05 }).fill();
    Object.assign(context, { globalAlpha: 1 }).stroke();
    if (this.scale < READABLE_SCALE) return;
    const label = `${headline(item)} · ${time(item.seconds)}`;
    this.text(label, item.x + BOX.padding, Math.max(item.y, top) + 20, item.width - 2 * BOX.padding, "600 12px", "accent");
  }

  drawKernel(item) {
    const [{ context }, { x, y, width, height }] = [this, item];
    const heat = Math.sqrt(Math.min(1, item.seconds / (slowest?.seconds || 1)));
    const presence = state.matches(item) ? 1 : 0.25;
    if (this.scale < READABLE_SCALE) {
      Object.assign(context, { fillStyle: this.colour(familyOf(item)), globalAlpha: presence * (0.3 + 0.7 * heat) });
      context.fillRect(x, y, Math.max(width, 8 / this.scale), Math.max(height, 1 / this.scale));
      return;
    }
    this.outline(item, 7);
    Object.assign(context, { fillStyle: this.colour("card"), globalAlpha: 1 }).fill();
    Object.assign(context, { fillStyle: this.colour("heat"), globalAlpha: presence * 0.42 * heat * heat }).fill();
    Object.assign(context, { globalAlpha: presence }).stroke();
    context.beginPath();
    context.roundRect(x + 9, y + 11, 9, 9, 3);
    Object.assign(context, { fillStyle: this.colour(familyOf(item)) }).fill();
    this.text(item.title, x + 24, y + 20, width - 32, "600 12px", "ink");
    this.text(item.shape, x + 9, y + 39, width - 80, "11px", "faint");
    context.textAlign = "right";
    this.text(time(item.seconds), x + width - 9, y + 39, 70, "600 11px", "ink");
    context.textAlign = "left";
  }

  text(text, x, y, room, font, colour) {
    const context = Object.assign(this.context, { font: `${font} ${FONT}`, fillStyle: this.colour(colour) });
    const { width } = context.measureText(text);
    context.fillText(width > room ? `${text.slice(0, Math.floor((text.length * room) / width) - 2)}…` : text, x, y, room);
  }
}

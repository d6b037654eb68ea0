// Gives each item a box: in layers from top to bottom, with control flow round the blocks that it owns.

const BOX = { width: 208, height: 50, gapX: 16, gapY: 26, padding: 14, header: 30 };

// Items come in the order that they run, so each one's inputs are before it.
function layersOf(members) {
  for (const item of members) {
    item.layer = item.inputs.reduce((layer, input) => Math.max(layer, items[input].layer + 1), 0);
  }
  // What is needed only late, such as a weight's layout, moves down to its users.
  for (const item of members.toReversed().filter((item) => item.outputs.length > item.inputs.length)) {
    item.layer = item.outputs.reduce((layer, output) => Math.min(layer, items[output].layer - 1), Infinity);
  }
  const layers = [];
  members.forEach((item) => (layers[item.layer] ??= []).push(item));
  return layers.filter(Boolean);
}

// Places a block's items about x = 0, and returns its size.
function layOutBlock(block) {
  const members = block.items.map((number) => items[number]);
  members.forEach(measure);
  const perRow = Math.max(4, Math.ceil(Math.sqrt(members.length) / 3));
  const pull = (item) => sum(item.inputs, (input) => items[input].x + items[input].width / 2) / item.inputs.length;
  let [width, y] = [0, 0];
  for (const layer of layersOf(members)) {
    layer.forEach((item) => (item.pull = item.inputs.length ? pull(item) : Number.MAX_VALUE));
    layer.sort((a, b) => a.pull - b.pull);
    for (let start = 0; start < layer.length; start += perRow) {
      const row = layer.slice(start, start + perRow);
      const rowWidth = sum(row, (item) => item.width + BOX.gapX) - BOX.gapX;
      row.reduce((x, item) => Object.assign(item, { x, y }).x + item.width + BOX.gapX, -rowWidth / 2);
      width = Math.max(width, rowWidth);
      y += Math.max(...row.map((item) => item.height)) + BOX.gapY;
    }
  }
  return Object.assign(block, { width, height: Math.max(0, y - BOX.gapY) });
}

// A loop's condition stands above its body, and branches stand side by side.
function measure(item) {
  const inner = ownedBlocks(item).map((block) => layOutBlock(blocks[block])).filter((block) => block.items.length);
  Object.assign(item, { inner, width: BOX.width, height: BOX.height });
  if (inner.length === 0) return;
  const isStacked = item.kind !== "branch";
  const extent = (length, isAlong, gap) =>
    isAlong ? sum(inner, (block) => block[length] + gap) - gap : inner.reduce((most, block) => Math.max(most, block[length]), 0);
  item.width = Math.max(BOX.width + 60, extent("width", !isStacked, BOX.gapX)) + 2 * BOX.padding;
  item.height = extent("height", isStacked, BOX.gapY) + BOX.header + BOX.padding;
  let [x, y] = [-extent("width", !isStacked, BOX.gapX) / 2, BOX.header];
  for (const block of inner) {
    Object.assign(block, { x: isStacked ? 0 : x + block.width / 2, y });
    if (isStacked) y += block.height + BOX.gapY;
    else x += block.width + BOX.gapX;
  }
}

// Makes the positions absolute, and lists each item before those inside it.
function settle(block, x, y, placed) {
  for (const item of block.items.map((number) => items[number])) {
    placed.push(Object.assign(item, { x: item.x + x, y: item.y + y }));
    item.inner.forEach((inner) => settle(inner, item.x + item.width / 2 + inner.x, item.y + inner.y, placed));
  }
  return placed;
}

function layOut() {
  const [margin, main] = [48, layOutBlock(blocks.at(-1))];
  const [width, height] = [main.width + 2 * margin, main.height + 2 * margin];
  return { width, height, placed: settle(main, width / 2, margin, []) };
}

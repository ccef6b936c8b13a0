// Where nodes go on the map. Each wants to be at some point, and gets the nearest free cell of a
// staggered grid, so that no node or name ever hides another.

const LETTER = 6.3; // pixels, about
const TALLEST = 560; // pixels
const ASPECT = 1.8; // width to height, about

const inset = (share) => 0.1 + 0.8 * share;

/** The lasso clusters that join several nodes, as lists of nodes by cluster number. */
function clustersOf(nodes) {
  const all = Map.groupBy(
    nodes.filter((node) => node.cluster != null),
    (node) => node.cluster,
  );
  return new Map([...all].filter(([, members]) => members.length > 1));
}

/** Halve `box` again and again, until each group has a part that suits its size and its place. */
function shareOut(groups, box) {
  if (groups.length === 1) return [[groups[0], box.map(([from, to]) => (from + to) / 2)]];
  const [across, down] = box.map(([from, to]) => to - from);
  const axis = ASPECT * across >= down ? 0 : 1;
  const sorted = groups.toSorted((a, b) => a.middle[axis] - b.middle[axis]);
  const total = sum(sorted.map((group) => group.members.length));
  let [cut, before] = [1, sorted[0].members.length];
  while (cut < sorted.length - 1 && before + sorted[cut].members.length / 2 < total / 2) {
    before += sorted[cut++].members.length;
  }
  const [from, to] = box[axis];
  const border = from + ((to - from) * before) / total;
  return [
    ...shareOut(sorted.slice(0, cut), box.with(axis, [from, border])),
    ...shareOut(sorted.slice(cut), box.with(axis, [border, to])),
  ];
}

/**
 * Where each node wants to be, in the unit square. A group is a cluster, or a donor and its
 * recipients. The largest group chooses first, and in a group the donor does.
 */
function wishesBySimilarity(fleet) {
  const { names = [], points = [] } = fleet.similarity ?? {};
  const known = new Map(names.map((name, i) => [name, points[i]]));
  const point = (node) => known.get(node.name) ?? (names.length ? [1, 1] : [0.5, 0.5]);
  const clusters = clustersOf(fleet.nodes);
  const grouped = Map.groupBy(fleet.nodes, (node) =>
    clusters.has(node.cluster) ? node.cluster : (node.lastDonor ?? node.name),
  );
  const groups = [...grouped.values()].map((members) => ({
    members,
    middle: [0, 1].map((axis) => sum(members.map((node) => point(node)[axis])) / members.length),
  }));
  const recipients = Map.groupBy(fleet.nodes, (node) => node.lastDonor);
  const lent = (node) => recipients.get(node.name)?.length ?? 0;
  return shareOut(groups, [
    [0, 1],
    [0, 1],
  ])
    .sort(([a], [b]) => b.members.length - a.members.length)
    .flatMap(([{ members, middle }, part]) =>
      members
        .toSorted((a, b) => lent(b) - lent(a))
        .map((node, rank) => {
          const own = rank === 0 ? middle : point(node);
          // A lone node goes by its own point, and a large group by the part set aside for it.
          const weight = Math.max(0.85 / members.length, 0.15);
          return [node.name, ...own.map((v, i) => part[i] + weight * (inset(v) - part[i]))];
        }),
    );
}

function wishesByPosition(fleet) {
  const placed = fleet.nodes.filter((node) => node.position);
  const [north, east] = [0, 1].map((axis) => {
    const values = placed.map((node) => node.position[axis]);
    const [low, high] = [Math.min(...values), Math.max(...values)];
    return (position) => inset(high > low ? (position[axis] - low) / (high - low) : 0.5);
  });
  return placed.map(({ name, position }) => [name, east(position), 1 - north(position)]);
}

/** Cells with room for names if the fleet fits that way, and else as large as will fit. */
function gridFor(names, width) {
  const letters = clamp(Math.max(...names.map((name) => name.length)), 4, 14);
  const few = Math.ceil(Math.sqrt(4 * names.length)) + 2; // a small fleet gets wide cells
  const columns = Math.min(Math.floor(width / (letters * LETTER + 14) - 0.5), few);
  const rowsAt = (slack) => Math.ceil((slack * names.length) / columns);
  if (rowsAt(1.25) * 54 <= TALLEST) {
    const rows = clamp(rowsAt(2.4), width > 500 ? 5 : 3, Math.floor(TALLEST / 54));
    const dy = rows > 6 ? 54 : 68;
    return { columns, rows, dx: width / (columns + 0.5), dy, radius: rows > 6 ? 9 : 10, letters };
  }
  const dx = Math.min(Math.sqrt((width * Math.min(width, 440)) / (1.7 * names.length)), 40);
  const across = Math.floor(width / dx - 0.5);
  const rows = Math.ceil((1.9 * names.length) / across);
  return { columns: across, rows, dx, dy: 0.9 * dx, radius: Math.min(0.27 * dx, 8), letters: 0 };
}

const settle = remembering((wishes, width) => {
  const grid = gridFor(
    wishes.map(([name]) => name),
    width,
  );
  const { columns, rows, dx, dy } = grid;
  const free = Array.from({ length: columns * rows }, (_, i) => {
    const row = Math.floor(i / columns);
    return [(i % columns) + 0.5 + (row % 2) / 2, row + 0.5];
  });
  const cells = wishes.map(([, u, v]) => {
    const [x, y] = [u * (columns + 0.5), v * rows];
    let [best, least] = [0, Infinity];
    free.forEach((cell, i) => {
      const distance = (cell[0] - x) ** 2 + 0.8 * (cell[1] - y) ** 2;
      if (distance < least) [best, least] = [i, distance];
    });
    return free.splice(best, 1)[0];
  });
  const used = cells.map(([, row]) => row);
  const top = 18 + dy * (0.5 - Math.min(...used)); // with room for a cluster's name
  const pixels = ([column, row]) => [column * dx, top + row * dy].map((v) => +v.toFixed(1));
  const at = new Map(wishes.map(([name], i) => [name, pixels(cells[i])]));
  return { ...grid, at, height: Math.ceil(top + dy * (Math.max(...used) + 0.5) + 8) };
});

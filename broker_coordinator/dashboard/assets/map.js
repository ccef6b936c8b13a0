// The map. Each node wants to be at its point, and gets the nearest free cell of a staggered grid,
// so that no node or name ever hides another.

const LETTER = 6.3; // pixels, about
const TALLEST = 560; // pixels
const ASPECT = 1.8; // width to height, about
const FAITH = 0.15; // the weight of a node's own point, against the place set aside for its group

/** The lasso clusters that join several nodes, as lists of nodes by cluster number. */
function clustersOf(nodes) {
  const all = Map.groupBy(nodes.filter((node) => node.cluster != null), (node) => node.cluster);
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
  return shareOut(groups, [[0, 1], [0, 1]])
    .sort(([a], [b]) => b.members.length - a.members.length)
    .flatMap(([{ members, middle }, part]) =>
      members
        .toSorted((a, b) => lent(b) - lent(a))
        .map((node, rank) => {
          const own = rank === 0 ? middle : point(node);
          return [node.name, ...own.map((v, axis) => part[axis] + FAITH * (v - part[axis]))];
        }),
    );
}

function wishesByPosition(fleet) {
  const placed = fleet.nodes.filter((node) => node.position);
  const [north, east] = [0, 1].map((axis) => {
    const values = placed.map((node) => node.position[axis]);
    const [low, high] = [Math.min(...values), Math.max(...values)];
    return (position) => (high > low ? 0.1 + (0.8 * (position[axis] - low)) / (high - low) : 0.5);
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
  const grid = gridFor(wishes.map(([name]) => name), width);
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

const outlined = (d, thickness, number) =>
  svg(
    "g",
    { class: `region tint${number % 6}` },
    svg("path", { d, "stroke-width": thickness + 2 }),
    svg("path", { d, "stroke-width": thickness }),
  );

/** A patch under each of a cluster's nodes, joined to the patches beside it. */
function region(number, members, { at, dx, dy, letters }) {
  const [reach, drop] = letters ? [Math.max(dx - dy, 0) / 2, 7] : [0, 0];
  const cells = members.map((node) => at.get(node.name)).map(([x, y]) => [x, y + drop]);
  const key = (x, y) => `${Math.round((2 * x) / dx)} ${Math.round((y - cells[0][1]) / dy)}`;
  const taken = new Set(cells.map(([x, y]) => key(x, y)));
  const strokes = cells.map(([x, y]) => {
    const joins = [[dx, 0], [dx / 2, dy], [-dx / 2, dy]]
      .filter(([right, down]) => taken.has(key(x + right, y + down)))
      .map(([right, down]) => `M${x} ${y}l${right.toFixed(1)} ${down.toFixed(1)}`);
    return `M${(x - reach).toFixed(1)} ${y}h${(2 * reach).toFixed(1)}${joins.join("")}`;
  });
  const [x, y] = cells.reduce((a, b) => (b[1] < a[1] ? b : a));
  const thickness = letters ? dy - 4 : 1.15 * dy;
  const name = svg("text", { x: Math.max(x, 32), y: y - thickness / 2 + 1 }, `cluster ${number}`);
  return [
    outlined(strokes.join(""), thickness, number),
    letters || members.length >= 12 ? name : null,
  ];
}

function arrow([x1, y1], [x2, y2], radius) {
  const bend = [(x1 + x2) / 2 + (y2 - y1) / 7, (y1 + y2) / 2 - (x2 - x1) / 7];
  const clear = (x, y) => {
    const share = (radius + 3) / Math.hypot(bend[0] - x, bend[1] - y);
    return [x + share * (bend[0] - x), y + share * (bend[1] - y)].map((v) => v.toFixed(1));
  };
  return `M${clear(x1, y1)}Q${bend.map((v) => v.toFixed(1))} ${clear(x2, y2)}`;
}

function mark(fleet, node, { at, radius, letters }) {
  const kind = severity(fleet, node.conditions[0]);
  const from = node.donor ? ` from ${node.donor}` : "";
  const cluster = node.cluster == null ? [] : [`cluster ${node.cluster}`];
  const about = [originName(node.origin) + from, ...cluster, ...node.conditions].join(", ");
  const corner = `translate(${1.1 * radius} ${-radius}) scale(${clamp(radius / 10, 0.5, 0.85)})`;
  return svg(
    "a",
    {
      href: nodeUrl(node.name),
      class: node.online ? "mark" : "mark absent",
      transform: `translate(${at.get(node.name)})`,
      tabindex: -1, // the table has the same links
    },
    svg("title", {}, `${node.name}: ${about}`),
    originShape(node.origin, radius),
    kind !== "good" && svg("g", { transform: corner }, sign(kind)),
    letters > 0 && svg("text", { y: radius + 15 }, shorten(node.name, letters)),
  );
}

function drawMap(fleet, byPosition, width) {
  const layout = settle((byPosition ? wishesByPosition : wishesBySimilarity)(fleet), width);
  const { at, height, radius } = layout;
  const nodes = fleet.nodes.filter((node) => at.has(node.name));
  const regions = [...clustersOf(nodes)].map(([number, members]) => region(number, members, layout));
  const recipients = nodes.filter((node) => at.has(node.lastDonor) && node.lastDonor !== node.name);
  const signsOnTop = nodes.toSorted((a, b) => a.conditions.length - b.conditions.length);
  const head = svg(
    "marker",
    { id: "head", viewBox: "0 0 8 8", refX: 7, refY: 4, markerWidth: 5, markerHeight: 5, orient: "auto" },
    svg("path", { d: "M0 0L8 4L0 8Z" }),
  );
  return svg(
    "svg",
    { width, height, class: recipients.length > 60 ? "map crowded" : "map", "aria-label": "Map" },
    svg("defs", {}, head),
    svg("g", {}, regions.map(([shape]) => shape)),
    svg(
      "g",
      { class: "arrows" },
      recipients.map(({ name, donor, lastDonor }) =>
        svg(
          "path",
          { class: donor ? "arrow" : "arrow past", d: arrow(at.get(lastDonor), at.get(name), radius) },
          svg("title", {}, `${lastDonor} → ${name}`),
        ),
      ),
    ),
    svg("g", {}, signsOnTop.map((node) => mark(fleet, node, layout))),
    svg("g", { class: "regions" }, regions.map(([, name]) => name)),
  );
}

function mapCard(fleet, choices) {
  const byPosition = choices.map === "position";
  const origins = [...new Set(fleet.nodes.map((node) => node.origin))].sort();
  const keys = origins.map((origin) => [icon(originShape(origin, 5.5)), originName(origin)]);
  const arrowKey = (kind) => icon(svg("path", { class: kind, d: "M-9 0H9" }));
  if (fleet.nodes.some((node) => node.donor)) keys.push([arrowKey("arrow"), "donor to recipient"]);
  if (fleet.nodes.some((node) => node.lastDonor && !node.donor)) {
    keys.push([arrowKey("arrow past"), "reused first, then improved by lasso"]);
  }
  if (clustersOf(fleet.nodes).size) {
    keys.push([icon(outlined("M-2 0h4", 12, 0)), "lasso cluster"]);
  }
  const choose = (value) =>
    html(
      "button",
      { "data-choice": "map", value, "aria-pressed": String(choices.map === value) },
      capital(value),
    );
  return card(
    "wide",
    "Map",
    byPosition
      ? "North is up. Nodes that have no position are left out."
      : "Nodes whose readings are alike lie close together. Choose one to see why it has its model.",
    fleet.nodes.some((node) => node.position) &&
      html("div", { class: "corner" }, choose("similarity"), choose("position")),
    drawing("map", (width) => drawMap(fleet, byPosition, width)),
    legend(keys),
  );
}

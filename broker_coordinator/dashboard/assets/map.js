// The map. Each node wants to be at its point, and gets the nearest free cell of a staggered grid,
// so that no node or name ever hides another.

const LETTER = 6.3; // pixels, about
const TALLEST = 560; // pixels
const PULL = 0.75; // of a node towards the middle of its cluster, or of its donor's recipients

/** The lasso clusters that join several nodes, as lists of nodes by cluster number. */
function clustersOf(nodes) {
  const all = Map.groupBy(nodes.filter((node) => node.cluster != null), (node) => node.cluster);
  return new Map([...all].filter(([, members]) => members.length > 1));
}

/** Where each node wants to be, in the unit square: the largest groups and their donors first. */
function wishesBySimilarity(fleet) {
  const { names = [], points = [] } = fleet.similarity ?? {};
  const known = new Map(names.map((name, i) => [name, points[i]]));
  const point = (node) => known.get(node.name) ?? (names.length ? [1, 1] : [0.5, 0.5]);
  const clusters = clustersOf(fleet.nodes);
  const groups = Map.groupBy(fleet.nodes, (node) =>
    clusters.has(node.cluster) ? node.cluster : (node.lastDonor ?? node.name),
  );
  return [...groups.values()]
    .sort((a, b) => b.length - a.length)
    .flatMap((members) => {
      const middle = [0, 1].map((axis) => sum(members.map((n) => point(n)[axis])) / members.length);
      const donors = new Set(members.map((node) => node.lastDonor));
      const isDonor = (node) => donors.has(node.name);
      return members
        .toSorted((a, b) => isDonor(b) - isDonor(a))
        .map((node) => {
          const pull = isDonor(node) && donors.size <= 2 ? 1 : PULL;
          return [node.name, ...point(node).map((v, axis) => v + pull * (middle[axis] - v))];
        });
    });
}

function wishesByPosition(fleet) {
  const placed = fleet.nodes.filter((node) => node.position);
  const [north, east] = [0, 1].map((axis) => {
    const values = placed.map((node) => node.position[axis]);
    const [low, high] = [Math.min(...values), Math.max(...values)];
    return (position) => (high > low ? (position[axis] - low) / (high - low) : 0.5);
  });
  return placed.map(({ name, position }) => [name, east(position), 1 - north(position)]);
}

/** Cells with room for names if the fleet fits that way, and else as large as will fit. */
function gridFor(names, width) {
  const letters = clamp(Math.max(...names.map((name) => name.length)), 7, 14);
  const columns = Math.floor(width / (letters * LETTER + 14) - 0.5);
  const rowsAt = (slack) => Math.ceil((slack * names.length) / columns);
  if (rowsAt(1.25) * 54 <= TALLEST) {
    const rows = clamp(rowsAt(2), width > 500 ? 5 : 3, Math.floor(TALLEST / 54));
    const dy = rows > 6 ? 54 : 66;
    return { columns, rows, dx: width / (columns + 0.5), dy, radius: 9, letters };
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
  const inset = (share, cells) => cells * (0.14 + 0.72 * share);
  const top = 22; // room for a cluster's name
  const at = new Map();
  for (const [name, u, v] of wishes) {
    const [x, y] = [inset(u, columns + 0.5), inset(v, rows)];
    let [best, least] = [0, Infinity];
    free.forEach((cell, i) => {
      const distance = (cell[0] - x) ** 2 + 0.8 * (cell[1] - y) ** 2;
      if (distance < least) [best, least] = [i, distance];
    });
    const [[column, row]] = free.splice(best, 1);
    at.set(name, [+(column * dx).toFixed(1), +(top + row * dy).toFixed(1)]);
  }
  return { ...grid, at, height: Math.ceil(top + rows * dy + 8) };
});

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
  const thickness = letters ? dy - 5 : dy;
  const name = svg("text", { x: Math.max(x, 32), y: y - thickness / 2 + 1 }, `cluster ${number}`);
  return [
    svg("path", { class: `region tint${number % 6}`, d: strokes.join(""), "stroke-width": thickness }),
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
    svg("g", {}, nodes.map((node) => mark(fleet, node, layout))),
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
    const patch = svg("path", { class: "region tint0", d: "M-2 0h4", "stroke-width": 14 });
    keys.push([icon(patch), "lasso cluster"]);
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

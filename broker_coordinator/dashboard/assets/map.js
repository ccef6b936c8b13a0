// The map: clusters at the back, then arrows from donors to recipients, then the nodes.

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
    const joins = [
      [dx, 0],
      [dx / 2, dy],
      [-dx / 2, dy],
    ]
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
  const regions = [...clustersOf(nodes)].map(([number, members]) =>
    region(number, members, layout),
  );
  const recipients = nodes.filter((node) => at.has(node.lastDonor) && node.lastDonor !== node.name);
  const signsOnTop = nodes.toSorted((a, b) => a.conditions.length - b.conditions.length);
  const head = svg(
    "marker",
    {
      id: "head",
      viewBox: "0 0 8 8",
      refX: 7,
      refY: 4,
      markerWidth: 5,
      markerHeight: 5,
      orient: "auto",
    },
    svg("path", { d: "M0 0L8 4L0 8Z" }),
  );
  return svg(
    "svg",
    { width, height, class: recipients.length > 60 ? "map crowded" : "map", "aria-label": "Map" },
    svg("defs", {}, head),
    svg(
      "g",
      {},
      regions.map(([shape]) => shape),
    ),
    svg(
      "g",
      { class: "arrows" },
      recipients.map(({ name, donor, lastDonor }) =>
        svg(
          "path",
          {
            class: donor ? "arrow" : "arrow past",
            d: arrow(at.get(lastDonor), at.get(name), radius),
          },
          svg("title", {}, `${lastDonor} → ${name}`),
        ),
      ),
    ),
    svg(
      "g",
      {},
      signsOnTop.map((node) => mark(fleet, node, layout)),
    ),
    svg(
      "g",
      { class: "regions" },
      regions.map(([, name]) => name),
    ),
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
      ? "North is up; not to scale. Nodes that have no position are left out."
      : "Nodes whose readings are alike lie close together. Choose one to see why it has its model.",
    fleet.nodes.some((node) => node.position) &&
      html("div", { class: "corner" }, choose("similarity"), choose("position")),
    drawing("map", (width) => drawMap(fleet, byPosition, width)),
    legend(keys),
  );
}

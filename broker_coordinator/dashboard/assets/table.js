// The table of nodes. It shows a page at a time, so a large fleet costs no more than a small one.

const PAGE = 50;

/** Each column has a heading, the value that it sorts by, and how to show a node. */
function columnsFor(fleet) {
  const { task } = fleet.view;
  const score = measure(task);
  const numeric = (heading, value, show, extra = "extra") => ({
    heading,
    value,
    show: (node) => (value(node) == null ? NONE : show(value(node))),
    kind: `number ${extra}`,
  });
  const heldOut = (key) => (node) => node.scores[key];
  const rank = { offline: 0, bad: 1, news: 2, good: 3 };
  return [
    { heading: "Node", value: (node) => node.name, show: (node) => nodeLink(node.name) },
    {
      heading: "Condition",
      value: (node) => rank[severity(fleet, node.conditions[0])],
      show: (node) => badges(fleet, node),
    },
    !fleet.report &&
      numeric(
        "Last seen",
        (node) => node.last_seen,
        (s) => `${age(s)} ago`,
      ),
    { heading: "Model", value: (node) => `${node.origin} ${node.donor}`, show: provenance },
    !fleet.report && numeric("Model age", (node) => node.model_age, age),
    fleet.convergence && numeric("Cluster", (node) => node.cluster, String),
    task.target && numeric(`Validation ${score.name}`, (node) => node.score, score.show),
    fleet.report && numeric(`Held-out ${score.name}`, heldOut("held_out"), score.show, ""),
    fleet.report && task.target && numeric("Alone", heldOut("alone"), score.show),
    fleet.report && task.target && numeric("Constant", heldOut("constant"), score.show),
    numeric("Readings", (node) => node.rows, whole),
    !fleet.report && numeric("Sensor errors", (node) => node.sensor_errors, whole),
  ].filter(Boolean);
}

function selectNodes(fleet, choices, column) {
  const words = choices.filter.toLowerCase().split(/\s+/);
  const text = (node) =>
    [node.name, originName(node.origin), node.donor, ...node.conditions].join(" ").toLowerCase();
  const order = (a, b) => {
    const [p, q] = [column.value(a), column.value(b)];
    if (p == null || q == null) return (p == null) - (q == null);
    return (typeof p === "string" ? byName(p, q) : p - q) * (choices.descending ? -1 : 1);
  };
  return fleet.nodes
    .filter((node) => !choices.condition || node.conditions.includes(choices.condition))
    .filter((node) => words.every((word) => text(node).includes(word)))
    .sort(order);
}

/** A button for each condition that some node is in. It narrows the table to those nodes. */
function conditionButtons(fleet, choices) {
  const found = Map.groupBy(
    fleet.nodes.flatMap((node) => node.conditions),
    (name) => name,
  );
  if (choices.condition && !found.has(choices.condition)) found.set(choices.condition, []);
  const troubleFirst = (a, b) => fleet.trouble.includes(b) - fleet.trouble.includes(a);
  return [...found.keys()]
    .sort()
    .sort(troubleFirst)
    .map((value) =>
      html(
        "button",
        { "data-choice": "condition", value, "aria-pressed": String(choices.condition === value) },
        icon(sign(severity(fleet, value))),
        `${whole(found.get(value).length)} ${value}`,
      ),
    );
}

function tableCard(fleet, choices) {
  const columns = columnsFor(fleet);
  const sorted = columns.find((column) => column.heading === choices.sort);
  const nodes = selectNodes(fleet, choices, sorted);
  const pages = Math.ceil(nodes.length / PAGE);
  const page = clamp(choices.page, 0, Math.max(pages - 1, 0));
  const shown = nodes.slice(page * PAGE, (page + 1) * PAGE);
  const direction = choices.descending ? "descending" : "ascending";
  const heading = (column) =>
    html(
      "th",
      { class: column.kind, scope: "col", "aria-sort": column === sorted && direction },
      html("button", { "data-choice": "sort", value: column.heading }, column.heading),
    );
  const row = (node) =>
    html(
      "tr",
      {},
      columns.map((column) => html("td", { class: column.kind }, column.show(node))),
    );
  const turn = (label, value) =>
    html("button", { "data-choice": "page", value, disabled: value < 0 || value >= pages }, label);
  const filter = { id: "filter", type: "search", "aria-label": "Filter", value: choices.filter };
  return card(
    "full nodes",
    "Nodes",
    fleet.report && fleet.view.task.target
      ? "Held-out rows are ones that no agent saw. Alone is the node's own training on the same " +
          "rows, and constant is always answering its mean or its commonest class."
      : null,
    html(
      "div",
      { class: "controls" },
      html("input", { ...filter, placeholder: "Filter by name, model or condition" }),
      conditionButtons(fleet, choices),
    ),
    html(
      "div",
      { class: "scroll" },
      html(
        "table",
        { id: "nodes" },
        html("thead", {}, html("tr", {}, columns.map(heading))),
        html("tbody", {}, shown.map(row)),
      ),
    ),
    !nodes.length && nothing("No node matches."),
    pages > 1 &&
      html(
        "div",
        { class: "controls pager" },
        `${whole(page * PAGE + 1)}–${whole(page * PAGE + shown.length)} of ${whole(nodes.length)}`,
        turn("Previous", page - 1),
        turn("Next", page + 1),
      ),
  );
}

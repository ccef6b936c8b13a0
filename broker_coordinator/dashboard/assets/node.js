// One node's page: why it has its model, and how that model is doing.

const LISTED = 24; // recipients or cluster mates

function predictionChart(predictions, task, width) {
  const numeric = task.target && task.model === "svr";
  const shown = (p) => (task.target ? p.prediction : p.anomaly ? "anomaly" : "normal");
  const fits = (value) => (numeric ? typeof value === "number" : value != null);
  const predicted = predictions.filter((p) => fits(shown(p)));
  const measured = predictions.filter((p) => fits(p.actual));
  const banded = predicted.filter((p) => numeric && p.low != null && p.high != null);
  const values = [...predicted.map(shown), ...measured.map((p) => p.actual)];
  if (!values.length) return nothing("It has no model to predict with yet.");
  const yAxis = numeric
    ? linearAxis([...values, ...banded.flatMap((p) => [p.low, p.high])])
    : classAxis(values);
  const frame = {
    width,
    height: numeric ? 280 : 70 + Math.max(18 * yAxis.ticks.length, 90),
    label: "Predictions against readings",
    xTitle: "reading",
    xAxis: linearAxis(
      predictions.map((p) => p.reading),
      true,
    ),
    yAxis,
  };
  const r = width < 500 ? 1.8 : 2.6;
  return plot(frame, (x, y) => {
    const edge = (side) => banded.map((p) => [x(p.reading), y(p[side])]);
    const line = predicted.map((p) => [x(p.reading), y(shown(p))]);
    return [
      svg("polygon", {
        class: "band",
        points: [...edge("high"), ...edge("low").reverse()].join(" "),
      }),
      numeric && line.length > 1
        ? polyline("first", line)
        : line.map(([cx, cy]) => svg("circle", { class: "line first", cx, cy, r: r + 2.5 })),
      measured.map((p) =>
        svg(
          "circle",
          { class: "dot", cx: x(p.reading), cy: y(p.actual), r },
          svg("title", {}, `reading ${p.reading}: ${p.actual}, predicted ${p.prediction ?? NONE}`),
        ),
      ),
      predictions
        .filter((p) => p.anomaly)
        .map((p) => svg("path", { class: "flag", d: `M${x(p.reading) - 5} 0h10l-5 9Z` })),
    ];
  });
}

function predictionCard(fleet, { predictions }) {
  const { task } = fleet.view;
  const title = task.target ? `Predicted and measured ${task.target}` : "Recent readings";
  if (!predictions.length) {
    const why = fleet.report
      ? "No rows were held out."
      : "None has arrived since the coordinator started.";
    return card("full", title, null, nothing(why));
  }
  const numeric = task.target && task.model === "svr";
  const keys = [
    [numeric ? lineKey("first") : icon(svg("circle", { class: "line first", r: 5 })), "predicted"],
    task.target && [icon(svg("circle", { class: "dot", r: 3 })), "measured"],
    predictions.some((p) => p.low != null) && [
      icon(svg("rect", { class: "band", x: -9, y: -6, width: 18, height: 12 })),
      "expected range",
    ],
    predictions.some((p) => p.anomaly) && [
      icon(svg("path", { class: "flag", d: "M-5-4h10l-5 9Z" })),
      "anomaly",
    ],
  ];
  return card(
    "full",
    title,
    `The last ${count(predictions.length, fleet.report ? "held-out row" : "prediction")}.`,
    drawing("predictions", (width) => predictionChart(predictions, task, width)),
    legend(keys),
  );
}

const entry = (title, aside, text) =>
  html(
    "li",
    {},
    html(
      "div",
      { class: "entry" },
      html("span", {}, title),
      html("span", { class: "note" }, aside),
    ),
    html("p", { class: "note" }, text),
  );

function historyCard({ history }) {
  const entries = history
    .toReversed()
    .map(({ time, model, rollback }, i) =>
      entry(
        [
          provenance(model),
          html("code", {}, model.id),
          rollback && html("span", { class: "badge news" }, icon(sign("news")), "rollback"),
          i === 0 && html("span", { class: "badge" }, "newest"),
        ],
        moment(time),
        model.why,
      ),
    );
  const list = html("ol", { id: "history", class: "entries" }, entries);
  return card("wide", "Model history", null, entries.length ? list : nothing("No model yet."));
}

function alertCard({ alerts }) {
  const entries = alerts.toReversed().map(({ kind, reading, text }) => {
    const title = [icon(sign(kind === "normal" ? "good" : "news")), html("b", {}, capital(kind))];
    return entry(title, `reading ${whole(reading)}`, text);
  });
  const list = html("ol", { id: "alerts", class: "entries" }, entries);
  return card("", "Anomalies and alerts", null, entries.length ? list : nothing("None so far."));
}

function relations(fleet, node) {
  const links = (label, nodes) =>
    nodes.length > 0 &&
    html(
      "p",
      { class: "relations note" },
      label,
      nodes.slice(0, LISTED).map((other) => nodeLink(other.name)),
      nodes.length > LISTED && `and ${whole(nodes.length - LISTED)} more`,
    );
  const mates = clustersOf(fleet.nodes).get(node.cluster) ?? [];
  return [
    links(
      "Donor to",
      fleet.nodes.filter((other) => other.lastDonor === node.name),
    ),
    links(
      `In cluster ${node.cluster} with`,
      mates.filter((other) => other !== node),
    ),
  ];
}

function nodeTiles(fleet, node) {
  const { task } = fleet.view;
  const score = measure(task);
  const held = node.scores;
  const lost = `${count(node.dropped + node.missed, "output")} lost`;
  const taken = node.model && !held ? `taken ${age(node.model_age)} ago` : node.model;
  const checked =
    node.verified === false ? "no target values to check it on" : "on its own readings";
  const alone = held?.alone != null && `training alone: ${score.show(held.alone)}`;
  return html(
    "dl",
    { class: "tiles full" },
    tile(
      "Model",
      capital(originName(node.origin)),
      node.need ? `wants another: ${node.need}` : taken,
    ),
    task.target && tile(`Validation ${score.name}`, score.show(node.score), checked),
    held
      ? tile(`Held-out ${score.name}`, score.show(held.held_out), alone)
      : tile("Last seen", `${age(node.last_seen)} ago`, node.online ? "online" : "offline"),
    tile("Readings", whole(node.rows), `${whole(node.skipped)} skipped`),
    !held && tile("Sensor errors", whole(node.sensor_errors), lost),
  );
}

/** `detail` is null until the coordinator has sent it. */
function nodePage(fleet, name, detail) {
  const node = fleet.nodes.find((other) => other.name === name);
  const heading = html(
    "section",
    { class: "heading full" },
    html("a", { href: "#" }, "← All nodes"),
    html("div", {}, html("h1", {}, name), node && badges(fleet, node)),
    node && warningList(node.problems),
  );
  if (!node) return [heading, nothing("No node has this name.")];
  if (!detail) return [heading, nothing("Asking the coordinator…")];
  const [reason = "It has no model yet.", ...more] = detail.evidence;
  return [
    heading,
    card(
      "full why",
      "Why it has this model",
      null,
      html("p", { class: "reason" }, reason),
      more.map((sentence) => html("p", {}, sentence)),
      node.held && html("p", {}, "An operator rolled it back. It keeps this model until released."),
      node.lastDonor &&
        html("p", { class: "relations note" }, "Its donor:", nodeLink(node.lastDonor)),
      relations(fleet, node),
    ),
    nodeTiles(fleet, node),
    predictionCard(fleet, detail),
    historyCard(detail),
    alertCard(detail),
  ];
}

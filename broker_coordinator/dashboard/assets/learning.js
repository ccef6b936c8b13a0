// What learning has cost, and how the last lasso or Mocha run went.

const VALUE_BYTES = 8;

const stepCpu = (cost) => cost.node_cpu + cost.coordinator_cpu;
const stepBytes = (cost) => cost.bytes_up + cost.bytes_down;
const spared = (fleet) => fleet.nodes.filter((node) => node.origin && !node.trained).length;

/** What the fleet would have paid without fleetfit, as rows of a name, CPU and bytes. */
function alternatives(fleet) {
  const { task, costs } = fleet.view;
  const values = sum(fleet.nodes.map((n) => n.rows)) * (task.features.length + !!task.target);
  const upload = ["Uploading all readings", null, VALUE_BYTES * values];
  const rate = `Uploading counts ${VALUE_BYTES} bytes a value.`;
  if (task.target && fleet.report) {
    const alone = ["Every node training", fleet.report.cpu_training_everywhere, null];
    return [[alone, upload], `Training on every node was measured. ${rate}`];
  }
  if (costs.train?.answers) {
    const saved = (spared(fleet) * costs.train.node_cpu) / costs.train.answers;
    const how =
      `Training avoided is the mean training times ${count(spared(fleet), "node")}: ` +
      "an estimate, and high if donors have the most readings.";
    return [[["Training avoided", saved, null], upload], `${how} ${rate}`];
  }
  return [[upload], rate];
}

function costCard(kind, fleet) {
  const steps = Object.entries(fleet.view.costs).map(([step, cost]) => [
    capital(step),
    stepCpu(cost),
    stepBytes(cost),
  ]);
  if (!steps.length) return card(kind, "Cost and savings", null, nothing("No cycle has run yet."));
  const total = ["Spent in all", ...[1, 2].map((column) => sum(steps.map((row) => row[column])))];
  const [others, method] = alternatives(fleet);
  const cell = (row, column, show) => {
    if (row[column] == null) return html("td");
    const most = Math.max(...[total, ...others].map((other) => other[column])) || 1;
    const bar = svg("rect", { width: percent(row[column] / most), height: 4, rx: 2 });
    return html("td", {}, show(row[column]), svg("svg", { class: "bar" }, bar));
  };
  const line = (role) => (row) =>
    html("tr", { class: role }, html("th", {}, row[0]), cell(row, 1, cpu), cell(row, 2, bytes));
  return card(
    kind,
    "Cost and savings",
    null,
    html(
      "table",
      { class: "costs" },
      html(
        "tr",
        {},
        ["Step", "CPU", "Sent"].map((name) => html("th", { scope: "col" }, name)),
      ),
      steps.map(line("step")),
      line("total")(total),
      others.map(line("other")),
    ),
    html("p", { class: "note" }, method),
  );
}

function residualCard({ method, rounds, residuals, running }) {
  const names = method === "mocha" ? ["duality gap"] : ["primal", "dual"];
  const title = method === "mocha" ? "Mocha's duality gap" : "ADMM residuals";
  const first = rounds - residuals.length + 1;
  const series = names.map((_, k) =>
    residuals.map((pair, i) => [first + i, pair[k]]).filter(([, value]) => value > 0),
  );
  if (!series.flat().length) return card("", title, null, nothing("No round has a residual yet."));
  const axes = {
    xAxis: linearAxis([first, rounds], true),
    yAxis: logAxis(series.flat().map(([, value]) => value)),
  };
  const kinds = ["first", "second"];
  const draw = (width) =>
    plot({ width, height: 230, label: title, xTitle: "round", ...axes }, (x, y) =>
      series.map((points, k) =>
        polyline(
          kinds[k],
          points.map(([r, value]) => [x(r), y(value)]),
        ),
      ),
    );
  return card(
    "",
    title,
    `${count(rounds, "round")}${running ? " so far" : ""}. A new setting starts a new descent.`,
    drawing("residuals", draw),
    legend(names.map((name, k) => [lineKey(kinds[k]), name])),
  );
}

function pathCard({ path, lam, C, running }, task) {
  const tried = path.filter((point) => point.score != null);
  if (!tried.length) return card("", "λ path", null, nothing("No setting has been scored yet."));
  const loss = task.model === "svr" ? "RMSE" : "error rate";
  const axes = {
    xAxis: logAxis(tried.map((point) => point.lam)),
    yAxis: linearAxis(tried.map((point) => point.score)),
  };
  const chosen = running ? null : tried.findLast((point) => point.lam === lam && point.C === C);
  const about = (point) =>
    `λ = ${figure(point.lam)}${point.C == null ? "" : `, C = ${figure(point.C)}`}`;
  // The search moves C as well, and only points that share a C lie on one path.
  const paths = Map.groupBy(
    tried.toSorted((a, b) => a.lam - b.lam),
    (point) => point.C,
  );
  const dot = (onPath, at, ...tip) =>
    svg("circle", { class: onPath ? "dot first" : "dot hollow", r: 3.5, ...at }, tip);
  const ring = (at) => svg("circle", { class: "line", r: 7.5, ...at });
  const draw = (width) =>
    plot({ width, height: 230, label: "λ path", xTitle: "λ", ...axes }, (x, y) => [
      [...paths].map(([its, points]) =>
        polyline(
          its === C ? "first" : "other",
          points.map((p) => [x(p.lam), y(p.score)]),
        ),
      ),
      tried.map((point) => {
        const tip = `${about(point)}: ${figure(point.score)} after ${count(point.rounds, "round")}`;
        return dot(point.C === C, { cx: x(point.lam), cy: y(point.score) }, svg("title", {}, tip));
      }),
      chosen && ring({ cx: x(chosen.lam), cy: y(chosen.score) }),
    ]);
  return card(
    "",
    "λ path",
    `The nodes' mean ${loss}. A larger λ shares more.`,
    drawing("path", draw),
    legend([
      paths.has(C) && [icon(dot(true)), C == null ? "tried" : `C = ${figure(C)}`],
      tried.some((point) => point.C !== C) && [icon(dot(false)), "another C"],
      chosen && [icon(ring()), `chosen: λ = ${figure(lam)}`],
    ]),
  );
}

function learningCards(fleet) {
  const { convergence, view } = fleet;
  if (!convergence) return costCard("full", fleet);
  return [costCard("", fleet), residualCard(convergence), pathCard(convergence, view.task)];
}

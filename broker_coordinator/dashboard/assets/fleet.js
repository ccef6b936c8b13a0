// The fleet's page: the verdict first, then the evidence.

const tile = (label, value, detail) =>
  html(
    "div",
    { class: "tile" },
    html("dt", {}, label),
    html("dd", { class: "value" }, value),
    html("dd", { class: "note" }, detail),
  );

const outOf = (part, total) => [whole(part), html("small", {}, ` of ${whole(total)}`)];

const warningList = (sentences) =>
  sentences.length > 0 &&
  html(
    "ul",
    { class: "warnings" },
    sentences.map((text) => html("li", {}, icon(sign("bad")), capital(text))),
  );

function taskSentence({ target, features, model, strategy }) {
  const more = features.length > 6 ? ` and ${features.length - 5} more` : "";
  const inputs = features.slice(0, more ? 5 : 6).join(", ") + more;
  if (!target) return `Finding anomalies in ${inputs}`;
  return `Predicting ${target} from ${inputs} (${model}, strategy ${strategy})`;
}

function banner(fleet, choices) {
  const { verdict, view } = fleet;
  const kind = verdict.well ? "good" : "bad";
  return html(
    "section",
    { class: `banner full ${kind}` },
    icon(sign(kind)),
    html(
      "div",
      {},
      html("h1", { "aria-live": "polite" }, verdict.text),
      html("p", { class: "note" }, taskSentence(view.task)),
      !fleet.report &&
        html("p", { id: "waiting", class: view.busy && "working" }, capital(view.waiting)),
      warningList(view.warnings),
    ),
    html("div", { class: "controls" }, conditionButtons(fleet, choices)),
  );
}

function scoreTile(fleet) {
  const { task } = fleet.view;
  const score = measure(task);
  const mean = (rows, key) => (rows.length ? sum(rows.map((row) => row[key])) / rows.length : null);
  if (fleet.report) {
    const scored = fleet.nodes.map((node) => node.scores).filter((row) => row.held_out != null);
    const both = scored.filter((row) => row.alone != null);
    const value = score.show(mean(both.length ? both : scored, "held_out"));
    const alone = `mean of ${whole(both.length)}; training alone: ${score.show(mean(both, "alone"))}`;
    return tile(
      `Held-out ${score.name}`,
      value,
      both.length ? alone : `mean of ${whole(scored.length)}`,
    );
  }
  if (!task.target) {
    const anomalous = fleet.nodes.filter((node) => node.conditions.includes("anomaly"));
    return tile("Anomalous now", outOf(anomalous.length, fleet.nodes.length), "nodes");
  }
  const scored = fleet.nodes.filter((node) => node.score != null);
  const over = `mean of ${count(scored.length, "node")}`;
  return tile(`Validation ${score.name}`, score.show(mean(scored, "score")), over);
}

function tiles(fleet) {
  const { nodes, view } = fleet;
  const modelled = nodes.filter((node) => node.origin);
  const origins = [...Map.groupBy(modelled, (node) => node.origin)]
    .sort(([, a], [, b]) => b.length - a.length)
    .map(([origin, members]) => `${whole(members.length)} ${originName(origin)}`);
  const costs = Object.values(view.costs);
  const readings = count(sum(nodes.map((node) => node.rows)), "reading");
  const spent = `and ${bytes(sum(costs.map(stepBytes)))} sent; ${count(view.cycles, "cycle")} done`;
  return html(
    "dl",
    { class: "tiles full" },
    fleet.report
      ? tile("Nodes", whole(nodes.length), readings)
      : tile("Online", outOf(nodes.filter((node) => node.online).length, nodes.length), readings),
    tile("Have a model", outOf(modelled.length, nodes.length), origins.join(", ")),
    view.task.target &&
      tile("Spared training", outOf(spared(fleet), nodes.length), "fitted no model of their own"),
    scoreTile(fleet),
    tile("CPU spent learning", cpu(sum(costs.map(stepCpu))), spent),
  );
}

function fleetPage(fleet, choices) {
  if (!fleet.nodes.length) {
    const hint = "Start an agent with the same broker and fleet, and it appears here.";
    return [banner(fleet, choices), card("full", "Nodes", null, nothing(hint))];
  }
  const outcome = [fleet.view.reuse, fleet.view.sharing].filter(Boolean);
  return [
    banner(fleet, choices),
    tiles(fleet),
    mapCard(fleet, choices),
    heatMapCard(fleet),
    learningCards(fleet),
    html(
      "section",
      { class: "outcome full" },
      outcome.map((text) => html("p", {}, text)),
    ),
    tableCard(fleet, choices),
  ];
}

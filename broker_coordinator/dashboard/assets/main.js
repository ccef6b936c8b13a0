// Where the data come from, which page is shown, and what the reader has chosen.

const POLL = 2000; // milliseconds from one answer to the next question
const PATIENCE = 20000; // milliseconds
const BUSY = 2; // seconds of lag that are worth a mention

const report = JSON.parse(document.getElementById("report")?.textContent ?? "null");
const choices = {
  map: "similarity",
  sort: "Condition",
  descending: false,
  filter: "",
  condition: null,
  page: 0,
};
let fleet = null;
let detail = null;
let fleetScroll = 0;

const chosenNode = () => new URLSearchParams(location.hash.slice(1)).get("node");

/** The snapshot with its nodes as a list, in the order that a person would give their names. */
function unpack(snapshot) {
  const conditions = new Map(Object.entries(snapshot.conditions));
  const donors = new Map(Object.entries(snapshot.donors));
  const nodes = Object.entries(snapshot.view.nodes)
    .map(([name, node]) => ({
      ...node,
      name,
      conditions: conditions.get(name) ?? [],
      lastDonor: node.donor ?? (node.origin ? donors.get(name) : null),
      scores: report?.nodes[name].scores,
    }))
    .sort((a, b) => byName(a.name, b.name));
  return { ...snapshot, nodes, report };
}

function render() {
  if (!fleet) return;
  const name = chosenNode();
  const known = report ? report.nodes[name]?.detail : detail?.name === name && detail;
  const content = name === null ? fleetPage(fleet, choices) : nodePage(fleet, name, known);
  const id = name === null ? "fleet" : "node";
  patch(document.querySelector("main"), html("main", { id }, content));
  fitDrawings();
}

function showPulse(kind, text) {
  const pulse = html("span", { id: "pulse", class: kind }, kind && icon(sign(kind)), text);
  patch(document.getElementById("pulse"), pulse);
  document.body.classList.toggle("stale", kind === "offline");
}

async function get(path) {
  // Built from parts, because fetch refuses an address that holds a password.
  const url = new URL(path, location.origin + location.pathname);
  const response = await fetch(url, { signal: AbortSignal.timeout(PATIENCE) });
  if (!response.ok) throw new Error(`HTTP ${response.status}`);
  const lag = Number(response.headers.get("Fleetfit-Lag"));
  return [response.status === 204 ? null : await response.json(), lag];
}

async function refresh() {
  try {
    const [snapshot, lag] = await get("api/fleet");
    if (snapshot) fleet = unpack(snapshot);
    const name = chosenNode();
    if (fleet?.nodes.some((node) => node.name === name)) {
      [detail] = await get(`api/node?name=${encodeURIComponent(name)}`);
    }
    if (!snapshot) showPulse("news", "The coordinator is busy");
    else if (lag > BUSY) showPulse("news", `The coordinator is busy; as of ${moment(fleet.time)}`);
    else showPulse("good", "Live");
  } catch {
    showPulse("offline", fleet ? `No answer since ${moment(fleet.time)}` : "No answer");
  }
  render();
}

async function poll() {
  try {
    if (!document.hidden) await refresh();
  } finally {
    setTimeout(poll, POLL);
  }
}

function choose(choice, value) {
  if (choice === "sort") choices.descending = choices.sort === value && !choices.descending;
  if (choice === "condition" && choices.condition === value) value = null;
  if (choice !== "map") choices.page = 0;
  choices[choice] = choice === "page" ? Number(value) : value;
  if (choice === "map" || choice === "condition") render();
  else patch(document.querySelector(".nodes"), tableCard(fleet, choices)); // a large map is slow
  if (choice === "condition" || choice === "page")
    document.querySelector(".nodes").scrollIntoView();
}

addEventListener("click", ({ target }) => {
  const button = target.closest("[data-choice]");
  if (button) choose(button.dataset.choice, button.value);
  else if (chosenNode() === null) fleetScroll = scrollY;
});
addEventListener("input", ({ target }) => choose("filter", target.value));
addEventListener("resize", fitDrawings);
addEventListener("hashchange", () => {
  render();
  scrollTo(0, chosenNode() === null ? fleetScroll : 0);
  if (!report) refresh();
});

if (report) {
  fleet = unpack(report.snapshot);
  showPulse(null, `Simulated ${moment(fleet.time)}`);
  render();
} else {
  document.addEventListener("visibilitychange", () => document.hidden || refresh());
  poll();
}

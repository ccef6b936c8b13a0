// Numbers, times and conditions in words.

const NONE = "–";

const whole = new Intl.NumberFormat("en").format;
const count = (n, noun) => `${whole(n)} ${noun}${n === 1 ? "" : "s"}`;
const sum = (values) => values.reduce((a, b) => a + b, 0);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
const percent = (share) => `${(100 * share).toFixed(1)}%`;
const byName = new Intl.Collator("en", { numeric: true }).compare;

function shorten(text, most) {
  const letters = [...text];
  if (letters.length <= most) return text;
  const tail = Math.floor((most - 1) / 2); // names in a fleet mostly differ at the end
  return `${letters.slice(0, most - 1 - tail).join("")}…${letters.slice(-tail).join("")}`;
}

function figure(value, digits = 3) {
  const size = Math.abs(value);
  if (size && (size < 1e-3 || size >= 1e9)) return Number(value.toPrecision(3)).toExponential();
  return size >= 10 ** digits ? whole(Math.round(value)) : String(+value.toPrecision(digits));
}

function scaled(value, units) {
  const [size, unit] = units.findLast(([size]) => value >= size) ?? units[0];
  return [value / size, unit];
}

function bytes(value) {
  const [amount, unit] = scaled(value, [
    [1, "B"],
    [1e3, "kB"],
    [1e6, "MB"],
    [1e9, "GB"],
  ]);
  return `${figure(amount)} ${unit}`;
}

function age(seconds) {
  if (seconds == null) return NONE;
  const [amount, unit] = scaled(seconds, [
    [1, "s"],
    [60, "min"],
    [3600, "h"],
    [86400, "d"],
  ]);
  return `${Math.floor(amount)} ${unit}`;
}

const cpu = (seconds) => `${seconds < 100 ? seconds.toFixed(2) : whole(Math.round(seconds))} s`;

const moment = (seconds) =>
  new Date(1000 * seconds).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });

/** How a task's models are scored. A task with no target has no score. */
function measure(task) {
  const share = task.model !== "svr" || !task.target;
  const precise = (value) => (value >= 1e-3 && value < 1e3 ? value.toPrecision(3) : figure(value));
  return {
    name: task.target ? (share ? "accuracy" : "RMSE") : "flagged",
    show: (value) => (value == null ? NONE : share ? percent(value) : precise(value)),
  };
}

const nodeUrl = (name) => `#node=${encodeURIComponent(name)}`;
const nodeLink = (name) => html("a", { href: nodeUrl(name), class: "name" }, name);

/** A model's origin as a shape of radius `r`, so that it reads without its colour. */
function originShape(origin, r) {
  const kind = { class: `shape ${origin ?? "none"}` };
  if (origin === "own") {
    return svg("rect", { ...kind, x: -r, y: -r, width: 2 * r, height: 2 * r, rx: r / 4 });
  }
  if (origin === "lasso" || origin === "mocha") {
    const d = 1.3 * r;
    return svg("path", { ...kind, d: `M0 ${-d}L${d} 0L0 ${d}L${-d} 0Z` });
  }
  return svg("circle", { ...kind, r });
}

const ORIGINS = { own: "own", reused: "reused", lasso: "lasso", mocha: "Mocha" };
const originName = (origin) => ORIGINS[origin] ?? "no model";

const provenance = ({ origin, donor }) =>
  html(
    "span",
    { class: "origin" },
    icon(originShape(origin, 5.5)),
    originName(origin),
    donor ? [" from ", nodeLink(donor)] : null,
  );

const SIGNS = {
  good: "M-4 0l3 3l5-6",
  bad: "M0-4v4.5M0 4v.01",
  news: "M0 4v-4.5M0-4v.01",
  offline: "M-3-3l6 6M3-3l-6 6",
};

/** A round sign. Each kind has its own glyph as well as its own colour. */
const sign = (kind) =>
  svg("g", { class: `sign ${kind}` }, svg("circle", { r: 8 }), svg("path", { d: SIGNS[kind] }));

function severity(fleet, condition) {
  if (condition === undefined || condition === "well") return "good";
  if (condition === "offline") return "offline";
  return fleet.trouble.includes(condition) ? "bad" : "news";
}

const badges = (fleet, node) =>
  (node.conditions.length ? node.conditions : ["well"]).map((condition) => {
    const kind = severity(fleet, condition);
    return html("span", { class: `badge ${kind}` }, icon(sign(kind)), condition);
  });

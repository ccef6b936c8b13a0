// Axes for the charts. An axis has `place`, which takes a value to a share from 0 to 1, and
// `ticks`, which are pairs of a value and its label.

function linearAxis(values, wholeNumbers = false) {
  let [low, high] = [Math.min(...values), Math.max(...values)];
  if (high - low <= 1e-9 * Math.abs(high)) {
    const margin = wholeNumbers ? 1 : Math.abs(high) / 10 || 1;
    [low, high] = [low - margin, high + margin];
  }
  const rough = Math.max((high - low) / 6.5, wholeNumbers ? 1 : 0);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough * 0.999);
  const first = Math.ceil(low / step);
  const ticks = Array.from({ length: Math.floor(high / step) - first + 1 }, (_, i) => {
    const value = (first + i) * step;
    return [value, figure(value, 7)];
  });
  return { place: (value) => (value - low) / (high - low), ticks };
}

/** Zero, if it is among the values, gets a place of its own below the smallest power of ten. */
function logAxis(values) {
  const powers = values.filter((value) => value > 0).map(Math.log10);
  const low = powers.length ? Math.floor(Math.min(...powers)) : 0;
  const high = Math.max(Math.ceil(Math.max(...powers)), low + 1);
  const step = Math.ceil((high - low) / 4);
  const start = values.includes(0) ? low - step : low;
  const ticks = start < low ? [[0, "0"]] : [];
  for (let power = low; power <= high; power += step)
    ticks.push([10 ** power, figure(10 ** power)]);
  return { place: (value) => (value ? Math.log10(value) - start : 0) / (high - start), ticks };
}

function classAxis(values) {
  const classes = [...new Set(values)].sort(byName);
  return {
    place: (value) => (classes.indexOf(value) + 0.5) / classes.length,
    ticks: classes.map((name) => [name, shorten(String(name), 12)]),
  };
}

/** `marks(x, y)` draws the data, given the functions that take values to pixels. */
function plot({ width, height, label, xTitle, xAxis, yAxis }, marks) {
  const left = 14 + 6.6 * Math.max(...yAxis.ticks.map(([, text]) => text.length), 1);
  const [right, top, bottom] = [width - 16, 10, height - 40];
  const x = (value) => +(left + 6 + xAxis.place(value) * (right - left - 6)).toFixed(1);
  const y = (value) => +(bottom - 6 - yAxis.place(value) * (bottom - top - 6)).toFixed(1);
  const room = 7 * sum(xAxis.ticks.map(([, text]) => text.length + 1));
  const xTicks = xAxis.ticks.filter((_, i) => i % Math.ceil(room / (right - left)) === 0);
  return svg(
    "svg",
    { width, height, class: "plot", role: "img", "aria-label": label },
    yAxis.ticks.map(([value, text]) => [
      svg("line", { class: "grid", x1: left, x2: right, y1: y(value), y2: y(value) }),
      svg("text", { class: "end", x: left - 7, y: y(value) + 4 }, text),
    ]),
    xTicks.map(([value, text]) => svg("text", { x: x(value), y: bottom + 16 }, text)),
    svg("text", { x: (left + right) / 2, y: height - 5 }, xTitle),
    marks(x, y),
  );
}

const polyline = (kind, points) =>
  svg("polyline", { class: `line ${kind}`, points: points.join(" ") });

const lineKey = (kind) =>
  icon(
    polyline(kind, [
      [-9, 0],
      [9, 0],
    ]),
  );

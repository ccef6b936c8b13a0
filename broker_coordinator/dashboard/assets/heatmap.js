// The MMD between every two nodes.

// From alike to unlike. Lightness alone carries the value.
const RAMP = [
  [8, 62, 74],
  [13, 128, 122],
  [112, 194, 168],
  [240, 246, 228],
];
const NAMED = 16; // nodes, up to which each row has its name

const picture = remembering((shades, side) => {
  const image = new ImageData(side, side);
  shades.forEach((shade, i) => {
    const along = (shade / 256) * (RAMP.length - 1);
    const [from, to] = RAMP.slice(Math.floor(along));
    image.data.set([...from.map((v, c) => v + (along % 1) * (to[c] - v)), 255], 4 * i);
  });
  const canvas = html("canvas", { width: side, height: side });
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas.toDataURL();
});

function drawHeatMap(fleet, width) {
  const { names, side, farthest } = fleet.similarity;
  const shades = [...atob(fleet.similarity.shades)].map((letter) => letter.charCodeAt(0));
  const named = names.length <= NAMED;
  const longest = Math.max(...names.map((name) => name.length));
  const margin = named ? Math.min(longest, 13) * LETTER + 10 : 0;
  const size = Math.min(width - margin - 2, 420);
  const [left, step] = [margin + (width - margin - size) / 2, size / names.length];
  const clusters = [...clustersOf(fleet.nodes)].map(([number, members]) => {
    const inside = new Set(members.map((node) => node.name));
    const first = names.findIndex((name) => inside.has(name));
    const span = step * names.filter((name) => inside.has(name)).length;
    const box = { x: left + first * step, y: 1 + first * step, width: span, height: span };
    return (
      span > 4 && svg("rect", { class: "block", ...box }, svg("title", {}, `cluster ${number}`))
    );
  });
  const rows = (names.length > side ? [] : names).map((name, i) => {
    const nearest = names
      .map((other, j) => [shades[i * side + j], other])
      .filter(([, other]) => other !== name)
      .reduce((a, b) => (b[0] < a[0] ? b : a));
    const about = `${name} is most like ${nearest[1]} (MMD ${((nearest[0] / 255) * farthest).toFixed(2)})`;
    return svg(
      "a",
      { href: nodeUrl(name), tabindex: -1 },
      svg("title", {}, about),
      svg("rect", { class: "row", x: left, y: 1 + i * step, width: size, height: step }),
      named &&
        svg("text", { class: "end", x: left - 6, y: (i + 0.5) * step + 5 }, shorten(name, 13)),
    );
  });
  const stops = RAMP.map((colour, i) =>
    svg("stop", { offset: i / (RAMP.length - 1), "stop-color": `rgb(${colour})` }),
  );
  return svg(
    "svg",
    { width, height: size + 42, class: "heatmap", "aria-label": "MMD heat map" },
    svg("defs", {}, svg("linearGradient", { id: "ramp" }, stops)),
    svg("image", { x: left, y: 1, width: size, height: size, href: picture(shades, side) }),
    svg("rect", { class: "frame", x: left, y: 1, width: size, height: size }),
    clusters,
    rows,
    svg("rect", { x: left, y: size + 14, width: size, height: 8, rx: 4, fill: "url(#ramp)" }),
    svg("text", { class: "start", x: left, y: size + 37 }, "0, alike"),
    svg("text", { class: "end", x: left + size, y: size + 37 }, `${farthest.toFixed(2)}, unlike`),
  );
}

function heatMapCard(fleet) {
  const { names = [], side } = fleet.similarity ?? {};
  if (names.length < 2) {
    return card("", "Similarity", null, nothing("This appears once two nodes have been surveyed."));
  }
  const notes = [
    names.length > side ? "Mean MMD between blocks of nodes." : "MMD between nodes.",
    clustersOf(fleet.nodes).size ? "Outlines are clusters." : "",
  ];
  const heatMap = drawing("heatmap", (width) => drawHeatMap(fleet, width));
  return card("", "Similarity", notes.join(" "), heatMap);
}

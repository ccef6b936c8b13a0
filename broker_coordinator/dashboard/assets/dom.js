// Building and updating elements. A string only ever becomes a text node or an attribute's value,
// so whatever a node or a column is called, it stays text.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false && value != null) element.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) {
    if (child !== false && child != null) element.append(child);
  }
  return element;
}

const html = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);

const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** Make `old` look like `fresh`, leaving focus, selection and scrolling alone where it can. */
function patch(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeName !== fresh.nodeName || old.id !== fresh.id || !old.attributes) {
    old.replaceWith(fresh);
    return;
  }
  for (const { name } of [...old.attributes]) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  const [olds, freshes] = [[...old.childNodes], [...fresh.childNodes]];
  freshes.forEach((child, i) => (olds[i] ? patch(olds[i], child) : old.append(child)));
  for (const child of olds.slice(freshes.length)) child.remove();
}

// A drawing is made to its box's width in pixels, so its text is the same size on any screen.
const drawings = new Map();

function drawing(id, draw) {
  drawings.set(id, draw);
  const width = document.getElementById(id)?.clientWidth;
  return html("div", { id, class: "drawing", "data-width": width }, width ? draw(width) : null);
}

/** Draw in the boxes that are new, or whose width has changed. */
function fitDrawings() {
  for (const box of document.querySelectorAll(".drawing")) {
    if (box.dataset.width !== String(box.clientWidth)) {
      patch(box, drawing(box.id, drawings.get(box.id)));
    }
  }
}

/** Remember the last result, for as long as the arguments stay equal. */
function remembering(compute) {
  let key, result;
  return (...values) => {
    const next = JSON.stringify(values);
    if (next !== key) [key, result] = [next, compute(...values)];
    return result;
  };
}

const card = (kind, title, note, ...content) =>
  html(
    "section",
    { class: `card ${kind}` },
    html("h2", {}, title),
    note ? html("p", { class: "note" }, note) : null,
    content,
  );

const nothing = (sentence) => html("p", { class: "nothing" }, sentence);

/** `entries` are pairs of a small picture and its meaning; false ones are left out. */
const legend = (entries) =>
  html(
    "ul",
    { class: "legend" },
    entries.filter(Boolean).map((entry) => html("li", {}, entry)),
  );

const icon = (...shapes) =>
  svg("svg", { class: "icon", viewBox: "-9 -9 18 18", "aria-hidden": "true" }, shapes);

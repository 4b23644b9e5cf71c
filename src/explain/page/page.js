"use strict";
// Draws the plans. Their text reaches the page only through textContent.

/**
 * @typedef {{name: string, brief: string, estimated: ?number, actual: ?number, factor: ?number, error: ?string,
 *   ms: ?number, differs: boolean, flags: string[], details: [string, string][], children: Operator[],
 *   offset: number}} Operator
 * @typedef {{title: string, time: ?string, roots: Operator[]}} Plan
 * @typedef {[number, number][]} Outline The left and right ends of a tree at each depth.
 */

const data = JSON.parse(document.getElementById("data").textContent);
const BOX = { width: 236, height: 58, across: 20, down: 26 };
/** A plan opens no smaller than this, where its text can still be read. */
const LEGIBLE_SCALE = 0.7;

/** @returns {Element} */
function add(/** @type {Element} */ parent, /** @type {string} */ tag, attributes = {}, text = "") {
  const element = document.createElementNS(tag === "svg" ? "http://www.w3.org/2000/svg" : parent.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return parent.appendChild(element);
}

/** @type {(operator: Operator) => Operator[]} */
const everyOperator = (operator) => [operator, ...operator.children.flatMap(everyOperator)];
/** @type {(operator: Operator) => ?number} */
const rowsOf = (operator) => operator.actual ?? operator.estimated;
/** @type {(rows: number) => string} */
const count = (rows) => rows.toLocaleString("en", rows < 1e5 ? {} : { notation: rows < 1e15 ? "compact" : "scientific" });
const mostRows = data.plans.flatMap((plan) => plan.roots.flatMap(everyOperator)).reduce((most, one) => Math.max(most, rowsOf(one)), 1);

/** Packs trees side by side as closely as their outlines allow, centred on 0. @returns {Outline} */
function pack(/** @type {Operator[]} */ trees) {
  /** @type {Outline} */
  const outline = [];
  for (const tree of trees) {
    const own = [[0, 0], ...pack(tree.children)];
    const gaps = own.slice(0, outline.length).map(([left], depth) => outline[depth][1] - left + BOX.width + BOX.across);
    tree.offset = Math.max(0, ...gaps);
    own.forEach(([left, right], depth) => (outline[depth] = [outline[depth]?.[0] ?? left + tree.offset, right + tree.offset]));
  }
  const middle = (trees.at(-1)?.offset ?? 0) / 2;
  trees.forEach((tree) => (tree.offset -= middle));
  return outline.map(([left, right]) => [left - middle, right - middle]);
}

function showDetails(/** @type {Operator} */ operator, /** @type {Element} */ box) {
  document.querySelector(".selected")?.classList.remove("selected");
  box.classList.add("selected");
  const panel = document.getElementById("details");
  panel.hidden = false;
  panel.replaceChildren();
  add(panel, "h2", {}, operator.name);
  const list = add(panel, "dl");
  for (const [name, value] of operator.details) {
    add(list, "dt", {}, name);
    add(list, "dd", {}, value);
  }
  panel.parentElement.scrollTop = 0;
}

/** Writes a line in a box, and cuts it to fit. @returns {number} its width */
function write(/** @type {Element} */ box, /** @type {string} */ text, { x, y, style = "", room = BOX.width - 20 }) {
  const line = add(box, "text", { x, y, class: style }, text.slice(0, 80));
  while (line.getComputedTextLength() > room && line.textContent.length > 2) {
    line.textContent = line.textContent.slice(0, -2) + "…";
  }
  return line.getComputedTextLength();
}

function drawOperator(/** @type {Operator} */ operator, x, y, { edges, boxes, totalMs }) {
  const box = add(boxes, "g", { class: "operator", transform: `translate(${x - BOX.width / 2} ${y})`, tabindex: 0, role: "button" });
  box.classList.toggle("differs", operator.differs);
  box.style.setProperty("--heat", `${Math.round((85 * operator.ms) / totalMs)}%`);
  add(box, "title", {}, `${operator.name} ${operator.brief}`);
  add(box, "rect", { class: "box", width: BOX.width, height: BOX.height, rx: 7 });
  const [left, right, inside] = [10, BOX.width - 10, BOX.width - 26];
  const time = write(box, operator.ms === null ? "" : `${operator.ms.toFixed(1)} ms`, { x: right, y: 17, style: "right" });
  write(box, operator.name, { x: left, y: 17, style: "name", room: inside - time });
  write(box, operator.brief, { x: left, y: 34 });
  const severity = operator.factor >= 10 ? "far-off" : operator.factor >= 2 ? "off" : "";
  const error = write(box, operator.error ?? "", { x: right, y: 51, style: `right ${severity}` });
  const rows = [operator.actual !== null && `${count(operator.actual)} rows`, operator.estimated !== null && `est. ${count(operator.estimated)}`];
  write(box, rows.filter(Boolean).join(", "), { x: left, y: 51, room: inside - error });
  write(box, operator.flags.join(", "), { x: BOX.width - 2, y: -5, style: "right flag" });
  box.addEventListener("click", () => showDetails(operator, box));
  box.addEventListener("keydown", (event) => event.key === "Enter" && showDetails(operator, box));
  for (const child of operator.children) {
    const [childX, childY, from] = [x + child.offset, y + BOX.height + BOX.down, y + BOX.height];
    const [start, bend] = [x + Math.sign(child.offset) * 30, (from + childY) / 2];
    const thickness = 1.5 + 20 * Math.sqrt(rowsOf(child) / mostRows);
    add(edges, "path", { class: "edge", "stroke-width": thickness, d: `M${start} ${from - 12}V${from}C${start} ${bend} ${childX} ${bend} ${childX} ${childY}v12` });
    drawOperator(child, childX, childY, { edges, boxes, totalMs });
  }
}

function enablePanAndZoom(/** @type {SVGSVGElement} */ svg, /** @type {SVGGElement} */ world, /** @type {Element} */ bar) {
  const view = { x: 0, y: 0, scale: 1 };
  const show = (change) => {
    Object.assign(view, change);
    world.setAttribute("transform", `translate(${view.x} ${view.y}) scale(${view.scale})`);
  };
  const zoom = (factor, x = svg.clientWidth / 2, y = svg.clientHeight / 2) => {
    const scale = Math.min(4, Math.max(0.02, view.scale * factor));
    show({ scale, x: x - ((x - view.x) * scale) / view.scale, y: y - ((y - view.y) * scale) / view.scale });
  };
  const fit = (smallest) => {
    const all = world.getBBox();
    const whole = Math.min(1, (svg.clientWidth - 24) / all.width, (svg.clientHeight - 24) / all.height);
    const scale = Math.max(whole, smallest);
    const middle = all.width * scale < svg.clientWidth ? all.x + all.width / 2 : 0;
    show({ scale, x: svg.clientWidth / 2 - middle * scale, y: 12 - all.y * scale });
  };
  add(bar, "button", { "aria-label": "Zoom out" }, "−").addEventListener("click", () => zoom(0.8));
  add(bar, "button", { "aria-label": "Zoom in" }, "+").addEventListener("click", () => zoom(1.25));
  add(bar, "button", {}, "Fit").addEventListener("click", () => fit(0));
  svg.addEventListener("wheel", (event) => {
    event.preventDefault();
    const frame = svg.getBoundingClientRect();
    zoom(Math.exp(-event.deltaY / 500), event.clientX - frame.left, event.clientY - frame.top);
  }, { passive: false });
  let grip = null;
  svg.addEventListener("pointerdown", (event) => (grip = { x: event.clientX - view.x, y: event.clientY - view.y }));
  window.addEventListener("pointermove", (event) => grip && show({ x: event.clientX - grip.x, y: event.clientY - grip.y }));
  window.addEventListener("pointerup", () => (grip = null));
  fit(LEGIBLE_SCALE);
}

function drawPlan(/** @type {Plan} */ plan, /** @type {Element} */ panel) {
  const bar = add(panel, "div");
  add(bar, "h2", {}, plan.time ? `${plan.title}: ${plan.time}` : plan.title);
  const svg = add(panel, "svg");
  const world = add(svg, "g");
  const totalMs = plan.roots.flatMap(everyOperator).reduce((sum, operator) => sum + operator.ms, 0) || 1;
  const layers = { edges: add(world, "g"), boxes: add(world, "g"), totalMs };
  pack(plan.roots);
  plan.roots.forEach((root) => drawOperator(root, root.offset - plan.roots[0].offset, 0, layers));
  enablePanAndZoom(svg, world, bar);
}

for (const { title, points } of data.sections.filter(({ points }) => points.length > 0)) {
  const section = add(document.getElementById("sections"), "section");
  add(section, "h2", {}, title);
  for (const { text, details, sql } of points) {
    add(section, "p", {}, text);
    const list = add(section, "ul");
    details.forEach((detail) => add(list, "li", {}, detail));
    if (sql) add(section, "pre", {}, sql);
  }
}
document.getElementById("query").textContent = data.query;
// Every panel takes its share of the width before any plan is fitted to it.
const panels = data.plans.map(() => add(document.getElementById("plans"), "section", { class: "plan" }));
data.plans.forEach((plan, place) => drawPlan(plan, panels[place]));

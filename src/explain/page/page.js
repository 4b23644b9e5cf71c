"use strict";
// Draws the plans that `picture.rs` has put into the page. Their text reaches the page only through
// textContent, so it is never read as markup.

/**
 * @typedef {object} Operator
 * @property {string} name
 * @property {string} brief The gist of its arguments.
 * @property {?number} estimated Its estimated rows.
 * @property {?[number, number]} range The ends of that estimate's range, if it is wide.
 * @property {?number} actual Its actual rows.
 * @property {?number} factor The factor by which the estimate is off.
 * @property {?string} error That factor in words.
 * @property {?number} ms Its own time.
 * @property {boolean} differs Whether the other plan lacks it.
 * @property {string[]} flags
 * @property {[string, string][]} details
 * @property {Operator[]} children
 * @property {number} offset How far it is to the right of its parent. `arrange` sets it.
 */

/** @typedef {{title: string, time: ?string, roots: Operator[]}} Plan */
/** @typedef {{text: string, details: string[], sql: ?string}} Finding */
/** @typedef {{left: number, right: number}[]} Outline The extent of a tree at each depth. */
/** @typedef {{edges: Element, boxes: Element, totalMs: number, mostRows: number}} Canvas */

const SVG_NAMESPACE = "http://www.w3.org/2000/svg";
const BOX = { width: 236, height: 58, padding: 10 };
const GAP = { horizontal: 20, vertical: 26, betweenTexts: 6 };
/** A plan opens at no smaller a scale than this, at which its text can still be read. */
const LEGIBLE_SCALE = 0.7;
const SCALE_RANGE = { min: 0.02, max: 4 };
const PLAN_MARGIN = 12;
/** No box has room for more characters than this on a line. */
const MAX_LINE_LENGTH = 80;

/**
 * Adds an element to the end of `parent`, and returns it.
 * @param {Element} parent
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @returns {Element}
 */
function add(parent, tag, attributes = {}, text = "") {
  const namespace = tag === "svg" ? SVG_NAMESPACE : parent.namespaceURI;
  const element = document.createElementNS(namespace, tag);
  for (const [name, value] of Object.entries(attributes)) {
    element.setAttribute(name, value);
  }
  element.textContent = text;
  return parent.appendChild(element);
}

/** @type {(trees: Operator[]) => Operator[]} */
function allOperators(trees) {
  return trees.flatMap((operator) => [operator, ...allOperators(operator.children)]);
}

/** @type {(operator: Operator) => ?number} */
function rowsOf(operator) {
  return operator.actual ?? operator.estimated;
}

/** @type {(rows: number) => string} */
function countText(rows) {
  if (rows < 1e5) {
    return rows.toLocaleString("en");
  }
  return rows.toLocaleString("en", { notation: rows < 1e15 ? "compact" : "scientific" });
}

/**
 * Sets the offsets of `trees`, which go side by side as closely as their outlines allow, centred
 * on 0. Returns their joint outline.
 * @type {(trees: Operator[]) => Outline}
 */
function arrange(trees) {
  /** @type {Outline} */
  const outline = [];
  for (const tree of trees) {
    const treeOutline = [{ left: 0, right: 0 }, ...arrange(tree.children)];
    const sharedDepths = treeOutline.slice(0, outline.length);
    const clearances = sharedDepths.map(
      ({ left }, depth) => outline[depth].right - left + BOX.width + GAP.horizontal,
    );
    tree.offset = Math.max(0, ...clearances);
    for (const [depth, { left, right }] of treeOutline.entries()) {
      outline[depth] = {
        left: outline[depth]?.left ?? left + tree.offset,
        right: right + tree.offset,
      };
    }
  }

  const middle = (trees.at(-1)?.offset ?? 0) / 2;
  for (const tree of trees) {
    tree.offset -= middle;
  }
  return outline.map(({ left, right }) => ({ left: left - middle, right: right - middle }));
}

/** @type {(operator: Operator, box: Element) => void} */
function showDetails(operator, box) {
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

/**
 * Writes a line in a box, cut to fit in `room`. Returns its width.
 * @param {Element} box
 * @param {string} text
 * @param {{x: number, y: number, style?: string, room?: number}} place
 * @returns {number}
 */
function writeLine(box, text, { x, y, style = "", room = BOX.width - 2 * BOX.padding }) {
  const line = add(box, "text", { x, y, class: style }, text.slice(0, MAX_LINE_LENGTH));
  while (line.getComputedTextLength() > room && line.textContent.length > 2) {
    line.textContent = line.textContent.slice(0, -2) + "…";
  }
  return line.getComputedTextLength();
}

/**
 * The style for an estimate that is off by `factor`.
 * @type {(factor: ?number) => string}
 */
function severityOf(factor) {
  if (factor >= 10) {
    return "far-off";
  }
  return factor >= 2 ? "off" : "";
}

/** @type {(operator: Operator) => string} */
function rowsText(operator) {
  const parts = [];
  if (operator.actual !== null) {
    parts.push(`${countText(operator.actual)} rows`);
  }
  if (operator.estimated !== null) {
    // Beside the actual rows there is no room for the range, which the details still give.
    const hasRange = operator.range !== null && operator.actual === null;
    const range = hasRange ? ` (${operator.range?.map(countText).join(" to ")})` : "";
    parts.push(`est. ${countText(operator.estimated)}${range}`);
  }
  return parts.join(", ");
}

/**
 * Writes the three lines of a box, and its flags above it. What is at the right comes first, so
 * that the text at the left can be cut to the room that remains.
 * @type {(operator: Operator, box: Element) => void}
 */
function writeLabels(operator, box) {
  const left = BOX.padding;
  const right = BOX.width - BOX.padding;
  const sharedRoom = right - left - GAP.betweenTexts;

  const time = operator.ms === null ? "" : `${operator.ms.toFixed(1)} ms`;
  const timeWidth = writeLine(box, time, { x: right, y: 17, style: "right" });
  writeLine(box, operator.name, { x: left, y: 17, style: "name", room: sharedRoom - timeWidth });

  writeLine(box, operator.brief, { x: left, y: 34 });

  const errorStyle = `right ${severityOf(operator.factor)}`;
  const errorWidth = writeLine(box, operator.error ?? "", { x: right, y: 51, style: errorStyle });
  writeLine(box, rowsText(operator), { x: left, y: 51, room: sharedRoom - errorWidth });

  writeLine(box, operator.flags.join(", "), { x: BOX.width - 2, y: -5, style: "right flag" });
}

/**
 * Draws the edge to `child` from its parent, the middle of whose top is at (`x`, `y`). The edge is
 * thicker the more rows it carries, and both its ends reach under the boxes.
 * @type {(child: Operator, x: number, y: number, canvas: Canvas) => void}
 */
function drawEdge(child, x, y, canvas) {
  const overlap = 12;
  const startX = x + Math.sign(child.offset) * 30;
  const startY = y + BOX.height;
  const endX = x + child.offset;
  const endY = startY + GAP.vertical;
  const bendY = (startY + endY) / 2;
  const curve = `C${startX} ${bendY} ${endX} ${bendY} ${endX} ${endY}`;
  add(canvas.edges, "path", {
    class: "edge",
    "stroke-width": 1.5 + 20 * Math.sqrt(rowsOf(child) / canvas.mostRows),
    d: `M${startX} ${startY - overlap}V${startY}${curve}v${overlap}`,
  });
}

/**
 * Draws `operator`, with the middle of its top at (`x`, `y`), and all below it.
 * @type {(operator: Operator, x: number, y: number, canvas: Canvas) => void}
 */
function drawOperator(operator, x, y, canvas) {
  const box = add(canvas.boxes, "g", {
    class: "operator",
    transform: `translate(${x - BOX.width / 2} ${y})`,
    tabindex: 0,
    role: "button",
  });
  box.classList.toggle("differs", operator.differs);
  box.style.setProperty("--heat", `${Math.round((85 * operator.ms) / canvas.totalMs)}%`);
  add(box, "title", {}, `${operator.name} ${operator.brief}`);
  add(box, "rect", { class: "box", width: BOX.width, height: BOX.height, rx: 7 });
  writeLabels(operator, box);

  box.addEventListener("click", () => showDetails(operator, box));
  box.addEventListener("keydown", (event) => {
    if (event.key === "Enter") {
      showDetails(operator, box);
    }
  });

  for (const child of operator.children) {
    drawEdge(child, x, y, canvas);
    drawOperator(child, x + child.offset, y + BOX.height + GAP.vertical, canvas);
  }
}

/**
 * Lets the user drag and zoom `drawing` within `svg`, and adds the buttons for that to `toolbar`.
 * @type {(svg: SVGSVGElement, drawing: SVGGElement, toolbar: Element) => void}
 */
function enablePanAndZoom(svg, drawing, toolbar) {
  const view = { x: 0, y: 0, scale: 1 };
  const changeView = (change) => {
    Object.assign(view, change);
    drawing.setAttribute("transform", `translate(${view.x} ${view.y}) scale(${view.scale})`);
  };
  // The point (x, y) stays where it is.
  const zoom = (factor, x = svg.clientWidth / 2, y = svg.clientHeight / 2) => {
    const scale = Math.min(SCALE_RANGE.max, Math.max(SCALE_RANGE.min, view.scale * factor));
    const growth = scale / view.scale;
    changeView({ scale, x: x - (x - view.x) * growth, y: y - (y - view.y) * growth });
  };
  // A plan that is too wide at `minScale` is centred on its root.
  const fit = (minScale) => {
    const bounds = drawing.getBBox();
    const widthScale = (svg.clientWidth - 2 * PLAN_MARGIN) / bounds.width;
    const heightScale = (svg.clientHeight - 2 * PLAN_MARGIN) / bounds.height;
    const scale = Math.max(Math.min(1, widthScale, heightScale), minScale);
    const middle = bounds.width * scale < svg.clientWidth ? bounds.x + bounds.width / 2 : 0;
    const x = svg.clientWidth / 2 - middle * scale;
    changeView({ scale, x, y: PLAN_MARGIN - bounds.y * scale });
  };

  const addButton = (text, attributes, action) => {
    add(toolbar, "button", attributes, text).addEventListener("click", action);
  };
  addButton("−", { "aria-label": "Zoom out" }, () => zoom(0.8));
  addButton("+", { "aria-label": "Zoom in" }, () => zoom(1.25));
  addButton("Fit", {}, () => fit(0));

  const zoomByWheel = (event) => {
    event.preventDefault();
    const frame = svg.getBoundingClientRect();
    zoom(Math.exp(-event.deltaY / 500), event.clientX - frame.left, event.clientY - frame.top);
  };
  svg.addEventListener("wheel", zoomByWheel, { passive: false });

  let dragOrigin = null;
  svg.addEventListener("pointerdown", (event) => {
    dragOrigin = { x: event.clientX - view.x, y: event.clientY - view.y };
  });
  window.addEventListener("pointermove", (event) => {
    if (dragOrigin) {
      changeView({ x: event.clientX - dragOrigin.x, y: event.clientY - dragOrigin.y });
    }
  });
  window.addEventListener("pointerup", () => {
    dragOrigin = null;
  });
  fit(LEGIBLE_SCALE);
}

/** @type {(plan: Plan, panel: Element, mostRows: number) => void} */
function drawPlan(plan, panel, mostRows) {
  const toolbar = add(panel, "div");
  add(toolbar, "h2", {}, plan.time ? `${plan.title}: ${plan.time}` : plan.title);
  const svg = add(panel, "svg");
  const drawing = add(svg, "g");

  const totalMs = allOperators(plan.roots).reduce((sum, operator) => sum + operator.ms, 0) || 1;
  const canvas = { edges: add(drawing, "g"), boxes: add(drawing, "g"), totalMs, mostRows };
  arrange(plan.roots);
  for (const root of plan.roots) {
    drawOperator(root, root.offset - plan.roots[0].offset, 0, canvas);
  }
  enablePanAndZoom(svg, drawing, toolbar);
}

/** @type {(title: string, findings: Finding[]) => void} */
function writeSection(title, findings) {
  const section = add(document.getElementById("sections"), "section");
  add(section, "h2", {}, title);
  for (const { text, details, sql } of findings) {
    add(section, "p", {}, text);
    const list = add(section, "ul");
    for (const detail of details) {
      add(list, "li", {}, detail);
    }
    if (sql) {
      add(section, "pre", {}, sql);
    }
  }
}

const data = JSON.parse(document.getElementById("data").textContent);
for (const { title, points } of data.sections) {
  if (points.length > 0) {
    writeSection(title, points);
  }
}
document.getElementById("query").textContent = data.query;

// Two plans share one scale for their edges, so that they can be compared by eye.
const operators = allOperators(data.plans.flatMap((plan) => plan.roots));
const mostRows = operators.reduce((most, operator) => Math.max(most, rowsOf(operator)), 1);
// Every panel takes its share of the width before any plan is fitted to it.
const plansElement = document.getElementById("plans");
const panels = data.plans.map(() => add(plansElement, "section", { class: "plan" }));
for (const [number, plan] of data.plans.entries()) {
  drawPlan(plan, panels[number], mostRows);
}

"use strict";
// Drawing and hovering. Text from a trace only ever becomes a text node or pixels.

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.flat().filter((child) => child));
  return made;
}

function size(bytes) {
  if (typeof bytes !== "number") return "-";
  const power = Math.min(6, Math.floor(Math.log2(Math.max(bytes, 1)) / 10));
  const scaled = bytes / 1024 ** power;
  return power ? `${+scaled.toFixed(power > 2 ? 2 : 1)} ${"KMGTPE"[power - 1]}iB` : `${Math.round(bytes)} B`;
}

const percent = (share) => (typeof share === "number" ? `${+(100 * share).toFixed(1)}%` : "-");
const rate = (perSecond) => (perSecond > 0 ? `${+(perSecond / 1e6).toPrecision(3)} M/s` : "-");
const count = (number) => number.toLocaleString("en");
const greatest = (numbers) => numbers.reduce((most, next) => Math.max(most, next || 0), 0);

// Shows what `describe` returns for the pointer's place in the node, or nothing if that is empty.
function onHover(node, describe) {
  const tip = document.getElementById("tip");
  const show = (event) => {
    const box = node.getBoundingClientRect();
    tip.textContent = describe(event.clientX - box.left, event.clientY - box.top) || "";
    tip.hidden = !tip.textContent;
    const below = event.clientY + 16 + tip.offsetHeight < innerHeight;
    tip.style.left = `${Math.max(4, Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 8))}px`;
    tip.style.top = `${below ? event.clientY + 16 : Math.max(4, event.clientY - tip.offsetHeight - 12)}px`;
  };
  node.addEventListener("pointermove", show);
  node.addEventListener("pointerdown", show);
  node.addEventListener("pointerleave", (event) => (tip.hidden ||= event.pointerType === "mouse"));
  addEventListener("scroll", () => (tip.hidden = true));
  return node;
}

function swatch(colour, left, width) {
  const made = element("i");
  made.style.background = `var(--${colour})`;
  if (width !== undefined) Object.assign(made.style, { left: `${100 * left}%`, width: `${100 * width}%` });
  return made;
}

const key = (...entries) =>
  element("div", "key", entries.map(([colour, name]) => element("span", "", swatch(colour), name)));

// A canvas with a plot area in which x and y run from 0 to 1. It is redrawn when its size or the
// colour scheme changes. `describe` gets the pointer's place in those units.
function chart({ label, height, draw, describe }) {
  const canvas = element("canvas");
  canvas.style.height = `${height}px`;
  canvas.setAttribute("role", "img");
  canvas.setAttribute("aria-label", label);
  const margin = { left: 62, right: 10, top: 10, bottom: 22 };
  const width = () => canvas.clientWidth - margin.left - margin.right;
  const depth = height - margin.top - margin.bottom;

  const paint = () => {
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = height * devicePixelRatio;
    const pen = canvas.getContext("2d");
    const style = getComputedStyle(canvas);
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = "11px system-ui, sans-serif";
    const x = (share) => margin.left + share * width();
    const y = (share) => margin.top + (1 - share) * depth;
    const use = (name) => (pen.fillStyle = pen.strokeStyle = style.getPropertyValue(`--${name}`));
    const trace = (colour, points) => {
      use(colour);
      pen.beginPath();
      for (const [u, v] of points) pen.lineTo(x(u), y(v));
    };
    draw({
      width: width(),
      area: (colour, points) => (trace(colour, points), pen.fill()),
      line(colour, points, thickness = 1, dashes = []) {
        trace(colour, points);
        pen.lineWidth = thickness;
        pen.setLineDash(dashes);
        pen.stroke();
      },
      box(colour, u, v, across, up) {
        const tall = up * depth;
        use(colour);
        pen.fillRect(x(u), y(v + up), Math.max(across * width(), 0.6), tall > 3 ? tall - 0.7 : Math.max(tall, 0.3));
      },
      dot(colour, u, v) {
        use(colour);
        pen.beginPath();
        pen.arc(x(u), y(v), 4.5, 0, 7);
        pen.fill();
      },
      text(colour, words, u, v, align = "left", right = 0, down = 0) {
        use(colour);
        pen.textAlign = align;
        pen.fillText(words, x(u) + right, y(v) + down);
      },
    });
  };
  new ResizeObserver(paint).observe(canvas);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", paint);
  return onHover(canvas, (left, top) =>
    describe((left - margin.left) / width(), 1 - (top - margin.top) / depth, width(), depth));
}

// Rules the plot at round values up to `top`. `base` is 2 for bytes and 10 for the rest.
function drawScale(plot, top, format, base) {
  let step = base ** Math.ceil(Math.log(top / 5) / Math.log(base));
  if (top / step < 2) step /= 2;
  for (let value = 0; step > 0 && value <= top; value += step) {
    plot.line("rule", [[0, value / top], [1, value / top]]);
    plot.text("soft", format(value), 0, value / top, "right", -5, 4);
  }
}

function drawEnds(plot, first, last) {
  plot.text("soft", first, 0, 0, "left", 0, 16);
  plot.text("soft", last, 1, 0, "right", 0, 16);
}

// Returns the point, with `u` and `v`, that is within a fingertip of the pointer.
function nearest(points, u, v, width, depth) {
  const distance = (point) => Math.hypot((point.u - u) * width, (point.v - v) * depth);
  return points.filter((point) => distance(point) < 24).sort((a, b) => distance(a) - distance(b))[0];
}

function table(header, rows) {
  const line = (tag, cells) => element("tr", "", cells.map((cell) => element(tag, "", String(cell))));
  return element("div", "scroll", element("table", "", line("th", header), rows.map((cells) => line("td", cells))));
}

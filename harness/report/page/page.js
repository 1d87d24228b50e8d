"use strict";
// The sections of the page. page.h says what the data holds.

const VERDICTS = {
  leak: "Leak",
  "delayed-free": "Memory is freed late",
  fragmentation: "Fragmentation",
  "outside-allocator": "Growth outside the allocator",
  "too-large": "The data is too large",
  healthy: "Healthy",
};
const SPAN = { used: 1, pending: 2, free: 3 };
const LINE_COLOURS = 5;

const card = (title, hint, ...body) =>
  element("section", "card", element("h2", "", title), element("p", "soft", hint), ...body);
const where = (run) => `${run.target}${run.simulated ? " (simulated)" : ""}`;

function verdictCard({ diagnosis, tuning }) {
  const moment = diagnosis.oom || diagnosis.peak;
  const parts = [
    ["data", "live data", moment.live_bytes],
    ["rounding", "rounding", moment.rounding_bytes],
    ["line-2", "pending frees", moment.pending_bytes],
    ["waste", "stranded between blocks", moment.stranded_bytes],
    ["other", "idle cache", moment.cache_bytes],
  ].filter(([, , bytes]) => bytes > moment.reserved_bytes / 1000);
  let left = 0;
  const pieces = parts.map(([colour, , bytes]) =>
    swatch(colour, (left += bytes / moment.reserved_bytes) - bytes / moment.reserved_bytes, bytes / moment.reserved_bytes));
  const leading = diagnosis.findings.find((finding) => finding.kind === diagnosis.verdict);
  const others = diagnosis.findings.filter((finding) => finding !== leading).slice(0, 4);
  const healthy = diagnosis.verdict === "healthy";
  return element("section", `card verdict ${healthy ? "healthy" : ""}`,
    element("h2", "", VERDICTS[diagnosis.verdict] + (diagnosis.oom ? ", and out of memory" : "")),
    element("p", "headline", diagnosis.headline),
    leading && !(leading.conf && tuning?.line) && element("p", "", leading.advice),
    others.map((finding) => element("p", "", `Also: ${finding.summary}`)),
    tuning && element("p", diagnosis.verdict === "fragmentation" ? "" : "soft",
      diagnosis.verdict === "leak" && "No setting stops a leak; it can only buy time. ", tuning.headline),
    tuning?.line && element("pre", "", tuning.line),
    element("div", "bar split", pieces),
    key(...parts.map(([colour, name, bytes]) => [colour, `${name} ${size(bytes)}`])),
    element("p", "soft", `The ${size(moment.reserved_bytes)} reserved ${diagnosis.oom ? "when it failed" : "at the peak"}. `,
      (diagnosis.notes || []).join(" ")));
}

function timeline(section, run, top) {
  const events = section.end_event - section.first_event;
  const step = 1 / run.planned_columns;
  const outline = (figure) => [
    [0, 0],
    ...run.columns.flatMap((column, i) => [[i * step, column[figure] / top], [(i + 1) * step, column[figure] / top]]),
    [run.columns.length * step, 0],
  ];
  const draw = (plot) => {
    drawScale(plot, top, size, 2);
    ["waste", "rounding", "data"].forEach((colour, i) => plot.area(colour, outline(2 - i)));
    drawEnds(plot, "start", `${count(events)} events`);
    if (run.limit_bytes !== null && run.limit_bytes <= top) {
      plot.line("ink", [[0, run.limit_bytes / top], [1, run.limit_bytes / top]], 1, [5, 4]);
      plot.text("ink", `limit ${size(run.limit_bytes)}`, 0, run.limit_bytes / top, "left", 4, -4);
    }
    if (run.oom) {
      const u = Math.max(0, run.oom.event - section.first_event) / Math.max(events, 1);
      plot.line("alarm", [[u, 0], [u, 1]], 3);
      plot.text("alarm", "out of memory", u, 1, u > 0.5 ? "right" : "left", u > 0.5 ? -6 : 6, 4);
    }
  };
  const describe = (u) => {
    const column = run.columns[Math.floor(u / step)];
    return column && `reserved  ${size(column[2])}\nallocated ${size(column[1])}\nrequested ${size(column[0])}`;
  };
  const outcome = run.oom ? "out of memory" : `peak ${size(run.peak_reserved_bytes)}${run.fits === null ? ", may not fit" : ""}`;
  const start = section.first_event && run.start === "empty" ? ", started empty" : "";
  return element("div", "", element("h3", "", `${run.allocator}: ${outcome}${start}`),
    chart({ label: `Memory over time with ${run.allocator}`, height: 190, draw, describe }));
}

function timelinesCard(section) {
  const runs = section.runs.filter((run) => run.columns);
  const peak = greatest(runs.map((run) => run.peak_reserved_bytes));
  const limit = runs[0]?.limit_bytes;
  const top = 1.12 * Math.max(peak, limit < 1.5 * peak ? limit : 0, 1);
  return runs.length && card("Memory over time",
    `Replayed on ${where(runs[0])}. Blue that keeps rising is a leak; orange above the highest blue is waste.`,
    key(["data", "requested by the program"], ["rounding", "allocated, with rounding"], ["waste", "reserved, but unused"]),
    element("div", "grid", runs.map((run) => timeline(section, run, top))));
}

// Gives the lines that hold most a colour each, the same in every picture of a trace.
function palette(section) {
  const labels = section.diagnosis.lines.slice(0, LINE_COLOURS).map((line) => line.label);
  const ofLabel = (label) => (labels.includes(label) ? `line-${labels.indexOf(label)}` : "other");
  const frames = (stack) => (section.stacks[stack] || []).map((frame) => section.frames[frame]);
  return {
    ofLabel,
    ofStack: (stack) => ofLabel(frames(stack)[0]),
    key: (...more) => key(...labels.map((label) => [ofLabel(label), label]), ["other", "other lines"], ...more),
    describe(bytes, stack) {
      const [own = "", ...inner] = frames(stack);
      return [`${size(bytes)}  ${own}`, ...inner.map((frame) => `  ${frame}`)].join("\n");
    },
  };
}

function linesCard({ diagnosis }, colours) {
  const most = greatest(diagnosis.lines.map((line) => line.bytes));
  return card("What holds the memory", `The ${size(diagnosis.peak_live_bytes)} live at the peak, by the line that made it.`,
    element("div", "rows", diagnosis.lines.slice(0, 8).flatMap((line) => [
      element("b", "", size(line.bytes)),
      element("div", "", line.label, element("div", "bar", swatch(colours.ofLabel(line.label), 0, line.bytes / most))),
    ])));
}

// Returns a function from an address to its height, with the addresses never used left out.
function squeeze(patches) {
  const runs = [];
  let total = 0;
  for (const [address, bytes] of [...patches].sort((a, b) => a[0] - b[0])) {
    if (!runs.length || address > runs.at(-1).end) runs.push({ address, end: address, below: total });
    const added = Math.max(0, address + bytes - runs.at(-1).end);
    runs.at(-1).end += added;
    total += added;
  }
  const heightOf = (address) => {
    let low = 0;
    for (let high = runs.length; high - low > 1; ) {
      const middle = (low + high) >> 1;
      if (runs[middle].address <= address) low = middle;
      else high = middle;
    }
    return (runs[low].below + address - runs[low].address) / total;
  };
  return { heightOf, total };
}

function mapCard(section, colours) {
  const { blocks, reserved, block_count: all } = section.map;
  const events = section.end_event - section.first_event;
  if (!blocks.length || !section.runs.length) return null;
  const { heightOf, total } = squeeze([...reserved, ...blocks]);
  const time = (event) => Math.max(0, event - section.first_event) / events;
  const place = ([address, bytes, start, end, stack]) =>
    ({ u: time(start), v: heightOf(address), across: time(end) - time(start), up: bytes / total, bytes, stack });
  const boxes = blocks.map(place);
  const draw = (plot) => {
    for (const box of reserved.map(place)) plot.box("idle", box.u, box.v, box.across, box.up);
    for (const box of boxes) plot.box(colours.ofStack(box.stack), box.u, box.v, box.across, box.up);
    plot.text("soft", size(total), 0, 1, "right", -5, 8);
    plot.text("soft", "0", 0, 0, "right", -5, 0);
    drawEnds(plot, "start", `${count(events)} events`);
  };
  const describe = (u, v, width, depth) => {
    const under = (slack) => boxes.find((box) =>
      u >= box.u - slack / width && u <= box.u + box.across + slack / width &&
      v >= box.v - slack / depth && v <= box.v + box.up + slack / depth);
    const box = under(0) || under(2);
    return box && colours.describe(box.bytes, box.stack);
  };
  const left = all > blocks.length ? ` The ${count(blocks.length)} most visible of ${count(all)} are drawn.` : "";
  return card("Where the blocks lie", `Addresses go up and time goes right, under ${section.mapped}. Point at a block for its stack.${left}`,
    colours.key(["idle", "reserved, but unused"]),
    chart({ label: "Blocks by address and time", height: 380, draw, describe }));
}

function segmentsCard(section, colours) {
  const bar = (segment) => {
    const pieces = segment.spans.map(([offset, bytes, kind, stack, blocks]) => {
      const free = kind === SPAN.free;
      const colour = free ? (segment.stranded_bytes ? "waste" : "idle") : kind === SPAN.pending ? "ink" : colours.ofStack(stack);
      const text = kind !== SPAN.used ? `${size(bytes)} ${free ? "free" : "freed, but still in use on another stream"}`
        : (blocks > 1 ? `${count(blocks)} small blocks, the first from:\n` : "") + colours.describe(bytes, stack);
      return onHover(swatch(colour, offset / segment.bytes, bytes / segment.bytes), () => text);
    });
    return element("div", "bar", pieces);
  };
  const chosen = section.segments.length < section.segment_count
    ? ` These are the ${section.segments.length} of ${count(section.segment_count)} with most stranded.` : "";
  return section.segments.length && card(`Segments ${section.diagnosis.oom ? "when it failed" : "at the peak"}`,
    `A segment goes back to the device only when all of it is free.${chosen}`,
    colours.key(["waste", "free, but pinned by the blocks beside it"]),
    element("div", "rows", section.segments.flatMap((segment) => [
      element("span", "", element("b", "", size(segment.stranded_bytes)), ` of ${size(segment.bytes)}`), bar(segment)])));
}

function allocatorsCard(title, runs) {
  const speedOf = (run) => run.throughput?.events_per_second;
  const wasteOf = (run) => run.fragmentation?.waste;
  const plotted = runs.filter((run) => speedOf(run) > 0 && typeof wasteOf(run) === "number");
  const top = Math.max(0.05, 1.15 * greatest(plotted.map(wasteOf)));
  const fastest = 1.15 * greatest(plotted.map(speedOf));
  const points = plotted.map((run) => ({ u: speedOf(run) / fastest, v: wasteOf(run) / top, run }));
  const draw = (plot) => {
    drawScale(plot, top, percent, 10);
    drawEnds(plot, "slow", `${rate(fastest)} replayed`);
    for (const { u, v, run } of points) {
      plot.dot(run.fits === false ? "alarm" : "data", u, v);
      plot.text("ink", runs.indexOf(run) + 1, u, v, "left", 7, 4);
    }
  };
  const describe = (...pointer) => {
    const run = nearest(points, ...pointer)?.run;
    return run && `${run.allocator}\nwaste ${percent(wasteOf(run))}, ${rate(speedOf(run))}`;
  };
  const remark = (run) => (run.crash ? "crashed" : run.unsure ? "unsure" : run.fits === false ? "out of memory" : run.fits === null ? "may not fit" : run.kind);
  return runs.length && card(title, "Lower and further right is better. A model's speed is not that of the allocator that it models.",
    element("div", "",
      table(["allocator", "on", "peak reserved", "waste", "speed", ""], runs.map((run, i) =>
        [`${i + 1}. ${run.allocator}${run.torch_release ? ` (PyTorch ${run.torch_release})` : ""}`, where(run), size(run.peak_reserved_bytes), percent(wasteOf(run)), rate(speedOf(run)), remark(run)])),
      points.length > 1 && chart({ label: "Waste against speed", height: 200, draw, describe })));
}

function traceSection(section) {
  const colours = palette({ stacks: [], ...section });
  return [
    element("h1", "", section.name),
    verdictCard(section),
    timelinesCard(section),
    linesCard(section, colours),
    section.map && mapCard(section, colours),
    section.map && segmentsCard(section, colours),
    allocatorsCard("Waste against speed", section.runs),
  ];
}

function trend(title, sets, rowsOf, valueOf, format, base) {
  const nameOf = (row) => `${row.allocator} on ${where(row)}`;
  const top = 1.1 * greatest(sets.flatMap((set) => rowsOf(set).map(valueOf))) || 1;
  const points = sets.flatMap((set, i) => rowsOf(set).filter(valueOf).map((row) =>
    ({ u: i / (sets.length - 1), v: valueOf(row) / top, name: nameOf(row), text: `${set.name}: ${format(valueOf(row))}` })));
  const names = [...new Set(points.map((point) => point.name))];
  const colour = (name) => (names.indexOf(name) < LINE_COLOURS ? `line-${names.indexOf(name)}` : "other");
  const draw = (plot) => {
    drawScale(plot, top, format, base);
    drawEnds(plot, sets[0].name, sets.at(-1).name);
    for (const name of names)
      plot.line(colour(name), points.filter((point) => point.name === name).map(({ u, v }) => [u, v]), 2);
    for (const point of points) plot.dot(colour(point.name), point.u, point.v);
  };
  const describe = (...pointer) => {
    const point = nearest(points, ...pointer);
    return point && `${point.name}\n${point.text}`;
  };
  return element("div", "", element("h3", "", title), chart({ label: title, height: 190, draw, describe }),
    key(...names.slice(0, LINE_COLOURS).map((name) => [colour(name), name])));
}

function resultSections(sets) {
  const traceOf = (row) => (row.device ? `${row.trace}, device ${row.device}` : row.trace);
  return [...new Set(sets.flatMap((set) => set.rows.map(traceOf)))].flatMap((trace) => {
    const rowsOf = (set) => set.rows.filter((row) => traceOf(row) === trace);
    const having = sets.filter((set) => rowsOf(set).length);
    return [
      element("h1", "", trace),
      having.length > 1 && card("Trend", "The result files, in the order given.", element("div", "grid",
        trend("peak reserved", having, rowsOf, (row) => row.peak_reserved_bytes, size, 2),
        trend("replay speed", having, rowsOf, (row) => row.throughput?.events_per_second, rate, 10))),
      allocatorsCard(`Waste against speed in ${having.at(-1).name}`, rowsOf(having.at(-1))),
    ];
  });
}

const page = JSON.parse(document.getElementById("data").textContent);
// Among the ranks of a job, the one that failed comes first.
page.traces.sort((a, b) => Boolean(b.diagnosis.oom) - Boolean(a.diagnosis.oom));
if (page.traces.length) document.title = `${page.traces[0].name}: ${VERDICTS[page.traces[0].diagnosis.verdict]}`;
document.querySelector("main").replaceWith(element("main", "",
  page.traces.flatMap(traceSection), resultSections(page.results), element("footer", "", `Made by allocrig ${page.version}.`)));

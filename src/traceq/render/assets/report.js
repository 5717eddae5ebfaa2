"use strict";
const data = JSON.parse(document.getElementById("data").textContent);
const tip = document.getElementById("tip");
const WIDTH = 1132;
const SVG_TAGS = new Set(["svg", "g", "rect", "line", "text", "polyline"]);

// Children are nodes or plain text. Nothing here ever parses markup.
function el(tag, attributes = {}, ...children) {
  const node = SVG_TAGS.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [key, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(key, value);
    else if (value != null && value !== false) node.setAttribute(key, value);
  }
  for (const child of children.flat(2)) if (child != null && child !== false) node.append(child);
  return node;
}

const sum = (values) => values.reduce((total, value) => total + (value ?? 0), 0);
const largest = (values) => values.reduce((most, value) => Math.max(most, value ?? 0), 0);
const percent = (part, whole) => (part == null || !whole ? "" : `${((100 * part) / whole).toFixed(1)}%`);
const swatch = (colour) => el("span", { class: "swatch", style: `background:${colour}` });
const inkOn = (colour) => (["#0072b2", "#d55e00"].includes(colour) ? "#fff" : "#111");

function time(ns, digits = 1) {
  if (ns == null) return "–";
  const [scale, unit] = Math.abs(ns) < 1e7 ? [1e3, "µs"] : Math.abs(ns) < 1e10 ? [1e6, "ms"] : [1e9, "s"];
  return `${(ns / scale).toFixed(digits)} ${unit}`;
}

function ticks(from, to, count) {
  const power = 10 ** Math.floor(Math.log10(Math.max((to - from) / count, 1)));
  const step = power * [1, 2, 5, 10].find((factor) => (to - from) / (power * factor) <= count);
  const found = [];
  for (let value = Math.ceil(from / step) * step; value <= to; value += step) found.push(value);
  return found;
}

function tipped(text) {
  return {
    pointermove(event) {
      tip.textContent = text();
      tip.hidden = false;
      tip.style.left = `${Math.max(0, Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20))}px`;
      tip.style.top = `${Math.min(event.clientY + 16, innerHeight - tip.offsetHeight - 4)}px`;
    },
    pointerleave: () => (tip.hidden = true),
  };
}

// A column has a title, a value to sort by, and optionally how to show it.
function table(columns, rows, detail) {
  const PAGE = 25;
  let order = null, falling = true, wanted = "", shown = PAGE;
  const body = el("tbody");
  const more = el("button", { click: () => ((shown *= 8), draw()) });
  const heads = columns.map((column) => el("th", { class: column.kind === "number" && "number" }, el("button", { click: () => sortBy(column) }, column.title)));
  function sortBy(column) {
    falling = order === column ? !falling : column.kind === "number";
    order = column;
    heads.forEach((head, at) => head.setAttribute("aria-sort", columns[at] !== order ? "none" : falling ? "descending" : "ascending"));
    draw();
  }
  function line(row) {
    let opened = null;
    const toggle = () => (opened ? (opened.remove(), (opened = null)) : tr.after((opened = el("tr", { class: "detail" }, el("td", { colspan: columns.length }, detail(row))))));
    const opens = detail ? { class: "opens", tabindex: 0, click: toggle, keydown: (event) => event.key === "Enter" && toggle() } : {};
    const tr = el("tr", opens, columns.map((column) => el("td", { class: column.kind }, (column.show ?? column.value)(row))));
    return tr;
  }
  function draw() {
    const found = rows.filter((row) => !wanted || row.words.includes(wanted));
    const compare = (a, b) => (order.kind === "number" ? a - b : String(a).localeCompare(b, "en", { numeric: true }));
    if (order) found.sort((a, b) => compare(order.value(a), order.value(b)) * (falling ? -1 : 1));
    body.replaceChildren(...found.slice(0, shown).map(line));
    more.hidden = found.length <= shown;
    more.textContent = `Show more of ${found.length} rows`;
  }
  draw();
  const node = el("div", {}, el("table", {}, el("thead", {}, el("tr", {}, heads)), body), el("p", {}, more));
  node.search = (text) => ((wanted = text.trim().toLowerCase()), draw());
  return node;
}

function timeline(engine, span) {
  const streams = [...new Set(engine.timeline.map((launch) => launch[1]))];
  const height = streams.length * 44 + 22;
  const chart = el("svg", { class: "timeline", viewBox: `0 0 ${WIDTH} ${height}`, role: "img", "aria-label": "The launches of a typical inference" });
  let from = 0, to = span;
  const x = (ns) => ((ns - from) / (to - from)) * WIDTH;
  function bar([place, stream, start, length]) {
    const step = engine.steps[place], colour = data.colours[step.class];
    const left = Math.max(x(start), 0), width = Math.min(x(start + length), WIDTH) - left, top = streams.indexOf(stream) * 44;
    const letters = Math.floor((width - 6) / 6.4);
    const about = () => `${step.label}\n${step.class}, ${time(length, 2)}, at ${time(start)}\n${step.kernel}`;
    return el("g", {},
      el("rect", { class: "launch", x: left, y: top, width: Math.max(width - 0.6, 0.6), height: 40, rx: 1, fill: colour, ...tipped(about) }),
      letters > 7 && el("text", { x: left + 4, y: top + 24, style: `fill:${inkOn(colour)}` }, step.label.length > letters ? `${step.label.slice(0, letters - 1)}…` : step.label));
  }
  function show(start, length) {
    length = Math.min(Math.max(length, 2000), span);
    from = Math.min(Math.max(start, 0), span - length);
    to = from + length;
    const axis = ticks(from, to, 10).filter((at) => x(at) < WIDTH - 50).map((at) => [
      el("line", { class: "rule", x1: x(at), x2: x(at), y1: 0, y2: height }), el("text", { x: x(at) + 3, y: height - 5 }, time(at))]);
    const visible = engine.timeline.filter(([, , start, length]) => start < to && start + length > from);
    chart.replaceChildren(el("g", {}, axis, visible.map(bar)));
  }
  const zoom = (factor, at = 0.5) => show(from + (to - from) * at * (1 - factor), (to - from) * factor);
  chart.addEventListener("wheel", (event) => {
    const box = chart.getBoundingClientRect();
    if (event.deltaY < 0 || to - from < span) event.preventDefault();
    zoom(event.deltaY < 0 ? 0.75 : 1 / 0.75, (event.clientX - box.left) / box.width);
  }, { passive: false });
  chart.addEventListener("pointermove", (event) => event.buttons && show(from - (event.movementX / chart.clientWidth) * (to - from), to - from));
  show(0, span);
  const used = new Set(engine.steps.map((step) => data.colours[step.class]));
  return [
    el("h3", {}, engine.mode === "graph" || !engine.steady ? "The cold warm-up" : "A typical inference", el("small", {}, "Gaps are idle GPU. Scroll to zoom, drag to move."),
      el("button", { click: () => show(0, span) }, "Reset"), el("button", { click: () => zoom(2), "aria-label": "Zoom out" }, "−"), el("button", { click: () => zoom(0.5), "aria-label": "Zoom in" }, "+")),
    chart,
    el("div", { class: "legend" }, Object.entries(data.legend).filter(([, colour]) => used.has(colour)).map(([name, colour]) => el("span", {}, swatch(colour), name))),
  ];
}

// A fused group hangs under the deepest module that holds all its nodes, so no time is divided.
function moduleTree(groups) {
  const root = { name: "whole model", ns: 0, children: new Map() };
  for (const group of groups) {
    let at = root;
    root.ns += group.ns;
    for (const name of group.path.slice(0, 10)) {
      if (!at.children.has(name)) at.children.set(name, { name, ns: 0, children: new Map(), parent: at });
      at = at.children.get(name);
      at.ns += group.ns;
    }
    at.children.set(group, { name: group.role === "overhead" ? group.class : group.operators || group.label, ns: group.ns, children: new Map(), group });
  }
  return root;
}

function icicle(groups) {
  const root = moduleTree(groups), chart = el("div", { class: "icicle" });
  function show(focus) {
    const cells = [];
    let deepest = 0;
    (function place(node, left, depth) {
      if (node.ns / focus.ns < 0.001) return;
      deepest = Math.max(deepest, depth);
      const colour = node.group && data.colours[node.group.class], share = node.ns / focus.ns;
      const style = `left:${100 * left}%;width:${100 * share}%;top:${24 * depth}px;${colour ? `background:${colour};color:${inkOn(colour)}` : ""}`;
      const click = () => node.group || show(node === focus ? node.parent ?? root : node);
      const about = () => `${node.group?.label ?? node.name}\n${time(node.ns)}, ${percent(node.ns, root.ns)}`;
      cells.push(el("div", { class: "cell", style, click, ...tipped(about) }, share > 0.025 && (share > 0.12 ? `${node.name} · ${time(node.ns)}` : node.name)));
      for (const child of node.children.values()) {
        place(child, left, depth + 1);
        left += child.ns / focus.ns;
      }
    })(focus, 0, 0);
    chart.style.height = `${24 * (deepest + 1)}px`;
    chart.replaceChildren(...cells);
  }
  show(root);
  return [el("h3", {}, "The model, by module", el("small", {}, "Width is time. Click a module to open it, and the top row to go back.")), chart];
}

function nodeTable(groups, total, ofLayers) {
  const most = largest(groups.map((group) => group.ns)) || 1;
  const ncu = (title, key, unit = "") => ({ title, kind: "number", value: (step) => step.ncu?.[key], show: (step) => (step.ncu?.[key] == null ? "–" : step.ncu[key].toFixed(1) + unit) });
  const kernels = (group) => table([
    { title: "time", kind: "number", value: (step) => step.ns, show: (step) => time(step.ns, 2) },
    { title: "precision", value: (step) => step.precision ?? "–" },
    ...(group.steps.some((step) => step.ncu) ? [{ title: "bound", value: (step) => step.ncu?.bound ?? "–" }, ncu("memory", "memory_pct", "%"), ncu("compute", "compute_pct", "%"), ncu("waves", "waves")] : []),
    { title: ofLayers ? "layer" : "kernel", kind: "name", value: (step) => step.kernel },
  ], group.steps);
  const rows = table([
    { title: "time", kind: "number", value: (group) => group.ns, show: (group) => (total ? time(group.ns) : "–") },
    { title: "share", kind: "number", value: (group) => group.ns, show: (group) => [el("span", { class: "bar", style: `width:${(60 * group.ns) / most}px;background:${data.colours[group.class]}` }), percent(group.ns, total)] },
    { title: ofLayers ? "layers" : "launches", kind: "number", value: (group) => group.steps.length },
    { title: "class", value: (group) => group.class },
    ...(groups.some((group) => group.source) ? [{ title: "source", value: (group) => group.source }] : []),
    { title: "ONNX nodes", kind: "name", value: (group) => group.label },
  ], [...groups].sort((a, b) => b.ns - a.ns), kernels);
  rows.className = "nodes";
  const search = el("input", { type: "search", placeholder: "Search nodes and kernels", input: (event) => rows.search(event.target.value) });
  return [el("h3", {}, "Nodes", el("small", {}, "~ includes nodes inferred from the graph. Click a row for its kernels."), search), rows];
}

function latency(engine) {
  const steady = engine.latency.filter((point) => point[3]), points = steady.length > 1 ? steady : engine.latency;
  const top = largest(points.map((point) => point[2])) * 1.08, first = points[0][0], last = points.at(-1)[0];
  const x = (ordinal) => 72 + ((ordinal - first) / (last - first)) * (WIDTH - 90), y = (ns) => 150 - (ns / top) * 145;
  const series = [["span", 2, "#e69f00"], ["busy", 1, "#3a94cf"]].filter(([, at]) => points.some((point) => point[at] != null));
  return [
    el("h3", {}, "Latency across inferences", el("small", {}, points === steady && "The warm-up is left out.")),
    el("svg", { class: "latency", viewBox: `0 0 ${WIDTH} 170`, role: "img", "aria-label": "Span and busy time of each inference" },
      ticks(0, top, 4).map((ns) => [el("line", { class: "rule", x1: 72, x2: WIDTH, y1: y(ns), y2: y(ns) }), el("text", { x: 64, y: y(ns) + 4, "text-anchor": "end" }, time(ns, 0))]),
      ticks(first, last, 10).map((at) => el("text", { x: x(at), y: 166, "text-anchor": "middle" }, at)),
      series.map(([, at, stroke]) => el("polyline", { fill: "none", stroke, "stroke-width": 1.5, points: points.filter((point) => point[at] != null).map((point) => `${x(point[0])},${y(point[at])}`).join(" ") }))),
    el("div", { class: "legend" }, series.map(([name, , colour]) => el("span", {}, swatch(colour), name))),
  ];
}

function engineSection(engine, prefix) {
  const groups = engine.groups.map((group) => {
    const steps = group.steps.map((place) => engine.steps[place]), main = steps.reduce((a, b) => (b.ns > a.ns ? b : a));
    const words = [main.label, main.class, group.source, ...group.nodes, ...steps.map((step) => step.name)].join(" ").toLowerCase();
    return { ...group, steps, words, label: main.label, class: main.class, ns: sum(steps.map((step) => step.ns)) };
  });
  const total = sum(groups.map((group) => group.ns)), span = largest(engine.timeline.map((launch) => launch[2] + launch[3]));
  const median = (stats) => stats && time(stats.median);
  const tiles = [
    ["GPU busy", median(engine.busy_ns)], [engine.launch_bound ? "span, inflated by the profiler" : "span", median(engine.span_ns)],
    ["untraced", median(engine.untraced?.compute_ns)], ["layer time", engine.layer_time_ns && time(engine.layer_time_ns)],
    ["launches", engine.launches], ["steady inferences", engine.steady],
    ["overhead", engine.coverage && percent(engine.coverage.overhead, 1)], ["tied to no node", engine.coverage && percent(engine.coverage.unknown, 1)],
  ];
  return el("section", {},
    el("h2", {}, prefix + [`Engine ${engine.id}`, engine.model, engine.gpu].filter(Boolean).join(" · ")),
    el("div", { class: "tiles" }, tiles.filter(([, value]) => value != null).map(([name, value]) => el("div", {}, el("b", {}, value), el("small", {}, name)))),
    span > 0 && timeline(engine, span), total > 0 && icicle(groups), groups.length > 0 && nodeTable(groups, total, !engine.mode && engine.found_by !== "ncu"),
    engine.latency.length > 1 && latency(engine));
}

function findings(run) {
  return run.findings.map((finding, place) => el("details", { class: "finding", open: place === 0 },
    el("summary", {}, el("small", {}, finding.code), run.engines.length > 1 && finding.engine != null && `Engine ${finding.engine}: `, finding.summary),
    el("ul", { class: "evidence" }, finding.evidence.map((line) => el("li", {}, line))), el("p", {}, el("b", {}, "Try: "), finding.advice),
    finding.saving_ns > 0 && el("p", {}, el("b", {}, "Saves: "), `about ${time(finding.saving_ns)} per inference`)));
}

function verdict(run) {
  const times = run.engines.slice(0, 3).map((engine) =>
    engine.busy_ns ? `${time(engine.busy_ns.median)} of GPU time in ${engine.launches} launches` : engine.span_ns ? `${time(engine.span_ns.median)} per inference` : engine.layer_time_ns && `${time(engine.layer_time_ns)} in its layers`);
  const count = run.findings.length;
  return [...times, `${count || "no"} finding${count === 1 ? "" : "s"}`].filter(Boolean).join("; ").replace(/^n/, "N");
}

function changes(engine) {
  const delta = (change) => change.new_ns - change.base_ns, most = largest(engine.changes.map((change) => Math.abs(delta(change)))) || 1;
  const bar = (change) => el("span", { class: "bar", style: `width:${(120 * Math.abs(delta(change))) / most}px;background:var(--${change.noise ? "rule" : delta(change) > 0 ? "worse" : "better"})` });
  const rows = table([
    { title: "change", kind: "number", value: delta, show: (change) => [bar(change), (delta(change) > 0 ? "+" : "") + time(delta(change))] },
    { title: "launches", kind: "number", value: (change) => change.new_launches - change.base_launches, show: (change) => change.base_launches != null && `${change.base_launches} → ${change.new_launches}` },
    { title: "cause", value: (change) => (change.noise ? "" : change.cause.replace("-", " ")) },
    { title: "where", kind: "name", value: (change) => change.where },
  ], engine.changes);
  rows.className = "changes";
  return [data.diff.engines.length > 1 && el("h3", {}, `Engine ${engine.id}: ${engine.summary}`), engine.changes.length > 0 && rows];
}

function kernelTable(run) {
  return [el("h2", {}, "Top kernels of the whole run"), table([
    { title: "time", kind: "number", value: (kernel) => kernel.total_ns, show: (kernel) => time(kernel.total_ns) },
    { title: "count", kind: "number", value: (kernel) => kernel.count },
    { title: "class", value: (kernel) => kernel.class },
    { title: "kernel", kind: "name", value: (kernel) => kernel.name },
  ], run.kernels)];
}

const latest = data.runs.at(-1);
const [headline, detail] = data.diff ? [data.diff.headline.replace(/\.$/, ""), data.diff.detail] : [verdict(latest)];
const notes = [...(data.diff?.notes ?? []), ...latest.notes];
document.title = `traceq: ${data.runs.map((run) => run.title).join(" → ")}`;
document.querySelector("main").append(el("div", {},
  el("div", { class: "soft" }, document.title), el("h1", { class: data.diff?.verdict }, headline), el("p", {}, detail),
  data.diff?.engines.map(changes).flat(), data.diff && latest.findings.length > 0 && el("h3", {}, "Findings in the new run"), findings(latest),
  notes.map((note) => el("p", { class: "soft" }, note.message)),
  [...data.runs].reverse().map((run) => run.engines.map((engine) => engineSection(engine, !data.diff ? "" : run === latest ? "New: " : "Base: "))),
  latest.engines.length === 0 && latest.kernels.length > 0 && kernelTable(latest)));

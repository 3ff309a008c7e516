// Shows the data that page.c writes. Text from a trace goes only to textContent and the canvas.
"use strict";

const KINDS = [
  ["kernel", "#3b78c2"], ["upload", "#2a9d68"], ["download", "#d98e1f"], ["on the device", "#8d63c2"],
  ["call", "#6f7d8c"], ["wait", "#b5636b"], ["operator", "#8c8a5a"],
];
const OPERATOR = 6;
const FIELDS = 7;
const LABEL_WIDTH = 180, AXIS_HEIGHT = 22, ROW_HEIGHT = 26, MAX_ROWS = 500;
const MIN_SPAN = 1000; // nanoseconds, as all times here
const SHOWN_EVENTS = 48; // of a finding that has just been chosen

const byId = (id) => document.getElementById(id);
const canvas = byId("timeline");
const read = (script) => JSON.parse(script.textContent);
// The process that loses most comes first. Each report is followed by its events and its highlights.
const reports = [...document.querySelectorAll("script.trace")]
  .map((script) => ({ ...read(script), timeline: script.nextElementSibling }))
  .sort((a, b) => b.lost_seconds - a.lost_seconds || b.seconds - a.seconds);
let rows = [], whole = [0, MIN_SPAN], view = whole;
let highlights = [], chosen = -1, chosenEvents = new Set();

function element(tag, text, ...children) {
  const made = document.createElement(tag);
  made.textContent = text;
  made.append(...children);
  return made;
}

// With enough digits to tell apart times that differ by `step`.
function formatTime(time, step = time / 100) {
  const [unit, name] = time >= 1e9 ? [1e9, "s"] : time >= 1e6 ? [1e6, "ms"] : [1e3, "\u00b5s"];
  const digits = Math.min(9, Math.max(0, Math.ceil(Math.log10(unit / Math.max(step, 1)))));
  return `${(time / unit).toFixed(digits)} ${name}`;
}

function formatBytes(bytes) {
  const power = Math.min(3, Math.floor(Math.log2(bytes) / 10));
  return `${+(bytes / 1024 ** power).toFixed(1)} ${["B", "KiB", "MiB", "GiB"][power]}`;
}

const isStream = (row) => row.name.startsWith("GPU");

// A row for each track, threads first. A thread's operators get a row of their own.
function readRows(report, numbers) {
  const byName = new Map();
  for (let i = 0, start = 0; i < numbers.length; i += FIELDS) {
    const [track, advance, length, text, kind, bytes, line] = numbers.slice(i, i + FIELDS);
    const name = report.tracks[track] + (kind === OPERATOR ? " operators" : "");
    start += advance;
    if (!byName.has(name)) byName.set(name, { name, events: [] });
    byName.get(name).events.push({
      number: i / FIELDS, start, end: start + length, name: report.texts[text], kind, bytes, line: report.texts[line],
    });
  }
  return [...byName.values()].sort(
    (a, b) => isStream(a) - isStream(b) || a.name.localeCompare(b.name, "en", { numeric: true }));
}

// Threads and streams get half of the rows each, and either may use what the other leaves.
function limitRows(all) {
  const threads = all.filter((row) => !isStream(row)), streams = all.filter(isStream);
  const shown = threads.slice(0, Math.max(MAX_ROWS / 2, MAX_ROWS - streams.length));
  return [...shown, ...streams].slice(0, MAX_ROWS);
}

function extent(events) {
  const start = events.reduce((least, event) => Math.min(least, event.start), Infinity);
  const end = events.reduce((most, event) => Math.max(most, event.end), 0);
  const margin = (end - start) / 50;
  return events.length ? [Math.max(0, start - margin), end + margin] : [0, MIN_SPAN];
}

const isChosen = (event) => chosenEvents.has(event.number);
const plotWidth = () => Math.max(1, canvas.clientWidth - LABEL_WIDTH);
const toX = (time) => LABEL_WIDTH + ((time - view[0]) / (view[1] - view[0])) * plotWidth();
const toTime = (x) => view[0] + ((x - LABEL_WIDTH) / plotWidth()) * (view[1] - view[0]);

function drawAxis(pen, ink, height) {
  const rough = ((view[1] - view[0]) * 120) / plotWidth();
  const decade = 10 ** Math.floor(Math.log10(rough));
  const step = decade * [1, 2, 5, 10].find((factor) => decade * factor >= rough);
  for (let i = 0, time = Math.ceil(view[0] / step) * step; time < view[1] && i < 100; i++, time += step) {
    pen.fillStyle = "#8883";
    pen.fillRect(Math.round(toX(time)), 0, 1, height);
    pen.fillStyle = ink;
    pen.fillText(formatTime(time, step), toX(time) + 4, AXIS_HEIGHT / 2);
  }
}

function drawEvents(pen, events, top, highlighted) {
  const scale = plotWidth() / (view[1] - view[0]), limit = LABEL_WIDTH + plotWidth();
  let painted = 0; // events that add no pixel are skipped
  for (const event of events) {
    if (event.start > view[1]) break;
    if (event.end < view[0] || isChosen(event) !== highlighted) continue;
    const left = Math.floor(LABEL_WIDTH + Math.max(0, event.start - view[0]) * scale);
    const right = Math.max(left + 1, Math.floor(Math.min(limit, LABEL_WIDTH + (event.end - view[0]) * scale)));
    if (right <= painted) continue;
    painted = right;
    const width = right - left - (right - left > 3);
    pen.globalAlpha = chosen < 0 || highlighted ? 1 : 0.4;
    pen.fillStyle = KINDS[event.kind][1];
    pen.fillRect(left, top + 2, width, ROW_HEIGHT - 8);
    pen.globalAlpha = 1;
    if (highlighted) {
      pen.fillStyle = "#d1342c";
      pen.fillRect(left, top + ROW_HEIGHT - 5, Math.max(width, 3), 4);
    }
    if (width > 40) {
      pen.fillStyle = "white";
      pen.fillText(event.name.slice(0, (width - 8) / 7), left + 4, top + ROW_HEIGHT / 2 - 2, width - 8);
    }
  }
}

function draw() {
  const height = AXIS_HEIGHT + rows.length * ROW_HEIGHT, ink = getComputedStyle(canvas).color;
  canvas.style.height = `${height}px`;
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = "12px system-ui, sans-serif";
  pen.textBaseline = "middle";
  drawAxis(pen, ink, height);
  rows.forEach((row, index) => {
    const top = AXIS_HEIGHT + index * ROW_HEIGHT;
    pen.fillStyle = ink;
    pen.fillText(row.name, 8, top + ROW_HEIGHT / 2 - 2, LABEL_WIDTH - 16);
    drawEvents(pen, row.events, top, false);
    drawEvents(pen, row.events, top, true);
  });
}

function show(start, end) {
  const span = Math.max(MIN_SPAN, Math.min(end - start, whole[1] - whole[0]));
  start = Math.max(whole[0], Math.min(start, whole[1] - span));
  view = [start, start + span];
  byId("view").textContent = `${formatTime(span)} shown`;
  draw();
}

function zoom(factor, around = (view[0] + view[1]) / 2) {
  factor = Math.max(factor, MIN_SPAN / (view[1] - view[0]));
  show(around - (around - view[0]) * factor, around + (view[1] - around) * factor);
}

function pan(pixels) {
  const time = toTime(pixels) - toTime(0);
  show(view[0] + time, view[1] + time);
}

// Highlights a finding's events, and goes to some from their middle, where the program is warm.
function choose(rank) {
  chosen = rank;
  chosenEvents = new Set(highlights[rank]);
  document.querySelectorAll(".finding").forEach((button, index) =>
    button.setAttribute("aria-pressed", index === rank));
  const events = rows.flatMap((row) => row.events.filter(isChosen)).sort((a, b) => a.start - b.start);
  byId("detail").textContent = rank < 0 ? "" : `${events.length} events are highlighted.`;
  const first = Math.max(0, (events.length - SHOWN_EVENTS) >> 1);
  show(...(events.length ? extent(events.slice(first, first + SHOWN_EVENTS)) : view));
}

function describeFinding(finding, gain, rank) {
  const facts = element("span", "");
  facts.className = "facts";
  const lines = { Costs: gain, Evidence: finding.evidence.description, Where: finding.site, Fix: finding.fix };
  for (const [label, text] of Object.entries(lines))
    if (text) facts.append(element("span", label), element("span", text));
  const button = element("button", "", element("strong", `${rank + 1}. ${finding.cause}`), facts);
  button.className = "finding";
  button.onclick = () => choose(chosen === rank ? -1 : rank);
  return element("li", "", button);
}

function openTrace(index) {
  const report = reports[index], numbers = read(report.timeline);
  const all = readRows(report, numbers), warnings = [...report.warnings];
  if (numbers.length / FIELDS < report.events)
    warnings.push(`the timeline has the first ${numbers.length / FIELDS} of ${report.events} events`);
  if (all.length > MAX_ROWS) warnings.push(`the timeline has ${MAX_ROWS} of ${all.length} tracks`);
  rows = limitRows(all);
  highlights = read(report.timeline.nextElementSibling);

  byId("summary").textContent = report.summary;
  byId("warnings").replaceChildren(...warnings.map((warning) => element("p", `Warning: ${warning}`)));
  byId("findings").replaceChildren(
    ...report.findings.map((finding, rank) => describeFinding(finding, report.gains[rank], rank)));
  canvas.setAttribute("aria-label", `Timeline of ${rows.map((row) => row.name).join(", ")}`);
  whole = extent(rows.flatMap((row) => row.events));
  view = extent(rows.filter(isStream).flatMap((row) => row.events));
  choose(-1);
}

function describeEventAt(x, y) {
  const row = rows[Math.floor((y - AXIS_HEIGHT) / ROW_HEIGHT)], from = toTime(x - 2), to = toTime(x + 2);
  const event = x >= LABEL_WIDTH && row?.events.find(({ start, end }) => start <= to && end >= from);
  if (!event) return;
  const length = event.end - event.start;
  const size = event.bytes && length ? `, ${formatBytes(event.bytes)} at ${(event.bytes / length).toFixed(1)} GB/s` : "";
  const line = event.line ? `, from ${event.line}` : "";
  byId("detail").textContent = `${formatTime(length)}${size}${line}: ${event.name}`;
}

canvas.onwheel = (wheel) => {
  if (wheel.offsetX < LABEL_WIDTH) return; // over the names, the wheel scrolls
  wheel.preventDefault();
  if (Math.abs(wheel.deltaX) > Math.abs(wheel.deltaY)) pan(wheel.deltaX);
  else zoom(1.002 ** wheel.deltaY, toTime(wheel.offsetX));
};
canvas.onpointermove = (pointer) =>
  pointer.buttons ? pan(-pointer.movementX) : describeEventAt(pointer.offsetX, pointer.offsetY);
canvas.onkeydown = ({ key }) => {
  if (key === "+" || key === "-") zoom(key === "+" ? 0.5 : 2);
  if (key === "ArrowLeft" || key === "ArrowRight") pan(key === "ArrowLeft" ? -100 : 100);
};
byId("zoom-in").onclick = () => zoom(0.5);
byId("zoom-out").onclick = () => zoom(2);
byId("zoom-all").onclick = () => show(...whole);
byId("traces").onchange = ({ target }) => openTrace(target.selectedIndex);
onresize = draw;

for (const [name, colour] of KINDS) {
  const swatch = element("i", "");
  swatch.style.background = colour;
  byId("legend").append(swatch, name);
}
for (const { file, lost_seconds: lost } of reports)
  byId("traces").append(element("option", lost ? `${file} (loses ${formatTime(lost * 1e9, lost * 1e8)})` : file));
if (reports.length) openTrace(0);
else byId("summary").textContent = "No process left a trace.";

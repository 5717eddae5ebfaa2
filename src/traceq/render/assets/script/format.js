// Numbers, labels and axes, written as the commands write them.
const UNIT_NS = { "µs": 1e3, ms: 1e6, s: 1e9 };
const LETTER_WIDTH = 7.3; // of the charts' monospaced labels

const sum = (values) => values.reduce((total, value) => total + (value ?? 0), 0);
const largest = (values) => values.reduce((most, value) => Math.max(most, value ?? 0), 0);
const smallest = (values) => values.reduce((least, value) => Math.min(least, value), Infinity);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const counted = (count, one, many = `${one}s`) => `${count.toLocaleString("en")} ${count === 1 ? one : many}`;

function unitFor(ns) {
  if (Math.abs(ns) < 1e7) return "µs";
  return Math.abs(ns) < 1e9 ? "ms" : "s";
}

function number(ns, unit) {
  if (ns == null) return "-";
  const value = ns / UNIT_NS[unit];
  return value.toFixed(value !== 0 && Math.abs(value) < 0.1 ? 2 : 1);
}

const time = (ns, unit = unitFor(ns)) => `${number(ns, unit)} ${unit}`;
const signed = (ns, unit) => (ns > 0 ? "+" : "") + number(ns, unit);

function share(part, whole) {
  const percent = (100 * part) / whole;
  return percent > 0 && percent < 0.5 ? "<1%" : `${percent.toFixed(0)}%`;
}

// The end of a name tells it from its neighbours: they all begin alike.
function endOf(name, pixels) {
  const letters = Math.floor((pixels - 8) / LETTER_WIDTH);
  if (name.length <= letters) return name;
  return letters < 7 ? "" : `…${name.slice(1 - letters)}`;
}

const fits = (text, pixels) => endOf(text, pixels) === text;

// At most `count` round values.
function ticks(from, to, count) {
  const power = 10 ** Math.floor(Math.log10(Math.max((to - from) / count, 1)));
  const step = power * [1, 2, 5, 10].find((factor) => (to - from) / (power * factor) <= count);
  const found = [];
  for (let value = Math.ceil(from / step) * step; value <= to; value += step) found.push(value);
  return found;
}

const tickLabel = (ns, unit) => `${Number((ns / UNIT_NS[unit]).toFixed(9))} ${unit}`;

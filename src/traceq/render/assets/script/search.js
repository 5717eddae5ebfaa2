// Finds steps by any name that the report gives them, also as it folds them.
//   conv fp16                                 both words
//   blocks.{0..5}.attn/{Softmax,MatMul}       any of the names that the braces stand for
//   blocks.0: Add, norm2/LayerNormalization   either of the list, under what is before the colon
const BRACES = /\{([^{} ]*(?:,|\.\.)[^{} ]*)\}/;
const MAX_RANGE = 20000;

// One exporter writes a module's path with slashes, and the other with dots.
const normalised = (text) => text.toLowerCase().replaceAll("/", ".");
const escaped = (text) => normalised(text).replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");

function choicesIn(braced) {
  return braced.split(",").flatMap((choice) => {
    const ends = choice.match(/^(\d+)\.\.(\d+)$/);
    if (!ends) return [escaped(choice)];
    return Array.from({ length: clamp(ends[2] - ends[1] + 1, 1, MAX_RANGE) }, (_, offset) => Number(ends[1]) + offset);
  });
}

// No digit may follow the braces, or blocks.{0,1} would find blocks.10.
function patternOf(word) {
  return word.split(BRACES).map((part, place) => (place % 2 ? `(?:${choicesIn(part).join("|")})(?!\\d)` : escaped(part))).join("");
}

// A list of alternatives, each a list of patterns that must all be found.
function parsed(query) {
  const text = query.replace(/[~…]/g, " ").trim();
  const [, stem, list] = text.match(/^(.*?\S): (.*, .*)$/) ?? [text, "", text];
  const wordsOf = (item) => item.split(/\s+/).map((word) => word.replace(/[:,]$/, "")).filter(Boolean);
  const items = list.split(", ").filter((item) => wordsOf(item).length);
  return items.map((item) => wordsOf(`${stem} ${item}`).map((word) => new RegExp(patternOf(word))));
}

function stepsFound(query, steps, rows) {
  // A row's whole text may be a sentence about its nodes, or a line of code.
  const spelled = rows.filter((row) => row.cells.at(-1) === query);
  if (spelled.length) return spelled.flatMap((row) => row.steps);
  const code = new Map(rows.filter((row) => row.isCode).flatMap((row) => row.steps.map((step) => [step, row.cells.at(-1)])));
  // A piece of code has commas that make no list.
  const inCode = query.includes(", ") ? steps.filter((step) => code.get(step)?.includes(query)) : [];
  if (inCode.length) return inCode;
  const alternatives = parsed(query);
  const isFound = (text) => alternatives.some((patterns) => patterns.every((pattern) => pattern.test(text)));
  return steps.filter((step) => isFound(normalised([step.words, step.label, step.kernel, step.class, step.precision, code.get(step)].join(" "))));
}

function searchBox(view) {
  const { selection } = view;
  function search() {
    const query = box.value.trim();
    if (query) selection.set(stepsFound(query, view.steps, view.rows), query, { isSearch: true });
    else selection.clear();
  }
  const box = el("input", { type: "search", placeholder: "Search nodes, kernels, code", "aria-label": `Search ${view.title}`, input: search });
  selection.watch(() => {
    if (!selection.isSearch) box.value = "";
  });
  return box;
}

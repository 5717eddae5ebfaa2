// Colours and legends, from the palette of the classes, which suits colour-blind readers.
const PRECISION_COLOURS = {
  fp32: "#d55e00", tf32: "#e69f00", fp16: "#0072b2", bf16: "#56b4e9", fp8: "#cc79a7", int8: "#009e73", fp4: "#f0e442", int4: "#f0e442",
  overhead: "#999999", unknown: "#cccccc",
};
const PART_COLOURS = {
  gpu: "#0072b2", transfer: "#e69f00", contention: "#d55e00", profiler: "#999999",
  allocation: "#cc79a7", sync: "#f0e442", launch: "#56b4e9", host: "#009e73",
};
const WAIT_COLOUR = "#cccccc";
const PART_NAMES = {
  gpu: "GPU", transfer: "transfer", contention: "other work on the GPU", profiler: "profiler",
  allocation: "allocation", sync: "synchronising", launch: "launching", host: "host",
};

const inkOn = (colour) => (colour === "#0072b2" ? "#fff" : "#000");
const swatch = (colour) => el("span", { class: "swatch", style: `background:${colour}` });
const legend = (entries) => el("div", { class: "legend" }, entries.map(([name, colour]) => el("span", {}, swatch(colour), name)));
const legendOfParts = (parts) => legend([...new Set(parts)].map((part) => [PART_NAMES[part], PART_COLOURS[part]]));

function legendOfClasses(classes) {
  const used = new Set(classes.map((name) => data.colours[name]));
  return legend(Object.entries(data.legend).filter(([, colour]) => used.has(colour)));
}

// Wholes divided into parts, above each other on one scale.
//   whole  {name, parts}
//   part   {name, ns, colour}, with `brief` if it has a shorter name, and `steps` if it can be marked
function dividedBars(wholes, selection) {
  const totalOf = (whole) => sum(whole.parts.map((part) => part.ns));
  const longest = largest(wholes.map(totalOf)), unit = unitFor(longest);
  const chart = el("div", { class: "divided" });
  let width = 0;

  function cell(part, total) {
    const about = `${part.name}: ${time(part.ns, unit)}, ${share(part.ns, total)}`, pixels = (width * part.ns) / longest;
    const label = [about, `${part.name}: ${time(part.ns, unit)}`, part.name, part.brief].find((text) => text && fits(text, pixels));
    const isFaded = part.steps && selection.fades(part.steps);
    const colours = isFaded ? "" : `background:${part.colour};color:${inkOn(part.colour)}`;
    return el("span", { class: "cell", style: `width:${(100 * part.ns) / longest}%;${colours}`, ...tipped(() => about) }, label);
  }

  function draw() {
    fill(chart, wholes.map((whole) => [
      whole.name && el("p", { class: "side" }, `${whole.name}: ${time(totalOf(whole), unit)}`),
      el("div", { class: "whole", "aria-hidden": "true" }, whole.parts.filter((part) => part.ns > 0).map((part) => cell(part, totalOf(whole)))),
    ]));
  }

  selection?.watch(draw);
  return responsive(chart, (newWidth) => {
    width = newWidth;
    draw();
  });
}

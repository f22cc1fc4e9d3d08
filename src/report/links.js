const PAGE = 20;
const SVG = "http://www.w3.org/2000/svg";
const RIGHT_TO_LEFT = /^\P{L}*[\u0590-\u08ff]/u;
let first = 0;
const list = element("div");
const place = element("span", { role: "status" });

function draw(pair) {
  const svg = document.createElementNS(SVG, "svg");
  const sides = pair.words.map((words, side) => words.map((word) => Object.assign(token(word, side), { tabIndex: 0 })));
  const [above, below] = sides.map((words, side) => element("div", { className: "side", dir: RIGHT_TO_LEFT.test(pair.words[side].join("")) ? "rtl" : "ltr" }, words));
  list.append(element("div", { className: "scroll" }, element("div", { className: "pair" }, above, svg, below)));
  for (const link of pair.links) {
    const words = [sides[0][link.first], sides[1][link.second]];
    const [x1, x2] = words.map((word) => word.offsetLeft + word.offsetWidth / 2);
    const line = svg.appendChild(document.createElementNS(SVG, "line"));
    Object.entries({ x1, x2, y1: 0, y2: "100%", opacity: 0.3 + 0.7 * link.confidence }).forEach(([name, value]) => line.setAttribute(name, value));
    words.forEach((word, side) => {
      word.title += `${words[1 - side].textContent} (${link.confidence.toFixed(2)}) `;
      for (const [event, isOn] of [["focus", true], ["mouseenter", true], ["blur", false], ["mouseleave", false]]) {
        word.addEventListener(event, () => [line, ...words].forEach((node) => node.classList.toggle("chosen", isOn)));
      }
    });
  }
}

function show(step) {
  if (first + step >= 0 && first + step < data.length) first += step;
  place.textContent = `Pairs ${first + 1} to ${Math.min(first + PAGE, data.length)} of ${data.length}`;
  list.replaceChildren();
  data.slice(first, first + PAGE).forEach(draw);
}

main.append(controls(element("button", { onclick: () => show(-PAGE) }, "Earlier"), element("button", { onclick: () => show(PAGE) }, "Later"), place), list);
addEventListener("resize", () => show(0));
show(0);

const PAGE = 20;
const SVG = "http://www.w3.org/2000/svg";
/** Spaces are left out, since a search should find what was cut into several words. */
const unspaced = (text) => searchable(text).replace(/\s/g, "");
const pairs = data.pairs.map((pair, index) => ({ ...pair, number: index + 1, text: unspaced(pair.words.flat().join("")) }));
let found = pairs;
let first = 0;
const list = element("div");
const place = element("span", { role: "status" });
const search = element("input", { type: "search", dir: "auto" });
const target = element("input", { type: "number", min: 1, max: pairs.length });

function drawLine(svg, link, words) {
  const frame = svg.getBoundingClientRect();
  // A word that wraps has a box on each line.
  const [above, below] = [[...words[0].getClientRects()].at(-1), words[1].getClientRects()[0]];
  const line = svg.appendChild(document.createElementNS(SVG, "line"));
  const attributes = {
    x1: above.x + above.width / 2 - frame.x, y1: above.bottom - frame.y,
    x2: below.x + below.width / 2 - frame.x, y2: below.top - frame.y,
    opacity: 0.3 + 0.7 * link.confidence,
  };
  for (const [name, value] of Object.entries(attributes)) line.setAttribute(name, value);
}

function draw(pair) {
  const svg = document.createElementNS(SVG, "svg");
  const detail = element("div", { className: "detail", role: "status" });
  // Plain inline words, so that the browser orders a Latin run inside Arabic as it would in any text.
  const words = pair.words.map((side) => side.map((word) => element("span", { className: "linkable", tabIndex: 0 }, word)));
  const sides = words.map((side, at) => element("div", { className: "side", dir: direction(pair.words[at].join("")) }, side.map((word) => [word, " "])));
  list.append(element("div", { className: "pair", id: `pair-${pair.number}` }, faint(`Pair ${pair.number}`), element("span", { className: "faint" }, `, score ${pair.score.toFixed(2)}${pair.is_cut ? "; only its start is shown" : ""}`), sides, svg, detail));
  const ends = (link) => [words[0][link.first], words[1][link.second]];
  // Words that are joined through any links share one colour, so that two words linked to one both show it.
  const clusters = new Map(words.flat().map((word) => [word, { words: [word], colour: Infinity }]));
  for (const link of pair.links) {
    const [one, other] = ends(link).map((word) => clusters.get(word));
    one.colour = Math.min(one.colour, other.colour, link.first);
    if (one !== other) one.words.push(...other.words);
    for (const word of other.words) clusters.set(word, one);
  }
  for (const word of pair.links.flatMap(ends)) coloured(word, clusters.get(word).colour).classList.add("run");

  // If a side wraps or the sides run in opposite directions, drawing all the lines at once would be unreadable.
  const isPlain = sides[0].dir === sides[1].dir && words.every((side) => side[0]?.offsetTop === side.at(-1)?.offsetTop);
  function choose(word) {
    const wordLinks = pair.links.filter((link) => ends(link).includes(word));
    for (const other of words.flat()) other.classList.toggle("chosen", other === word || wordLinks.some((link) => ends(link).includes(other)));
    svg.replaceChildren();
    for (const link of word || !isPlain ? wordLinks : pair.links) drawLine(svg, link, ends(link));
    const told = wordLinks.map((link) => element("span", { className: "word" }, token(link.words[0]), " ↔ ", token(link.words[1]), ` ${link.confidence.toFixed(2)}`));
    detail.replaceChildren(...(word && !wordLinks.length ? [token(word.textContent), " has no link"] : told));
  }
  for (const word of words.flat()) {
    word.onfocus = word.onclick = word.onmouseenter = () => choose(word);
    word.onblur = word.onmouseleave = () => choose(words.flat().find((other) => other === document.activeElement));
  }
  choose();
}

/** Shows the pairs that the search finds, from the one that "Go to pair" names. */
function show() {
  found = pairs.filter((pair) => pair.text.includes(unspaced(search.value)));
  const next = found.findIndex((pair) => pair.number >= Math.floor(target.value));
  first = next < 0 ? Math.max(0, found.length - 1) : next;
  place.textContent = found.length ? `${number(first + 1)} to ${number(Math.min(first + PAGE, found.length))} of ${number(found.length)}` : "No pair has that";
  list.replaceChildren();
  found.slice(first, first + PAGE).forEach(draw);
}

function move(step) {
  if (first + step < found.length) target.value = found[Math.max(0, first + step)]?.number ?? "";
  update();
}

main.append(
  paragraph("Linked words share a colour. Touch a word, or reach it with Tab, to see its partners and the confidence. ",
    data.total > pairs.length ? `This page holds only the first ${number(pairs.length)} of ${number(data.total)} pairs.` : ""),
  controls(labelled("Search", search), labelled("Go to pair", target), button("Earlier", () => move(-PAGE)), button("Later", () => move(PAGE)), place),
  list);
// A phone's keyboard and address bar change only the height, and must not clear the chosen word.
let width = innerWidth;
addEventListener("resize", () => {
  if (innerWidth !== width) show();
  width = innerWidth;
});
// A new search starts at its first pair, and a pair that is asked for by number is shown whatever was searched.
search.addEventListener("input", () => (target.value = ""));
target.addEventListener("input", () => (search.value = ""));
// Each pair is also an anchor, so `#pair-7` leads to it.
const followAnchor = () => history.replaceState(null, "", location.hash.replace(/^#pair-/, "#pair=") || "#");
addEventListener("hashchange", followAnchor);
followAnchor();
const update = keepInAddress({ search, pair: target }, show);

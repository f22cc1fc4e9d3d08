const last = data.merges.length + data.rounds.length;
const slider = element("input", { type: "range", min: 0, max: last, value: 0, ariaLabel: "Step" });
const place = element("span", { role: "status" });
const view = element("div");
const dir = direction(data.text);

/** A byte-level token is stored in a code of its own, so what it spells stands beside it. */
function stored(text, colour, extra) {
  const spelled = data.readable[text];
  const isCoded = spelled !== undefined && /[^\x00-\x7f]/.test(spelled);
  return isCoded ? element("span", { className: "coded" }, token(spelled, colour, extra), element("small", { dir: "ltr" }, text)) : token(text, colour, extra);
}

const chips = (texts, chosen) => element("span", { dir }, texts.map((text, at) => stored(text, at, text === chosen ? "chosen" : "")));
const result = (tokens) => element("div", { dir }, tokens.map(({ id, label }, at) => element("span", { className: "word", dir }, stored(label, at), faint(String(id)))));

function tree(text, done) {
  const at = done.findIndex((merge) => merge.token === text);
  const parts = at < 0 ? [] : [done[at].left, done[at].right].map((part) => tree(part, done.slice(0, at)));
  return element("li", {}, stored(text), at < 0 ? null : element("ul", { className: "tree" }, parts));
}

/** The merges so far. Choosing one draws its tree, and marks it. */
function mergeHistory(done, inventory, drawn) {
  const items = done.map((merge) => element("li", { className: inventory.has(merge.token) ? "" : "gone" },
    button(chips([merge.left, merge.right]), (event) => {
      choose(merge, event.currentTarget);
      drawn.scrollIntoView({ block: "nearest" });
    }),
    inventory.has(merge.token) ? "" : " no longer in the text"));
  function choose(merge, pressed) {
    for (const item of items) item.firstChild.ariaPressed = item.firstChild === pressed;
    drawn.replaceChildren(tree(merge.token, done));
  }
  choose(done.at(-1), items.at(-1).firstChild);
  return element("ol", { className: "history", reversed: true }, items.toReversed());
}

function mergeView(step) {
  const done = data.merges.slice(0, step);
  const merge = done.at(-1);
  const words = merge?.words ?? data.words.map((word) => word.symbols);
  const counted = words.map((symbols, at) => element("span", { className: "word", dir }, chips(symbols, merge?.token), faint(`×${data.words[at].count}`)));
  const cut = element("div", { dir }, counted);
  if (!merge) {
    const bytes = data.words.filter((word) => word.bytes).map((word) => [token(word.text), word.bytes, chips(word.symbols)]);
    return [section("The text, before any merge", cut), bytes.length ? element("div", { className: "scroll" }, table(["Word", "UTF-8 bytes", "As stored"], bytes)) : ""];
  }
  const inventory = new Set(words.flat());
  const pairs = merge.candidates.map((pair) => [chips([pair.left, pair.right]), String(pair.count), String(+pair.score.toFixed(3))]);
  const drawn = element("ul", { className: "tree" });
  return [section("The text after this merge", cut), columns(
    section("Pairs before it", table(["Pair", "Count", "Score"], pairs, (at) => (at ? "" : "chosen")),
      element("p", {}, merge.tied > 1 ? `${merge.tied} pairs tie, and ${merge.tie_rule}.` : "There is no tie.")),
    section("History, the latest first", mergeHistory(done, inventory, drawn)),
    section("Merge tree", drawn)),
  section("Inventory", chips([...inventory], merge.token))];
}

function roundView(step) {
  // A vocabulary also keeps characters that this text lacks.
  const isInText = (piece) => piece.loss !== null || ` ${data.text}`.includes(piece.text.replaceAll("▁", " "));
  const pieces = data.rounds[Math.max(0, step - 1)].pieces.filter(isInText);
  const isGone = (piece) => step > 0 && piece.is_pruned;
  const rows = pieces.map((piece) => [token(piece.text), piece.probability.toFixed(4), piece.loss?.toFixed(3) ?? "always kept", isGone(piece) ? "pruned" : ""]);
  const title = step ? `${pieces.filter(isGone).length} of ${pieces.length} pieces are pruned` : `${pieces.length} candidates`;
  return [section(title, chips(pieces.filter(isGone).map((piece) => piece.text)),
    table(["Piece", "Probability", "Likelihood lost without it", ""], rows, (at) => (isGone(pieces[at]) ? "gone" : "")))];
}

function move(steps) {
  slider.value = +slider.value + steps;
  update();
}

function show() {
  const step = +slider.value;
  place.textContent = `Step ${step} of ${last}${step === last ? `: ${data.stop}` : ""}`;
  view.replaceChildren(...(data.rounds.length ? roundView(step) : mergeView(step)));
}

main.append(element("p", {}, `${data.algorithm} on `, element("bdi", {}, data.text)),
  controls(element("button", { onclick: () => move(-1) }, "Back"), element("button", { onclick: () => move(1) }, "Forward"), slider, place, faint("← and → also step")),
  view, section("The text under the finished tokenizer", result(data.result)),
  data.split_first ? section("The same, if words are split first", result(data.split_first)) : "",
  data.replay ? section(["Encoding ", element("bdi", {}, data.replay.word)], table(["Step", "Tokens"], data.replay.steps.map(([rule, tokens]) => [rule, chips(tokens)])), result(data.replay.result)) : "");
addEventListener("keydown", (event) => {
  const steps = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  // With Alt, the arrows are the browser's Back and Forward.
  if (steps && event.target !== slider && !event.altKey && !event.metaKey) move(steps);
});
const update = keepInAddress({ step: slider }, show);

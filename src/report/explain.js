const last = data.merges.length + data.rounds.length;
const slider = element("input", { type: "range", min: 0, max: last, value: 0, ariaLabel: "Step", oninput: () => show(0) });
const place = element("span", { role: "status" });
const view = element("div");
const chips = (texts, chosen) => texts.map((text, at) => token(text, at, text === chosen ? "chosen" : ""));
const result = (tokens) => element("div", { dir: "auto" }, tokens.map(({ id, label }, at) => [token(label, at), faint(`${id} `)]));

function tree(text, done) {
  const at = done.findIndex((merge) => merge.token === text);
  const parts = at < 0 ? [] : [done[at].left, done[at].right].map((part) => tree(part, done.slice(0, at)));
  return element("li", {}, token(text), at < 0 ? null : element("ul", { className: "tree" }, parts));
}

function mergeView(step) {
  const done = data.merges.slice(0, step);
  const merge = done.at(-1);
  const words = merge?.words ?? data.words.map((word) => word.symbols);
  const cut = words.map((symbols, at) => element("span", { className: "word", dir: "auto" }, chips(symbols, merge?.token), faint(`×${data.words[at].count}`)));
  if (!merge) {
    const bytes = data.words.filter((word) => word.bytes).map((word) => [token(word.text), word.bytes, chips(word.symbols)]);
    return [section("The text, before any merge", cut), bytes.length ? table(["Word", "UTF-8 bytes", "As stored"], bytes) : ""];
  }
  const inventory = new Set(words.flat());
  const pairs = merge.candidates.map((pair) => [chips([pair.left, pair.right]), String(pair.count), String(+pair.score.toFixed(3))]);
  const drawn = element("ul", { className: "tree" }, tree(merge.token, done));
  const history = done.map((old) => element("li", { className: inventory.has(old.token) ? "" : "gone" },
    element("button", { onclick: () => drawn.replaceChildren(tree(old.token, done)) }, element("bdi", {}, `${old.left} + ${old.right}`)),
    inventory.has(old.token) ? "" : " no longer in the text"));
  return [section("The text after this merge", cut), columns(
    section("Pairs before it", table(["Pair", "Count", "Score"], pairs, (at) => (at ? "" : "chosen")),
      element("p", {}, merge.tied > 1 ? `${merge.tied} pairs tie, and ${merge.tie_rule}.` : "There is no tie.")),
    element("div", {}, section("Merge tree", drawn), section("Inventory", chips([...inventory], merge.token))),
    section("History", element("ol", {}, history)))];
}

function roundView(step) {
  const { pieces } = data.rounds[Math.max(0, step - 1)];
  const isGone = (piece) => step > 0 && piece.is_pruned;
  const rows = pieces.map((piece) => [token(piece.text), piece.probability.toFixed(4), piece.loss?.toFixed(3) ?? "always kept", isGone(piece) ? "pruned" : ""]);
  const title = step ? `${pieces.filter(isGone).length} of ${pieces.length} pieces are pruned` : `${pieces.length} candidates`;
  return [section(title, chips(pieces.filter(isGone).map((piece) => piece.text)),
    table(["Piece", "Probability", "Likelihood lost without it", ""], rows, (at) => (isGone(pieces[at]) ? "gone" : "")))];
}

function show(move) {
  slider.value = +slider.value + move;
  const step = +slider.value;
  place.textContent = `Step ${step} of ${last}${step === last ? `: ${data.stop}` : ""}`;
  view.replaceChildren(...(data.rounds.length ? roundView(step) : mergeView(step)));
}

main.append(element("p", {}, `${data.algorithm} on `, element("bdi", {}, data.text)),
  controls(element("button", { onclick: () => show(-1) }, "Back"), element("button", { onclick: () => show(1) }, "Forward"), slider, place, faint("← and → also step")),
  view, section("The text under the finished tokenizer", result(data.result)),
  data.split_first ? section("The same, if words are split first", result(data.split_first)) : "",
  data.replay ? section(`Encoding ${data.replay.word}`, table(["Step", "Tokens"], data.replay.steps.map(([rule, tokens]) => [rule, chips(tokens)])), result(data.replay.result)) : "");
addEventListener("keydown", (event) => {
  const move = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (move && event.target !== slider) show(move);
});
show(0);

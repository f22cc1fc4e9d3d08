const names = data.tokenizers;
const files = data.samples.map((_, file) => data.rows.slice(file * names.length, (file + 1) * names.length));
const isParallel = data.is_parallel;
const named = (name) => element("span", { className: "name" }, name);
const percent = (share) => `${(100 * share).toFixed(1)}%`;

// Sets of pairs differ in size, so each is scaled by the first tokenizer's count for its first language.
const haveCosts = data.rows.every((row) => row.cost);
const size = (row, rows) => (haveCosts ? (row.tokens * rows[0].cost) / rows[0].tokens : row.tokens);
const least = (rows) => Math.min(...rows.map((row) => size(row, rows)));
const isRepeated = (rows, at) => haveCosts && rows[0].cost === 1 && files.slice(0, at).some(([row]) => row.language === rows[0].language);
const charted = files.filter((rows, at) => !isRepeated(rows, at));
// Texts that are not parallel are each drawn on their own scale.
const largest = (chart) => Math.max(1, ...(haveCosts ? charted : [chart]).flatMap((rows) => rows.map((row) => size(row, rows))));
const costliest = haveCosts && charted.length > 1 && charted.reduce((a, b) => (least(b) > least(a) ? b : a));

function chart(rows) {
  const label = (row) => (haveCosts && !isParallel ? `× ${size(row, rows).toFixed(2)}` : number(row.tokens));
  const cells = (row, index) => [
    [named(row.tokenizer), rows.length > 1 && size(row, rows) === least(rows) ? faint(" best") : ""],
    element("span", { className: "figure" }, bar(size(row, rows) / largest(rows), label(row), index)),
  ];
  return table([`${rows[0].language}${rows === costliest ? " (the costliest, by its best tokenizer)" : ""}`, "Tokens"], rows.map(cells));
}

const figures = data.rows.map((row) => [
  row.language, row.tokenizer, number(row.tokens), row.bytes_per_token.toFixed(2),
  row.has_spaces ? row.tokens_per_word.toFixed(2) : "no spaces", row.cost?.toFixed(2) ?? "",
  percent(row.unknown_rate), percent(row.fragment_rate), percent(row.vocabulary_used),
]);

const lines = Math.max(0, ...data.samples.map((file) => file.length));
const line = element("select", {}, options(Array.from({ length: lines }, (_, at) => String(at + 1))));
const sentences = element("div", { className: "scroll" });

function showSentences() {
  const run = ([text, label], at) => coloured(element("span", { className: "run", title: label }, text), at);
  const cell = ({ count, runs, is_cut }) => [
    element("div", { className: "sample", dir: direction(runs.map(([text]) => text).join("")) }, runs.map(run), is_cut ? "…" : null),
    faint(`${count} tokens${is_cut ? " in this part; the rest is cut" : ""}`),
  ];
  const rows = data.samples.map((file, at) => [files[at][0].language, ...(file[line.value] ?? []).map(cell)]);
  sentences.replaceChildren(table(["Language", ...names.map(named)], rows));
}

main.append(section(`Tokens for ${haveCosts ? "the same meaning" : "each file"}: fewer is better`, columns(charted.map(chart))),
  section("Sentences, coloured by token", controls(labelled("Line", line)), sentences),
  section("Figures", element("div", { className: "scroll" },
    table(["Language", "Tokenizer", "Tokens", "Bytes a token", "Tokens a word", isParallel ? `Against ${data.rows[0].language}` : "Against its translation", "Unknown", "Byte fragments", "Vocabulary used"], figures))));
keepInAddress({ line }, showSentences);

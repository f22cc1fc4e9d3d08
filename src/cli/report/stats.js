const names = data.tokenizers;
const files = data.samples.map((_, file) => data.rows.slice(file * names.length, (file + 1) * names.length));
const isParallel = data.is_parallel;
const named = (name) => element("span", { className: "name" }, name);
const percent = (share) => `${(100 * share).toFixed(1)}%`;

/** Parallel files say the same, so all bars share one scale. Otherwise only those of one file do. */
function chart(rows) {
  const largest = Math.max(1, ...(isParallel ? data.rows : rows).map((row) => row.tokens));
  return table([rows[0].language, "Tokens"], rows.map((row, index) => [named(row.tokenizer), element("span", { className: "figure" }, bar(row.tokens / largest, number(row.tokens), index))]));
}

const figures = data.rows.map((row) => [
  row.language, row.tokenizer, number(row.tokens), row.bytes_per_token.toFixed(2),
  row.has_spaces ? row.tokens_per_word.toFixed(2) : "no spaces", row.cost?.toFixed(2) ?? "",
  percent(row.unknown_rate), percent(row.fragment_rate), percent(row.vocabulary_used),
]);

const lines = Math.max(0, ...data.samples.map((file) => file.length));
const line = element("select", { onchange: showSentences }, options(Array.from({ length: lines }, (_, at) => String(at + 1))));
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

main.append(section(`Tokens for ${isParallel ? "the same meaning" : "each file"}: fewer is better`, columns(files.map(chart))),
  section("Sentences, coloured by token", controls(labelled("Line", line)), sentences),
  section("Figures", element("div", { className: "scroll" },
    table(["Language", "Tokenizer", "Tokens", "Bytes a token", "Tokens a word", isParallel ? `Against ${data.rows[0].language}` : "Against its translation", "Unknown", "Byte fragments", "Vocabulary used"], figures))));
showSentences();

const names = data.tokenizers;
const isParallel = data.rows.every((row) => row.cost !== null);
const measure = (row) => (isParallel ? row.cost : (100 * row.tokens) / Math.max(1, row.bytes));
const largest = Math.max(...data.rows.map(measure));
const rowsOf = (index) => data.rows.filter((_, at) => at % names.length === index);
const percent = (share) => `${(100 * share).toFixed(1)}%`;

const chart = (name, index) => table([name, ""], rowsOf(index).map((row) => [row.language, bar(measure(row) / largest, measure(row).toFixed(2), index)]));
const figures = data.rows.map((row) => [row.language, row.tokenizer, String(row.tokens), row.bytes_per_token.toFixed(2),
  row.tokens_per_word.toFixed(2), percent(row.unknown_rate), percent(row.fragment_rate), percent(row.vocabulary_used)]);

const lines = Math.max(0, ...data.samples.map((file) => file.length));
const line = element("select", { onchange: showSentences }, options(Array.from({ length: lines }, (_, at) => String(at + 1))));
const sentences = element("div", { className: "scroll" });

function showSentences() {
  const run = ([text, label], at) => coloured(element("span", { className: "run", title: label }, text), at);
  const cell = ({ count, runs }) => [element("div", { dir: "auto" }, runs.map(run)), faint(`${count} tokens`)];
  const rows = data.samples.map((file, at) => [rowsOf(0)[at].language, ...(file[line.value] ?? []).map(cell)]);
  sentences.replaceChildren(table(["Language", ...names], rows));
}

main.append(section(isParallel ? `Tokens for the same meaning, against ${data.rows[0].language}` : "Tokens for 100 bytes", columns(names.map(chart))),
  section("Sentences, coloured by token", controls(labelled("Line", line)), sentences),
  section("Figures", element("div", { className: "scroll" },
    table(["Language", "Tokenizer", "Tokens", "Bytes a token", "Tokens a word", "Unknown", "Byte fragments", "Vocabulary used"], figures))));
showSentences();

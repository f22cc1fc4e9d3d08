const PAGE = 50;
const words = data.words.map(([text, count, confidence, meanings]) => ({
  text, count, confidence, meanings, key: searchable(text), meaningKeys: meanings.map(([meaning]) => searchable(meaning)),
}));
const search = element("input", { type: "search", dir: "auto" });
const found = element("div");

function wordTable(title, list, most = PAGE) {
  const meanings = (word) => word.meanings.slice(0, 3).map(([text, weight]) => element("span", { className: "figure" }, token(text, 1), faint(`${Math.round(100 * weight)}% `)));
  const row = (word) => [token(word.text), word.meanings.length ? meanings(word) : faint("nothing was learned"), word.confidence?.toFixed(2) ?? "", word.count ? number(word.count) : ""];
  const more = button("Show more", () => node.replaceWith(wordTable(title, list, most + PAGE)));
  const node = section(`${title}: ${number(list.length)}`,
    list.length ? element("div", { className: "scroll" }, table(["Word", "Meaning", "Confidence", "Count"], list.slice(0, most).map(row))) : null,
    list.length > most ? more : null);
  return node;
}

function show() {
  const typed = search.value.trim();
  const key = searchable(typed);
  if (!key) return found.replaceChildren(wordTable("Words, with the doubtful common ones first", words));
  const weight = (word) => word.meanings.reduce((sum, [, share], at) => sum + (word.meaningKeys[at] === key ? share : 0), 0);
  const meaning = words.filter((word) => weight(word) >= 0.1).sort((a, b) => weight(b) * Math.sqrt(1 + b.count) - weight(a) * Math.sqrt(1 + a.count));
  const spelled = words.filter((word) => word.key.includes(key)).sort((a, b) => (b.key === key) - (a.key === key) || b.count - a.count);
  const tables = [wordTable(`Words that mean “${typed}”`, meaning), wordTable(`Words that contain “${typed}”`, spelled)];
  found.replaceChildren(...(meaning.length ? tables : tables.reverse()));
}

main.append(
  section(data.base ? `Adapted from ${data.base}` : "Report", data.report.map((line) => paragraph(line))),
  paragraph("A word's embedding is a weighted mean of source tokens. Its confidence, from 0 to 1, is high if it has many alignment links and they agree. ",
    "Function words are often doubtful, which does little harm. Correct a content word with adapt --glossary."),
  controls(labelled("A word in either language", search)),
  found);
keepInAddress({ search }, show);

const PAGE = 100;
const everything = [...data.groups, ...data.alone];
const languages = [...new Set(everything.flatMap((group) => group.members.map((member) => member.language)))].filter(Boolean);
const search = element("input", { type: "search", dir: "auto", oninput: () => show(PAGE) });
const language = element("select", { onchange: () => show(PAGE) }, options(["all", ...languages]));
const count = element("span", { className: "faint", role: "status" });
const list = element("div");

const chip = (member) => token(member.text, Math.max(0, languages.indexOf(member.language)));
const figures = (member) => [chip(member), member.language ?? "", String(member.links ?? ""), member.score?.toFixed(2) ?? ""];

const WAYS = { linked: "is linked to ", form: "is another case of ", own_links: "by its own links to ", host: "was joined by " };
const joined = (member) => (member.joined ? [WAYS[member.joined[0]], token(member.joined[1])] : "");

/** The reason, with the threshold that it speaks of, or with each side's better match. */
function why(other, word) {
  const threshold = { "--min-link-count": data.settings.min_link_count, "--min-dice": data.settings.min_dice }[other.reason.split(" ").at(-1)];
  if (threshold !== undefined) return `${other.reason} (${threshold})`;
  const notes = [other.reason];
  for (const side of [word, other]) {
    const [match, score] = data.best[side.id] ?? [];
    if (score > other.score + 1e-6) notes.push(element("div", {}, chip(side), " prefers ", token(match), ` (${score.toFixed(2)})`));
  }
  return notes;
}

function entry(group, open) {
  const isAlone = group.members.length === 1;
  const members = group.members.map((member) => [chip(member), faint(`${member.language ?? ""} `)]);
  const leftOut = group.left_out.map((other) => [...figures(other), why(other, group.members[0])]);
  const isOwn = data.own_translations.includes(group.members[0].id);
  const unlinked = data.settings ? "It was hardly ever linked to another token." : "The link counts were not kept.";
  return element("details", { open },
    element("summary", {}, faint(`${group.group} `), members, isAlone ? faint("shares no group") : null),
    element("div", { className: "scroll" },
      isAlone ? null : table(["Member", "Language", "Links", "Score", "How it joined"], group.members.map((member) => [...figures(member), joined(member)])),
      leftOut.length ? table(["Left out", "Language", "Links", "Score", "Why"], leftOut) : null,
      isOwn ? paragraph(chip(group.members[0]), " is its own translation.") : null,
      isAlone && !isOwn && !leftOut.length ? paragraph(unlinked) : null));
}

/** 0 for the word inside a sentence, 1 for the very token, 2 for another form of it, 3 for a token that holds it. */
function rank(group, typed) {
  const word = typed.trim().toLowerCase();
  return Math.min(...group.members.map(({ text }) => {
    if (text === ` ${typed}`) return 0;
    if (text === typed) return 1;
    if (text.trim().toLowerCase() === word) return 2;
    return text.toLowerCase().includes(word) ? 3 : Infinity;
  }));
}

function show(most) {
  const typed = search.value;
  const wanted = languages[language.value - 1];
  const matches = (typed ? everything : data.groups)
    .map((group) => ({ group, rank: typed ? rank(group, typed) : 3 }))
    .filter(({ rank }) => rank < Infinity)
    .sort((first, second) => first.rank - second.rank);
  const found = matches.filter(({ group }) => !wanted || group.members.some((member) => member.language === wanted));
  const isOneToken = found[0]?.rank < 2;
  const absence = matches[0]?.rank < 2 ? `“${typed}” is filtered out: its group has no ${wanted}. ` : `“${typed}” is not one token. `;
  count.textContent = typed ? `${isOneToken ? "" : absence}${number(found.length)} found` : `${number(found.length)} groups`;
  const more = button("Show more", () => {
    show(most + PAGE);
    list.children[most].firstChild.focus();
  });
  const entries = found.slice(0, most).map(({ group }, place) => entry(group, isOneToken && place === 0));
  list.replaceChildren(...entries, found.length > most ? more : "");
}

const sizes = Object.entries(data.group_sizes).filter(([size]) => size > 1);
const commonest = Math.max(...sizes.map(([, groups]) => groups));
const rules = data.settings && `A pair needs ${data.settings.min_link_count} links and a score of ${data.settings.min_dice}, with the cases of each word pooled. A form or a piece that joins by its own links needs less.`;
main.append(
  paragraph(`${number(data.vocab_size)} tokens, of which ${number(data.grouped_tokens)} share a group with another.`),
  table(["Members", "Groups"], sizes.map(([size, groups]) => [size, bar(groups / commonest, String(groups))])),
  paragraph("The score of two tokens is twice their links over the sum of their occurrences: 1 if each is always linked to the other. ",
    rules ?? "", " In ", token(" word"), " the mark is the space before a word."),
  controls(labelled("Word", search), labelled("Language", language), count),
  list);
show(PAGE);

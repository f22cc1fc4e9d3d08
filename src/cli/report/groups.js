const PAGE = 100;
const everything = [...data.groups, ...data.alone];
const languages = [...new Set(everything.flatMap((group) => group.members.map((member) => member.language)))].filter(Boolean);
const search = element("input", { type: "search", dir: "auto" });
const language = element("select", {}, options(["all", ...languages]));
const count = element("span", { className: "faint", role: "status" });
const list = element("div");

const chip = (member) => token(member.text, Math.max(0, languages.indexOf(member.language)));
/** A score is rounded down, so that one just below a threshold never looks equal to it. */
const shown = (score) => (Math.floor(score * 1000 + 1e-4) / 1000).toFixed(3);
const figures = (member) => [chip(member), member.language ?? "", String(member.links ?? ""), member.score === null ? "" : shown(member.score)];

const WAYS = { linked: "is linked to ", form: "is another case of ", own_links: "by its own links to ", host: "was joined by " };
const joined = (member) => (member.joined ? [WAYS[member.joined[0]], token(member.joined[1])] : "");

/** The reason, with the threshold that it speaks of, or with each side's better match. */
function why(other, word) {
  const threshold = { "--min-link-count": data.settings.min_link_count, "--min-dice": data.settings.min_dice }[other.reason.split(" ").at(-1)];
  if (threshold !== undefined) return `${other.reason} (${threshold})`;
  const notes = [other.reason];
  for (const side of [word, other]) {
    const [match, score] = data.best[side.id] ?? [];
    if (score > other.score + 1e-6) notes.push(element("div", {}, chip(side), " prefers ", token(match), ` (${shown(score)})`));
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

/** 0 for the word inside a sentence, 1 for the very token, 2 for it in another case or with other accents, 3 for a token that holds it. */
function rank(group, typed, word) {
  return Math.min(...group.members.map((member) => {
    member.key ??= searchable(member.text);
    if (!member.key.includes(word)) return Infinity;
    const text = member.text.normalize().replaceAll("’", "'");
    if (text === ` ${typed}`) return 0;
    if (text === typed) return 1;
    return member.key === word ? 2 : 3;
  }));
}

function show(most) {
  // A leading space is part of a token, while a trailing one is a slip.
  const typed = search.value.normalize().replaceAll("’", "'").trimEnd();
  const word = searchable(typed);
  const wanted = languages[language.value - 1];
  // A word such as "don't" is several tokens under most pre-tokenizers, so its parts are looked up too.
  const parts = typed.split(/(?=')|(?<=')|\s+/).filter(Boolean);
  const partRank = (group) => (parts.length > 1 && [...parts, typed.match(/'.+/)?.[0]].some((part) => part && rank(group, part, searchable(part)) < 3) ? 4 : Infinity);
  const matches = (typed ? everything : data.groups)
    .map((group) => ({ group, rank: typed ? Math.min(rank(group, typed, word), partRank(group)) : 3 }))
    .filter(({ rank }) => rank < Infinity)
    .sort((first, second) => first.rank - second.rank);
  const found = matches.filter(({ group }) => !wanted || group.members.some((member) => member.language === wanted));
  const isOneToken = found[0]?.rank < 3;
  const absence = matches[0]?.rank < 3 ? `“${typed}” is filtered out: its group has no ${wanted}. ` : `“${typed}” is not one token. `;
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
    rules ?? "", " In ", token(" word"), " the mark is the space before a word. ",
    token("<0xD7>"), " is one byte of a character that the next token completes."),
  controls(labelled("Word", search), labelled("Language", language), count),
  list);
keepInAddress({ word: search, language }, () => show(PAGE));

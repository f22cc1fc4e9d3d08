const PAGE = 100;
const languages = [...new Set(data.groups.flatMap((group) => group.members.map((member) => member.language)))].filter(Boolean);
const search = element("input", { type: "search", dir: "auto", oninput: () => show(PAGE) });
const language = element("select", { onchange: () => show(PAGE) }, options(["all", ...languages]));
const count = element("span", { className: "faint", role: "status" });
const list = element("div");

const chip = (member) => token(member.text, Math.max(0, languages.indexOf(member.language)));
const figures = (member) => [chip(member), member.language ?? "", String(member.links ?? ""), member.score?.toFixed(2) ?? ""];

function entry(group) {
  const members = group.members.map((member) => [chip(member), faint(`${member.language ?? ""} `)]);
  const leftOut = group.left_out.map((other) => [...figures(other), other.reason]);
  return element("details", {}, element("summary", {}, faint(`${group.group} `), members),
    columns(table(["Member", "Language", "Links", "Score"], group.members.map(figures)),
      leftOut.length ? table(["Left out", "Language", "Links", "Score", "Why"], leftOut) : null));
}

function show(most) {
  const word = search.value.trim().toLowerCase();
  const wanted = languages[language.value - 1];
  const found = data.groups.filter(({ members }) => members.some((member) => member.text.toLowerCase().includes(word))
    && (!wanted || members.some((member) => member.language === wanted)));
  count.textContent = `${found.length} of ${data.groups.length} groups`;
  const more = element("button", { onclick: () => { show(most + PAGE); list.children[most].firstChild.focus(); } }, "Show more");
  list.replaceChildren(...found.slice(0, most).map(entry), found.length > most ? more : "");
}

const sizes = Object.entries(data.group_sizes).filter(([size]) => size > 1);
const commonest = Math.max(...sizes.map(([, groups]) => groups));
main.append(element("p", {}, `${data.vocab_size} tokens, of which ${data.grouped_tokens} share a group with another.`),
  table(["Members", "Groups"], sizes.map(([size, groups]) => [size, bar(groups / commonest, String(groups))])),
  controls(labelled("Word", search), labelled("Language", language), count), list);
show(PAGE);

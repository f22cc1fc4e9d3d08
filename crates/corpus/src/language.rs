//! Recognises language names and codes in column names, file suffixes and tags.

use std::sync::LazyLock;

use isolang::Language;
use rustc_hash::FxHashMap;

/// Other names that headers use for a language, besides its ISO 639 codes and names.
const ALIASES: &str = "ar arb,bh,de ger allemand alemán,el greek,en anglais englisch inglés inglese,es espagnol spanisch,\
    fa pes farsi,fr fre francais französisch francés,it italien,iw,ms malay,ne nepali,no norsk,pa punjabi,sw swh swahili,zh cmn 中文";

/// The two-letter code of each language that has one, by any of its codes and names in lower case.
static CODES: LazyLock<FxHashMap<String, &str>> = LazyLock::new(|| {
    let mut codes = FxHashMap::default();
    for language in isolang::languages() {
        let Some(code) = language.to_639_1() else { continue };
        let names = [code, language.to_639_3(), language.to_name()].into_iter().chain(language.to_autonym());
        codes.extend(names.map(|name| (name.to_lowercase(), code)));
    }
    for names in ALIASES.split(',') {
        codes.extend(names.split(' ').map(|name| (name.to_owned(), &names[..2])));
    }
    codes
});

/// Column names that mark the first side of a pair, and those that mark the second.
pub(super) const SIDE_NAMES: [&[&str]; 2] = [
    &["src", "source", "original", "input", "msgid"],
    &["tgt", "trg", "target", "translation", "translated", "output", "ref", "reference", "msgstr"],
];
/// Column names of labelled texts: those of the text, of its label and of its language, each with the best first.
pub(super) const LABELLED_NAMES: [&[&str]; 3] = [
    &["query", "question", "text", "sentence", "utterance"],
    &["label", "intent", "answer", "category", "topic"],
    &["language", "lang"],
];
pub(super) const TEXT_NAMES: [&str; 5] = ["text", "sentence", "sent", "segment", "txt"];

/// The lower-case words of a column's own name: `translation.EN-us` gives `en` and `us`.
pub(super) fn words(name: &str) -> Vec<String> {
    let last_part = name.rsplit('.').next().unwrap_or(name).to_lowercase();
    let is_separator = |c: char| c.is_ascii() && !c.is_ascii_alphabetic();
    last_part.split(is_separator).filter(|word| !word.is_empty()).map(str::to_owned).collect()
}

fn is_role(word: &str) -> bool {
    TEXT_NAMES.contains(&word) || SIDE_NAMES.iter().any(|names| names.contains(&word))
}

/// The word of `name` that would be its language, if the rest can be a script, a region or a role.
fn language_word(name: &str) -> Option<String> {
    let words: Vec<String> = words(name).into_iter().filter(|word| !is_role(word)).collect();
    let are_subtags = words
        .iter()
        .skip(1)
        .all(|word| matches!(word.len(), 2 | 4) && !["id", "lang", "name", "code"].contains(&word.as_str()));
    let is_tag = words.len() == 1 || (!name.trim().contains(' ') || name.contains('(')) && are_subtags;
    if is_tag { words.into_iter().next() } else { None }
}

/// The language code, if `name` unambiguously names a language: `en-US`, `English`, `text_en`, `eng_Latn`.
pub(super) fn known(name: &str) -> Option<&'static str> {
    CODES.get(&language_word(name)?).copied()
}

/// The language code, if `name` could be one. This is weak evidence, since thousands of short words are ISO 639-3
/// codes.
pub(super) fn possible(name: &str) -> Option<&'static str> {
    known(name).or_else(|| Language::from_639_3(&language_word(name)?).map(|language| language.to_639_3()))
}

/// The script that a tag names, or that its region implies for Chinese.
pub(super) fn script(tag: &str) -> Option<String> {
    let mut subtags = words(tag).into_iter().filter(|word| !is_role(word)).skip(1);
    subtags.find_map(|subtag| match (known(tag), subtag.as_str()) {
        (Some("zh"), "cn" | "sg") => Some("hans".into()),
        (Some("zh"), "tw" | "hk" | "mo") => Some("hant".into()),
        _ => (subtag.len() == 4).then_some(subtag),
    })
}

/// The language that a chosen column's name gives, with any three-letter code taken on trust.
pub(super) fn of_column(name: &str) -> Option<String> {
    let words = words(name);
    let is_code = words.len() <= 2 && !name.contains(|c: char| c.is_ascii_digit() || c == ' ');
    let as_written =
        words.first().filter(|word| is_code && word.len() == 3 && !is_role(word) && *word != "col");
    known(name).map(String::from).or(as_written.cloned())
}

/// The canonical code of a language that the user named.
pub fn normalized(name: &str) -> String {
    of_column(name).unwrap_or_else(|| name.to_owned())
}

/// The languages of a source's columns. Two varieties of one language keep their full tags.
pub(super) fn of_columns(names: &[String]) -> Vec<Option<String>> {
    let codes: Vec<Option<String>> = names.iter().map(|name| of_column(name)).collect();
    let distinct = |(name, code): (&String, &Option<String>)| match code {
        Some(_) if codes.iter().filter(|other| *other == code).count() > 1 => Some(words(name).join("-")),
        _ => code.clone(),
    };
    names.iter().zip(&codes).map(distinct).collect()
}

/// The language among the dotted parts of a file's name: `news.fr.txt`.
pub(super) fn of_file(path: &str) -> Option<String> {
    path.rsplit(['/', '\\']).next()?.rsplit('.').find(|part| known(part).is_some()).and_then(of_column)
}

/// The language that a file's name gives, as in `test_zu.tsv`, or else the name of its folder.
pub fn of_path(path: &str) -> Option<String> {
    let mut parts = path.rsplit(['/', '\\']);
    let mut words = parts.next()?.rsplit(['.', '_', '-', ' ']).chain(parts.next());
    words.find_map(known).map(String::from)
}

/// Whether `word` is a name or a code of the language `code`.
pub fn is_name_of(word: &str, code: &str) -> bool {
    word.eq_ignore_ascii_case(code) || known(word) == Some(code)
}

/// Updates the language codes of a saved file to the two-letter codes that the readers use. A three-letter code
/// stays if the file also has its two-letter form.
pub fn respell_saved(names: &mut [String]) {
    for index in 0..names.len() {
        if let Some(code) = known(&names[index])
            .filter(|code| names[index].len() == 3 && names.iter().all(|name| name != code))
        {
            names[index] = code.to_owned();
        }
    }
}

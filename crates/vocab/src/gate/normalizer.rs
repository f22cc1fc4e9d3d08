//! Compiles a [`Gate`] into normalizers and decoders that the `tokenizers` library runs.
//!
//! A `Replace` normalizer can only put a fixed string in place of each match, so the work is done in passes. The
//! first put a flag before each word, the next find the target sentences, and the last turn flags into markers.
//! Three features of the library's regex engine, Oniguruma, make that possible:
//!
//! - A lookahead matches no text, so its replacement is an insertion.
//! - `\K` drops what was matched so far, so it acts as a lookbehind of any length.
//! - `\G` matches where the previous match ended, so a pass can continue along a word or a sentence.
//!
//! The result is `Sequence[gate, the tokenizer's own normalizer, final passes]`.

use std::collections::BTreeSet;

use kintok_base::text::{is_accent, is_unspaced};
use rustc_hash::FxHashMap;
use serde_json::{Value, json};
use unicode_normalization_alignments::UnicodeNormalization;

use super::trie::{any_letter, any_word};
use super::{Gate, TSHEG, WORD_END, WORD_START, WordClass, is_joiner, is_optional_mark};
use crate::file::{File, replace};

// The markers are lower-case letters that no orthography uses. Being letters, they survive every usual normalizer,
// and no pre-tokenizer splits at them.
/// Follows each letter of a marked word but the last.
const INNER: char = 'ʭ';
/// Follows the last letter.
const LAST: char = 'ʬ';
/// Replaces the tsheg, at which a pre-tokenizer would split.
const SYLLABLE_END: char = 'ʫ';
/// Replaces a source word that is too long for WordPiece. No vocabulary has it, so it becomes `[UNK]`.
const TOO_LONG: char = 'ʩ';

// The flags are Unicode noncharacters, which are reserved for a program's internal use. The gate removes them again.
const SHARED: char = '\u{FDD0}';
const UNLISTED: char = '\u{FDD1}';
const HINT: char = '\u{FDD2}';
const TELLTALE: char = '\u{FDD3}';
const CERTAIN: char = '\u{FDD4}';
/// Stands between a name and its prefix.
const PREFIX: char = '\u{FDD5}';
/// Stands at the start of a target sentence.
const SENTENCE: char = '\u{FDD6}';
/// Stands at the start of the text, since an insertion at offset 0 would corrupt the library's alignments.
const START: char = '\u{FDD7}';
const WORD_FLAGS: &str = "\u{FDD0}-\u{FDD4}";

const SENTENCE_ENDS: &str = r".!?\n";
/// Continues from the previous match of the same pass.
const ONWARD: &str = r"\G(?!\A)";
/// The Latin letters. A word with one that the target lacks must be seen whole, as a source word.
const LATIN: &str = "A-Za-zÀ-ÖØ-öø-ʨḀ-ỿ\u{300}-\u{36F}";
/// WordPiece's limit on the characters of a word, markers included, if a word may be a whole clause.
const LONGEST_CLAUSE: u64 = 400;
/// A tagger's tokenizer has one pass for each letter. Of a larger alphabet, only the ASCII letters get one.
const MOST_SUBSTITUTES: usize = 200;

/// These replace BERT's and ALBERT's accent stripping. They do the same, except to the marks of a marked word.
const STRIP_AS_BERT: &str = r"\p{Mn}(?![ʭʬ])";
const STRIP_AS_ALBERT: &str = r"\p{M}(?![ʭʬ])";

fn put(pattern: &str, flag: char) -> Value {
    replace(pattern, &flag.to_string())
}

fn substitute(from: &str, to: &str) -> Value {
    json!({"type": "Replace", "pattern": {"String": from}, "content": to})
}

fn sequence(normalizers: Vec<Value>) -> Value {
    json!({"type": "Sequence", "normalizers": normalizers})
}

fn flattened(normalizer: &Value) -> Vec<Value> {
    match normalizer["normalizers"].as_array() {
        Some(steps) => steps.iter().flat_map(flattened).collect(),
        None if normalizer.is_null() => Vec::new(),
        None => vec![normalizer.clone()],
    }
}

fn is_stripping_bert(step: &Value) -> bool {
    step["type"] == "BertNormalizer" && step["strip_accents"].as_bool().unwrap_or(step["lowercase"] == true)
}

/// Whether the tokenizer's own normalizer removes combining marks.
pub fn strips_accents(normalizer: &Value) -> bool {
    flattened(&without_gate(normalizer))
        .iter()
        .any(|step| is_stripping_bert(step) || step["type"] == "StripAccents")
}

fn has_gate(normalizer: &Value) -> bool {
    let passes = normalizer["normalizers"][0]["normalizers"].as_array();
    passes.is_some_and(|passes| passes.iter().any(|pass| pass["content"] == SENTENCE.to_string()))
}

/// The normalizer that a gate was added to.
pub fn without_gate(normalizer: &Value) -> Value {
    if !has_gate(normalizer) {
        return normalizer.clone();
    }
    let mut steps: Vec<Value> = Vec::new();
    for step in flattened(&normalizer["normalizers"][1]) {
        match (step["pattern"]["Regex"].as_str(), steps.last_mut()) {
            (Some(STRIP_AS_BERT), Some(bert)) => bert["strip_accents"] = true.into(),
            (Some(STRIP_AS_ALBERT), _) => steps.push(json!({"type": "StripAccents"})),
            _ => steps.push(step),
        }
    }
    if steps.len() > 1 { sequence(steps) } else { steps.pop().unwrap_or_default() }
}

/// The steps of `normalizer`, changed so that a marked word keeps its combining marks.
fn keeping_marks(normalizer: &Value) -> Vec<Value> {
    let mut steps = Vec::new();
    for mut step in flattened(normalizer) {
        if is_stripping_bert(&step) {
            step["strip_accents"] = false.into();
            steps.extend([step, replace(STRIP_AS_BERT, "")]);
        } else if step["type"] == "StripAccents" {
            steps.push(replace(STRIP_AS_ALBERT, ""));
        } else {
            steps.push(step);
        }
    }
    steps
}

/// Marked text with each tsheg replaced, as the gate's last passes do it.
pub fn with_syllable_ends(marked: &str) -> String {
    marked.replace(TSHEG, SYLLABLE_END.encode_utf8(&mut [0; 4]))
}

/// Writes the passes of one gate.
struct Compiler<'a> {
    gate: &'a Gate,
    /// The inside of the character class of a word's letters.
    letters: String,
    /// Matches at the start of a word that has no flag yet.
    start: String,
    /// Matches at the end of a word.
    end: String,
}

impl<'a> Compiler<'a> {
    fn new(gate: &'a Gate) -> Self {
        let is_latin = gate.alphabet.iter().any(char::is_ascii);
        let latin = if is_latin { LATIN } else { "" };
        let letters = format!("{latin}\u{200C}\u{200D}{}", any_letter(gate.alphabet.iter().copied()));
        let start = format!("(?<![{letters}{WORD_FLAGS}])(?=[{letters}])");
        Self { gate, start, end: format!("(?![{letters}])"), letters }
    }

    /// Matches a whole word of the list, in any case.
    fn one_of<'w>(&self, words: impl IntoIterator<Item = &'w String>) -> String {
        format!("(?i:{}){}", any_word(words.into_iter().map(String::as_str)), self.end)
    }

    fn listed(&self, class: WordClass) -> String {
        self.one_of(self.gate.words.iter().filter(|(_, listed)| **listed == class).map(|(word, _)| word))
    }

    /// From the start of a word, matches if the word has one of the `ngrams`.
    fn has_ngram(&self, ngrams: &rustc_hash::FxHashSet<String>) -> String {
        let [inner, first, last, whole] =
            [(false, false), (true, false), (false, true), (true, true)].map(|bounds| {
                let alike = ngrams
                    .iter()
                    .filter(|ngram| (ngram.starts_with(WORD_START), ngram.ends_with(WORD_END)) == bounds);
                format!("(?i:{})", any_word(alike.map(|ngram| ngram.trim_matches([WORD_START, WORD_END]))))
            });
        let Self { letters, end, .. } = self;
        format!("{first}|{whole}{end}|[{letters}]*?(?:{inner}|{last}{end})")
    }

    /// Removes the separators of each phrase, one in each match.
    fn join_phrases(&self) -> Option<Value> {
        let mut joins = [Vec::new(), Vec::new()];
        for phrase in &self.gate.phrases {
            let parts =
                Vec::from_iter(phrase.iter().map(|part| any_word([part.as_str()]).replace(' ', "[ ]")));
            for at in (1..parts.len()).step_by(2) {
                let (word, separator, rest) = (&parts[at - 1], &parts[at], parts[at + 1..].concat());
                joins[usize::from(at > 1)].push(format!(r"{word}\K{separator}(?={rest}{})", self.end));
            }
        }
        let [first, later] =
            joins.map(|joins| if joins.is_empty() { "(?!)".into() } else { joins.join("|") });
        let pattern = format!("{ONWARD}(?i:{later})|{}(?i:{first})", self.start);
        (!self.gate.phrases.is_empty()).then(|| replace(&pattern, ""))
    }

    fn flag_prefixes(&self) -> Option<Value> {
        let prefixes = any_word(self.gate.name_prefixes.iter().map(String::as_str));
        let others = any_word(self.gate.not_prefixed.iter().map(String::as_str));
        // After a capital, as in `UDavid`, the name must go on in lower case. Otherwise `USA` would match.
        let prefix = format!(r"{prefixes}-?(?=\p{{Lu}})|(?i:{prefixes})-?(?=\p{{Lu}}\p{{Ll}})");
        let pattern = format!(r"{}(?!{others})(?:{prefix})\K", self.start);
        (!self.gate.name_prefixes.is_empty()).then(|| put(&pattern, PREFIX))
    }

    /// Puts a flag before each word but the source words.
    fn flag_words(&self) -> Vec<Value> {
        let Self { gate, letters, start, .. } = self;
        let classes = [
            (WordClass::Shared, SHARED),
            (WordClass::Hint, HINT),
            (WordClass::Telltale, TELLTALE),
            (WordClass::Certain, CERTAIN),
        ];
        let mut passes = Vec::from_iter(
            classes.map(|(class, flag)| put(&format!("{start}(?={})", self.listed(class)), flag)),
        );

        let inside_sentence = format!("(?:(?<=[{letters},] )|(?<=[\\-{PREFIX}]))");
        let name =
            if gate.capitals_are_names { format!(r"{inside_sentence}\p{{Lu}}") } else { "(?!)".into() };
        let known = format!("[{}\u{200C}\u{200D}]++{}", any_letter(gate.alphabet.iter().copied()), self.end);
        let (source_ngram, source_word) =
            (self.has_ngram(&gate.source_ngrams), self.listed(WordClass::Source));
        passes
            .push(put(&format!("{start}(?!{name})(?={known})(?!{source_ngram})(?!{source_word})"), UNLISTED));

        // A capitalised word may be a name in a source sentence, so its spelling proves nothing.
        let lower_case = format!(r"{UNLISTED}(?!\p{{Lu}})");
        if !gate.target_letters.is_empty() {
            let target_letters = any_letter(gate.target_letters.iter().copied());
            passes.push(put(&format!("{lower_case}(?=[{letters}]*?[{target_letters}])"), CERTAIN));
        }
        passes.push(put(&format!("{lower_case}(?={})", self.has_ngram(&gate.telltale_ngrams)), TELLTALE));
        let may_be_name = if gate.is_for_tagger {
            format!(r"{HINT}(?=\p{{Lu}})|{inside_sentence}{TELLTALE}(?=\p{{Lu}})|{TELLTALE}(?=\p{{Lu}}{{2}})")
        } else {
            format!(r"{inside_sentence}[{HINT}{TELLTALE}](?=\p{{Lu}})|[{HINT}{TELLTALE}](?=\p{{Lu}}{{2}})")
        };
        passes.push(put(&may_be_name, SHARED));
        passes
    }

    /// Finds the target sentences, and gives all their flagged words the flag [`CERTAIN`].
    fn flag_sentences(&self) -> Vec<Value> {
        let letters = &self.letters;
        let any = format!("[^{SENTENCE_ENDS}]*?");
        let (telltale, evidence) = (format!("[{TELLTALE}{CERTAIN}]"), format!("[{HINT}{TELLTALE}{CERTAIN}]"));
        let two_words =
            format!(r"(?<=[{START}{SENTENCE_ENDS}])(?={any}{telltale})(?={any}{evidence}{any}{evidence})");
        // A retrieval model's prompt, such as `query: `, is no evidence of the language.
        let only_flagged = format!(r"(?:[{WORD_FLAGS}][{letters}]++|[\s\d,\-'’])++[\s{SENTENCE_ENDS}]*+\z");
        let no_source_word =
            format!(r"\A{START}(?:[{WORD_FLAGS}]?[a-z_]++: )?+\K(?={any}{telltale})(?={only_flagged})");
        let prefixed_name = format!(r"|\A{START}\K(?=[{WORD_FLAGS}]?[{letters}]++-?{PREFIX}\S*+\z)");
        let prefixed_name = if self.gate.is_for_tagger { prefixed_name.as_str() } else { "" };
        let mut passes = vec![put(&format!("{two_words}|{no_source_word}{prefixed_name}"), SENTENCE)];

        let in_sentence = format!("(?:{SENTENCE}|{ONWARD})");
        if !self.gate.name_prefixes.is_empty() {
            let prefix = format!("(?<![{letters}{WORD_FLAGS}])[{WORD_FLAGS}]?[{letters}]++-?{PREFIX}");
            passes.push(replace(&format!(r"{in_sentence}{any}\K{prefix}"), ""));
        }
        passes.push(put(&format!(r"{in_sentence}[^{SENTENCE_ENDS}{WORD_FLAGS}]*+\K[{WORD_FLAGS}]"), CERTAIN));
        passes.push(replace(&format!("[{SHARED}-{TELLTALE}{PREFIX}{SENTENCE}{START}]"), ""));
        passes
    }

    /// Marks the letters of each word that has the flag [`CERTAIN`], and sets the word apart by spaces.
    fn mark_words(&self, own_normalizer: &Value, longest_word: Option<u64>) -> Vec<Value> {
        let Self { gate, letters, .. } = self;
        let mut passes = Vec::new();
        let optional = any_letter(gate.alphabet.iter().copied().filter(|&mark| is_optional_mark(mark)));
        if strips_accents(own_normalizer) && !optional.is_empty() {
            let unaccented = format!("{CERTAIN}(?!{})", self.one_of(&gate.accented));
            passes.push(replace(&format!(r"(?:{unaccented}|{ONWARD})[{letters}]*?\K[{optional}]+"), ""));
        }
        passes.push(put(&format!(r"(?:{CERTAIN}|{ONWARD})[{letters}]\K"), INNER));
        passes.push(replace(&format!("[\u{200C}\u{200D}]{INNER}"), ""));
        if !gate.is_for_tagger {
            let unspaced = any_letter(gate.alphabet.iter().copied().filter(|&letter| is_unspaced(letter)));
            passes.push(put(&format!("(?<![{unspaced}{CERTAIN}]){INNER}(?![{letters}])"), LAST));
        }
        if let Some(limit) = longest_word {
            let letters_at_once = (limit / 2).saturating_sub(1).max(1);
            let pattern = format!(
                r"(?:{CERTAIN}|{ONWARD})(?:[{letters}]{INNER}){{{letters_at_once}}}\K(?=[{letters}])"
            );
            passes.push(replace(&pattern, " "));
        }
        // A token at the start of a word has a leading space. Llama's normalizer adds the text's first one itself.
        let adds_space = flattened(own_normalizer).iter().any(|step| step["type"] == "Prepend");
        let lacks_space = if adds_space { r"(?<=\S)" } else { r"(?<!\s)" };
        passes.push(replace(
            &format!(r"{lacks_space}{CERTAIN}|(?<=[{INNER}{LAST}])(?=[^\s\p{{P}}{letters}])"),
            " ",
        ));
        passes.push(replace(&CERTAIN.to_string(), ""));
        passes
    }
}

/// For a tagger, a distinct letter that replaces each target letter and its marker. transformers' pipeline takes a
/// WordPiece token that is longer than its text for the continuation of the previous word.
fn substitutes(gate: &Gate) -> Vec<(char, char)> {
    const MONOSPACE_CAPITALS: u32 = 0x1D670;
    const MONOSPACE_LETTERS: u32 = 0x1D68A;
    // The other letters map into the Yi syllables, by a probe from their own code that only a collision advances.
    const YI: std::ops::Range<u32> = 0xA016..0xA48D;
    let mut taken = BTreeSet::new();
    let letters =
        gate.alphabet.iter().filter(|letter| letter.is_ascii() || gate.alphabet.len() <= MOST_SUBSTITUTES);
    let code = |&letter: &char| {
        let code = match letter {
            'A'..='Z' => MONOSPACE_CAPITALS + (letter as u32 - 'A' as u32),
            'a'..='z' => MONOSPACE_LETTERS + (letter as u32 - 'a' as u32),
            _ => (letter as u32..)
                .map(|code| YI.start + code % YI.len() as u32)
                .find(|&code| taken.insert(code))?,
        };
        Some((letter, char::from_u32(code)?))
    };
    letters.filter(|&&letter| !is_joiner(letter) && letter != TSHEG).filter_map(code).collect()
}

/// For a tagger, passes that take the accents off the Latin letters that `vocab` lacks. A name keeps the source's tokens,
/// and with one such letter all of it would be `[UNK]`. No word that had tokens is changed.
fn accent_fallbacks(gate: &Gate, vocab: &Value) -> Vec<Value> {
    let letters =
        gate.alphabet.iter().filter(|_| gate.alphabet.len() <= MOST_SUBSTITUTES).map(char::to_string);
    let unknown =
        letters.filter(|letter| vocab.get(letter).is_none() && vocab.get(format!("##{letter}")).is_none());
    let fallbacks = unknown.filter_map(|letter| {
        let plain = String::from_iter(letter.nfd().map(|(part, _)| part).filter(|&part| !is_accent(part)));
        (plain.is_ascii() && plain != letter).then(|| substitute(&letter, &plain))
    });
    fallbacks.collect()
}

impl Gate {
    /// Adds the gate to the content of a `tokenizer.json`, in place of any that it has.
    pub(crate) fn add_to(&self, file: &mut Value, is_wordpiece: bool) {
        let own = without_gate(&file["normalizer"]);
        let compiler = Compiler::new(self);
        let mut last_passes = Vec::new();
        let pads_han = flattened(&own).iter().any(|step| step["handle_chinese_chars"] == true);
        if pads_han && self.has_unspaced_script() {
            last_passes.push(replace(&format!(r" (?={INNER})|(?<={INNER}) (?=\p{{Han}} {INNER})"), ""));
        }

        let mut longest_word = file["model"]["max_input_chars_per_word"].as_u64();
        // The pass that keeps source words to the old limit is carried over from an earlier gate.
        let earlier =
            flattened(&file["normalizer"]).into_iter().find(|step| step["content"] == TOO_LONG.to_string());
        last_passes.extend(earlier);
        if let Some(old_limit) =
            longest_word.filter(|&limit| limit < LONGEST_CLAUSE && self.has_unspaced_script())
        {
            let word_character = format!(r"[^\s\p{{P}}!-/:-@\[-`{{-~{INNER}{LAST}]");
            let pattern = format!("(?<!{word_character}){word_character}{{{},}}", old_limit + 1);
            last_passes.push(put(&pattern, TOO_LONG));
            longest_word = Some(LONGEST_CLAUSE);
            file["model"]["max_input_chars_per_word"] = LONGEST_CLAUSE.into();
        }

        let mut decoders = Vec::new();
        if self.alphabet.contains(&TSHEG) {
            last_passes.push(substitute(&format!("{TSHEG}{INNER}"), &format!("{SYLLABLE_END}{INNER}")));
            decoders.push(substitute(&SYLLABLE_END.to_string(), &TSHEG.to_string()));
        }
        if self.is_for_tagger && is_wordpiece {
            for (letter, other) in substitutes(self) {
                last_passes.push(substitute(&format!("{letter}{INNER}"), &other.to_string()));
                decoders.push(substitute(&other.to_string(), &letter.to_string()));
            }
            last_passes.push(substitute(&INNER.to_string(), ""));
            last_passes.extend(accent_fallbacks(self, &file["model"]["vocab"]));
        }
        decoders.extend([INNER, LAST].map(|marker| substitute(&marker.to_string(), "")));

        // A tokenizer that strips accents decomposes the text anyway, so doing that first changes nothing.
        let mut passes = Vec::from_iter(strips_accents(&own).then(|| json!({"type": "NFD"})));
        passes.push(json!({"type": "Prepend", "prepend": START.to_string()}));
        passes.extend(compiler.join_phrases().into_iter().chain(compiler.flag_prefixes()));
        passes.extend(
            [compiler.flag_words(), compiler.flag_sentences(), compiler.mark_words(&own, longest_word)]
                .concat(),
        );

        let own_decoder = if has_gate(&file["normalizer"]) {
            file["decoder"]["decoders"][0].take()
        } else {
            file["decoder"].take()
        };
        let own_decoder = if own_decoder.is_null() { json!({"type": "Fuse"}) } else { own_decoder };
        decoders.insert(0, own_decoder);
        file["decoder"] = json!({"type": "Sequence", "decoders": decoders});
        file["normalizer"] = sequence([passes, keeping_marks(&own), last_passes].map(sequence).into());
    }

    /// The text of a word or a piece of one as the gate leaves it, before the tokenizer's own normalizer.
    pub(crate) fn marked(&self, spelling: &str) -> String {
        let letters = spelling.trim_matches([WORD_START, WORD_END]);
        let mut marked = String::from_iter(letters.chars().flat_map(|letter| [letter, INNER]));
        if spelling.ends_with(WORD_END) && !self.is_for_tagger && !letters.ends_with(is_unspaced) {
            marked.pop();
            marked.push(LAST);
        }
        marked
    }
}

/// The characters that a gate adds to a text, each with the letter that it stands for, if any.
pub struct Markers(FxHashMap<char, Option<char>>);

impl Markers {
    /// Reads them from the decoder, which undoes each. Returns `None` for a tokenizer without a gate.
    pub fn of(file: &File<'_>) -> Option<Self> {
        let first = |text: &Value| text.as_str()?.chars().next();
        let decoders = file.decoder["decoders"].as_array().filter(|_| has_gate(&file.normalizer))?;
        let undone = decoders
            .iter()
            .skip(1)
            .filter_map(|step| Some((first(&step["pattern"]["String"])?, first(&step["content"]))));
        Some(Self(undone.collect()))
    }

    /// Whether `text` has a marker, and so is a target token.
    pub fn are_in(&self, text: &[u8]) -> bool {
        text.utf8_chunks().flat_map(|chunk| chunk.valid().chars()).any(|letter| self.0.contains_key(&letter))
    }

    /// Whether `text` ends with the marker of a word's last letter.
    pub fn end_word(&self, text: &[u8]) -> bool {
        text.ends_with(LAST.encode_utf8(&mut [0; 4]).as_bytes())
    }

    /// `text` without markers.
    pub fn removed_from(&self, text: &[u8]) -> Vec<u8> {
        let mut plain = Vec::with_capacity(text.len());
        for chunk in text.utf8_chunks() {
            for letter in chunk
                .valid()
                .chars()
                .filter_map(|letter| self.0.get(&letter).copied().unwrap_or(Some(letter)))
            {
                plain.extend_from_slice(letter.encode_utf8(&mut [0; 4]).as_bytes());
            }
            plain.extend_from_slice(chunk.invalid());
        }
        plain
    }

    /// Whether BPE may join two tokens with these bytes. A new token must end with a marker, so that source text
    /// cannot have it. It must not separate a letter from its marker, or the letter would be left to a source token.
    pub fn may_join(&self, left: &[u8], right: &[u8]) -> bool {
        let is_marker = |letter: char| letter == INNER || letter == LAST;
        let joined = [left, right].concat();
        let is_whole = str::from_utf8(&joined).is_ok_and(|text| !text.starts_with(is_marker));
        String::from_utf8_lossy(&joined).ends_with(is_marker) && (is_whole || !self.are_in(left))
    }
}

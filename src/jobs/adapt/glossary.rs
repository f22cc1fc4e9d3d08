//! A glossary: target words and phrases whose meaning the user fixes, whatever the pairs say.

use std::path::Path;

use indexmap::IndexMap;
use kintok_base::error::{Error, Result};
use kintok_base::progress::Progress;
use kintok_base::text::{is_unspaced, quoted};
use kintok_corpus::{PairList, Source};
use kintok_vocab::Tokenizer;
use kintok_vocab::gate::{Gate, WORD_END, WORD_START, WordClass};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::counts::AlignmentCounts;
use super::gating::{COMMON_RANK, KEPT};
use super::lexicon::SourceLexicon;
use super::ngrams::length;
use super::sides::source_column_of_list;
use super::words::{Folding, is_word_letter, lower_case};

/// An inflected form may lack this many letters at the start of an entry, and at its end.
const INFLECTED_LETTERS: [usize; 2] = [2, 1];
/// A shorter stem would be part of unrelated words.
const SHORTEST_STEM: f32 = 5.0;

#[derive(Clone, Serialize, Deserialize)]
pub struct GlossaryEntry {
    pub target: String,
    pub translation: String,
}

/// A glossary entry that the adapted model does not fully obey.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Unobeyed {
    /// The target word or phrase.
    pub entry: String,
    /// Why it is not obeyed.
    pub reason: String,
}

impl GlossaryEntry {
    /// Its words with the separators between them, or `None` if it has anything else, such as a digit.
    fn parts(&self, folding: Folding) -> Option<Vec<String>> {
        let characters = Vec::from_iter(folding.form(&self.target).chars());
        let parts =
            characters.chunk_by(|&a, &b| is_word_letter(a) == is_word_letter(b)).map(String::from_iter);
        let parts = Vec::from_iter(parts);
        let has_separators =
            parts.iter().skip(1).step_by(2).all(|part| part.chars().all(|mark| " -'’".contains(mark)));
        (parts.len() % 2 == 1 && parts[0].starts_with(is_word_letter) && has_separators).then_some(parts)
    }

    /// The one word that the gate makes of it.
    pub fn joined(&self, folding: Folding) -> Option<String> {
        Some(self.parts(folding)?.into_iter().step_by(2).collect())
    }

    /// The forms that get a token. A cased model needs the word with a capital too.
    pub fn forms(&self, folding: Folding) -> Vec<String> {
        let Some(word) = self.joined(folding) else { return Vec::new() };
        let mut letters = word.chars();
        let capitalised =
            letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect::<String>();
        let mut forms = vec![folding.form(&capitalised).into_owned(), word];
        forms.dedup();
        forms
    }

    pub fn unobeyed(&self, reason: impl Into<String>) -> Unobeyed {
        Unobeyed { entry: self.target.clone(), reason: reason.into() }
    }

    pub fn translation_ids(&self, original: &Tokenizer) -> Result<Vec<u32>> {
        original.encode_ordinary(&format!(" {}", self.translation))
    }
}

#[derive(Default)]
pub struct Glossary {
    pub entries: Vec<GlossaryEntry>,
}

impl Glossary {
    /// Reads `sources`. Their entries replace those for the same words among the `earlier` ones.
    pub fn read(
        sources: &[Source],
        earlier: &[GlossaryEntry],
        original: &Tokenizer,
        progress: &Progress,
    ) -> Result<Self> {
        let key = |text: &str| kintok_base::text::composed(&lower_case(text));
        let mut entries: IndexMap<String, (GlossaryEntry, Option<(String, u64)>)> =
            earlier.iter().map(|entry| (key(&entry.target), (entry.clone(), None))).collect();
        for source in sources {
            let list = PairList::read(source, progress)?;
            let column = source_column_of_list(&list, original)?;
            for row in list.entries {
                let [translation, target] = [column, 1 - column]
                    .map(|side| Vec::from_iter(row.words[side].split_whitespace()).join(" "));
                if target.is_empty() || translation.is_empty() {
                    continue;
                }
                if let Some((other, Some((file, line)))) = entries.get(&key(&target))
                    && key(&other.translation) != key(&translation)
                {
                    let place = if *file == list.name {
                        format!("line {line}")
                    } else {
                        format!("{file}, line {line}")
                    };
                    let [word, here, there] =
                        [&target, &translation, &other.translation].map(|text| quoted(text));
                    let message = format!(
                        "{word} means {here} here, and {there} on {place}; keep one, or join both in one translation"
                    );
                    return Err(Error::at_line(Path::new(&list.name), row.line, message));
                }
                entries.insert(
                    key(&target),
                    (GlossaryEntry { target, translation }, Some((list.name.clone(), row.line))),
                );
            }
        }
        Ok(Self { entries: entries.into_values().map(|(entry, _)| entry).collect() })
    }

    /// Makes each entry a listed target word in `counts`, so that it gets a token.
    pub fn add_to_counts(&self, counts: &mut AlignmentCounts, language: usize, folding: Folding) {
        for form in self.entries.iter().flat_map(|entry| entry.forms(folding)) {
            let index =
                counts.forms.get_index_of(&form).unwrap_or_else(|| counts.add_form(&form, language, folding));
            (counts.forms[index].listed, counts.forms[index].copied) = (1, 0);
        }
    }

    /// Makes `gate` join each phrase and mark each entry. Returns the entries for which that would change source text.
    pub fn add_to_gate(
        &self,
        gate: &mut Gate,
        counts: &AlignmentCounts,
        lexicon: &SourceLexicon,
        folding: Folding,
    ) -> Vec<Unobeyed> {
        let mut unobeyed = Vec::new();
        for entry in &self.entries {
            let Some(parts) = entry.parts(Folding { lowercases: true, ..folding }) else {
                unobeyed.push(entry.unobeyed(
                    "a token can hold only letters, with spaces, hyphens or apostrophes between words",
                ));
                continue;
            };
            let word: String = parts.iter().step_by(2).map(String::as_str).collect();
            let is_source_word = |word: &String| {
                word.len() == 1
                    || lexicon.rank(word).is_some()
                    || counts.source_words.get(word).is_some_and(|&count| count >= KEPT)
            };
            if parts.len() > 1 {
                if parts
                    .iter()
                    .step_by(2)
                    .all(|part| lexicon.rank(part).is_some_and(|rank| rank <= COMMON_RANK))
                    || is_source_word(&word)
                {
                    unobeyed.push(
                        entry.unobeyed("it is also a phrase of the source language, which must not change"),
                    );
                    continue;
                }
                gate.phrases.insert(parts.iter().map(|part| folding.unaccented(part).into_owned()).collect());
                gate.phrases.insert(parts);
            }
            let unaccented = folding.unaccented(&word).into_owned();
            if is_source_word(&word) {
                unobeyed.push(entry.unobeyed(
                    "it is also a source word, so it has this meaning only inside a target sentence",
                ));
                let class = gate.class(&word).max(WordClass::Shared);
                gate.words.insert(word, class);
            } else if !word.starts_with(is_unspaced) {
                gate.words.extend((!is_source_word(&unaccented)).then_some((unaccented, WordClass::Certain)));
                gate.words.insert(word, WordClass::Certain);
            }
        }
        unobeyed
    }

    /// The parts of each entry that an inflected form may contain, with the tokens of the entry's translation.
    pub fn stems(&self, original: &Tokenizer, folding: Folding) -> Result<FxHashMap<String, Vec<u32>>> {
        let mut stems = FxHashMap::default();
        for entry in &self.entries {
            let Some([word]) = entry.parts(folding).and_then(|parts| <[String; 1]>::try_from(parts).ok())
            else {
                continue;
            };
            let (letters, translation) =
                (Vec::from_iter(folding.key(&word).chars()), entry.translation_ids(original)?);
            for start in 0..=INFLECTED_LETTERS[0] {
                for cut in 0..=INFLECTED_LETTERS[1] {
                    let stem = String::from_iter(
                        letters.get(start..letters.len().saturating_sub(cut)).unwrap_or_default(),
                    );
                    if length(&stem) >= SHORTEST_STEM && !translation.is_empty() {
                        stems.entry(stem).or_insert_with(|| translation.clone());
                    }
                }
            }
        }
        Ok(stems)
    }
}

/// The tokens that let a stem stand anywhere in a word.
pub fn stem_spellings(stem: &str) -> [String; 3] {
    [stem.to_owned(), format!("{WORD_START}{stem}"), format!("{stem}{WORD_END}")]
}

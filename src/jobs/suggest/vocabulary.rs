//! The words of the user's text, each with the number of links that the model's data has for it.

use indexmap::IndexMap;
use kintok_base::error::Result;
use kintok_base::text::composed;
use kintok_vocab::Tokenizer;
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::jobs::adapt::lexicon::SourceLexicon;
use crate::jobs::adapt::words::{WordSplitter, bounded, lower_case};
use crate::jobs::gloss::Glosser;

/// A glossary's entry settles a word, as this many links would.
const GLOSSARY_LINKS: f32 = 100.0;
/// The number of lines by which a text's language is judged.
const LINES_JUDGED: usize = 200;

pub struct TextWord {
    /// In lower case.
    pub text: String,
    /// The number of lines that have it.
    pub count: u32,
    /// The index of the shortest such line of some length.
    pub example: usize,
    pub links: f32,
    /// Whether a translator can be asked for it. A name, a single letter or the `ll` of `I'll` needs no translation.
    pub can_be_listed: bool,
}

pub struct Vocabulary<'a> {
    glosser: &'a Glosser,
    original: Tokenizer,
    splitter: WordSplitter,
    /// Whether the text is in the source language.
    pub is_source: bool,
    pub words: Vec<TextWord>,
    indices: IndexMap<String, usize>,
    /// For each source token, the sum of its links, and the target word with the most of them.
    linked: FxHashMap<u32, (f32, (f32, &'a str))>,
}

impl<'a> Vocabulary<'a> {
    /// Reads `lines` for the target language with the index `target`.
    pub fn new(glosser: &'a Glosser, target: usize, lines: &[String]) -> Result<Self> {
        let counts = &glosser.state.counts;
        let mut linked: FxHashMap<u32, (f32, (f32, &str))> = FxHashMap::default();
        for (text, form) in counts.forms.iter().filter(|(_, form)| form.language == target) {
            for &(source, links) in &form.links.0 {
                let (sum, best) = linked.entry(source).or_default();
                *sum += links;
                *best = if links > best.0 { (links, text) } else { *best };
            }
        }
        let (original, splitter) =
            (glosser.tokenizer.without_gate()?, WordSplitter::learn([].iter(), counts.forms.keys()));
        let mut vocabulary = Self {
            glosser,
            original,
            splitter,
            is_source: true,
            words: Vec::new(),
            indices: IndexMap::new(),
            linked,
        };
        vocabulary.is_source = vocabulary.is_source_language(lines)?;
        vocabulary.count(lines);
        vocabulary.find_links()?;
        Ok(vocabulary)
    }

    /// Whether under a quarter of the tokens of `lines` are target tokens.
    pub fn is_source_language(&self, lines: &[String]) -> Result<bool> {
        let sample = lines.iter().step_by(lines.len().div_ceil(LINES_JUDGED).max(1));
        let ids = sample
            .map(|line| self.glosser.tokenizer.encode_ordinary(line))
            .collect::<Result<Vec<_>>>()?
            .concat();
        Ok(4 * ids.iter().filter(|&&id| self.glosser.is_added(id)).count() < ids.len())
    }

    fn count(&mut self, lines: &[String]) {
        for (number, line) in lines.iter().enumerate() {
            let mut seen = FxHashSet::default();
            for span in self.splitter.words(line) {
                let (word, before) = (&line[span.clone()], &line[..span.start]);
                let index = *self.indices.entry(composed(&lower_case(word))).or_insert_with_key(|text| {
                    self.words.push(TextWord {
                        text: text.clone(),
                        count: 0,
                        example: number,
                        links: 0.0,
                        can_be_listed: false,
                    });
                    self.words.len() - 1
                });
                let is_name = word.starts_with(char::is_uppercase)
                    && before.trim_end().ends_with(|last: char| last.is_alphabetic() || ",-".contains(last));
                let is_clitic = self.is_source
                    && (before.ends_with(['\'', '’'])
                        || line[span.end..].starts_with("'t")
                        || line[span.end..].starts_with("’t"));
                let entry = &mut self.words[index];
                entry.count += u32::from(seen.insert(index));
                entry.can_be_listed |= !is_name && !is_clitic && word.len() > 1;
                if (3 * word.len()..lines[entry.example].len()).contains(&line.len()) {
                    entry.example = number;
                }
            }
        }
    }

    fn find_links(&mut self) -> Result<()> {
        let Glosser { state, folding, .. } = self.glosser;
        let settled = state.glossary.iter().flat_map(|entry| {
            let text = if self.is_source { &entry.translation } else { &entry.target };
            self.splitter.words(text).into_iter().map(|span| composed(&lower_case(&text[span])))
        });
        let (settled, lexicon) =
            (FxHashSet::from_iter(settled), SourceLexicon::of(&self.glosser.tokenizer, *folding));
        let mut target_links: FxHashMap<usize, f32> = FxHashMap::default();
        state
            .counts
            .forms
            .values()
            .for_each(|form| *target_links.entry(form.word).or_default() += form.links.total());

        for word in &mut self.words {
            word.links = if settled.contains(&word.text) {
                word.can_be_listed = false;
                GLOSSARY_LINKS
            } else if self.is_source {
                // A word of several tokens is known no better than the rarest of them.
                let ids = self.original.encode_ordinary(&format!(" {}", word.text))?;
                ids.iter()
                    .map(|id| self.linked.get(id).map_or(0.0, |links| links.0))
                    .reduce(f32::min)
                    .unwrap_or(0.0)
            } else {
                let known =
                    state.counts.words.get_index_of(&bounded(&folding.key(&folding.form(&word.text))));
                // A source word inside target text is understood already.
                let is_source_word = self.glosser.token_of(&word.text).is_none()
                    && word.text.len() > 3
                    && lexicon.rank(&word.text).is_some();
                if is_source_word {
                    GLOSSARY_LINKS
                } else {
                    known.and_then(|index| target_links.get(&index).copied()).unwrap_or(0.0)
                }
            };
        }
        Ok(())
    }

    /// For each of `lines`, the indices of the text's words that it has.
    pub fn words_of(&self, lines: &[String]) -> Vec<Vec<usize>> {
        let (splitter, indices) = (&self.splitter, &self.indices);
        let words = lines.par_iter().map(|line| {
            let words = splitter
                .words(line)
                .into_iter()
                .filter_map(|span| indices.get(&composed(&lower_case(&line[span]))));
            Vec::from_iter(std::collections::BTreeSet::from_iter(words.copied()))
        });
        words.collect()
    }

    /// The model's present translation of the word with this `index`. A target word is read inside its example.
    pub fn guess(&self, index: usize, lines: &[String]) -> Result<String> {
        let word = &self.words[index];
        if self.is_source {
            let ids = self.original.encode_ordinary(&format!(" {}", word.text))?;
            let best = ids.first().filter(|_| ids.len() == 1).and_then(|id| self.linked.get(id));
            return Ok(best.map(|(_, (_, text))| composed(text)).unwrap_or_default());
        }
        let line = &lines[word.example];
        let span = self
            .splitter
            .words(line)
            .into_iter()
            .find(|span| composed(&lower_case(&line[span.clone()])) == word.text)
            .unwrap_or_default();
        let tokens = self
            .glosser
            .tokenizer
            .units(line)?
            .into_iter()
            .filter(|token| token.span.start < span.end && span.start < token.span.end);
        let meanings = tokens.filter_map(|token| {
            Some(self.glosser.token(token.id).meanings.into_iter().next()?.0.trim().to_owned())
        });
        Ok(Vec::from_iter(meanings).join(" "))
    }
}

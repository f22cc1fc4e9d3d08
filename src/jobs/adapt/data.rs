//! The parallel data: sentence pairs and dictionary entries, each with the source language first.

use kintok_base::error::Result;
use kintok_base::progress::Progress;
use kintok_base::random::Random;
use kintok_base::text::{composed, has_text, is_accent};
use kintok_corpus::{Corpus, PairList};
use kintok_vocab::Tokenizer;
use rustc_hash::FxHashSet;
use unicode_normalization::UnicodeNormalization;
use xxhash_rust::xxh3::xxh3_64;

use super::AdaptOptions;
use super::counts::WordReader;
use super::sides::{source_column, source_column_of_list, turn_swapped};
use super::state::AdaptationState;
use crate::linking::{MAX_LINKED_BYTES, check_pairs};

/// A source with more bytes for one target language is sampled down to these, beyond which the results hardly change.
const MOST_BYTES: f64 = (16 << 20) as f64;
/// This share of a language's pairs is held out, within these bounds, and never more than a tenth.
const HELD_OUT_SHARE: f64 = 0.05;
const HELD_OUT_BOUNDS: [f64; 2] = [50.0, 200.0];
const PAIRS_PER_BLOCK: usize = 256;
/// An earlier run's strongest link of a word helps to align new pairs if it has this share of the word's occurrences.
const SURE_LINK_SHARE: f32 = 0.4;

/// Where a block's pairs come from.
#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    Given,
    /// Copies of other pairs, with their accents in the other Unicode normal form.
    Retyped,
    /// Translations that an earlier run learned. Only the aligner sees them.
    Remembered,
}

/// Consecutive pairs of one source and one target language.
pub struct PairBlock {
    pub part: usize,
    /// Indices into [`ParallelData::languages`].
    pub languages: [usize; 2],
    pub pairs: Vec<[String; 2]>,
    pub origin: Origin,
}

#[derive(Default)]
pub struct ParallelData {
    pub languages: Vec<String>,
    pub training: Vec<PairBlock>,
    /// Pairs for evaluation, which neither the vocabulary nor the aligner is trained on.
    pub held_out: Vec<PairBlock>,
    /// Each word list, with its entries as pairs.
    pub dictionaries: Vec<PairBlock>,
    /// The number of pairs whose sides were swapped, and have been turned.
    pub turned: usize,
}

/// `text` with its accents in the other normal form, if it has any.
fn retyped(text: &str) -> Option<String> {
    let (joined, apart) = (composed(text), text.nfd().collect::<String>());
    let has_accents = apart.contains(is_accent) && joined != apart;
    has_accents.then(|| if text == apart { joined } else { apart })
}

impl ParallelData {
    /// Reads the pairs of `corpus`, apart from those that the model was adapted on `earlier`.
    pub fn read(
        corpus: &Corpus,
        options: &AdaptOptions,
        earlier: &AdaptationState,
        tokenizer: &Tokenizer,
        progress: &Progress,
    ) -> Result<Self> {
        check_pairs(corpus, &Progress::default())?;
        let mut data = Self { languages: earlier.languages.clone(), ..Self::default() };
        let (mut too_long, mut known) = (0, 0);
        for (number, part) in corpus.parts.iter().enumerate().filter(|(_, part)| part.rows > 0) {
            let named = options.source_language.as_deref();
            let source = source_column(
                &part.name,
                &corpus.spread_texts(number, 8)?,
                &part.languages,
                named,
                tokenizer,
            )?;
            for column in (0..part.languages.len()).filter(|&column| column != source) {
                let names =
                    [(source, "und-old".to_owned()), (column, format!("und-{}.{}", number + 1, column + 1))];
                let languages = names.map(|(column, unnamed)| {
                    data.language(part.languages[column].clone().unwrap_or(unnamed))
                });
                let taken = (MOST_BYTES / (part.bytes[source] + part.bytes[column]) as f64).min(1.0);
                if taken < 1.0 {
                    progress.note(format!(
                        "{}: learning from {:.0}% of the pairs, drawn at random",
                        part.name,
                        100.0 * taken
                    ));
                }
                let (mut pairs, mut random) = (Vec::new(), Random::new(0));
                for index in
                    corpus.pair_chunks().into_iter().filter(|&index| corpus.chunk_parts[index] == number)
                {
                    for row in corpus.chunk(index)?.texts.chunks(part.languages.len()) {
                        let pair = [&row[source], &row[column]];
                        if pair.iter().any(|text| text.len() > MAX_LINKED_BYTES) {
                            too_long += 1;
                        } else if pair.iter().all(|text| earlier.has_learned_from(text)) {
                            known += 1;
                        } else if pair.iter().all(|text| has_text(text)) && random.unit() < taken {
                            pairs.push(pair.map(String::clone));
                        }
                    }
                }
                data.turned += turn_swapped(&mut pairs);
                data.add_pairs(pairs, number, languages);
            }
        }
        if too_long > 0 {
            progress.warn(format!(
                "{too_long} pairs with a side over {} KiB are left out; give them as `documents`",
                MAX_LINKED_BYTES >> 10
            ));
        }
        if known > 0 {
            progress.note(format!("{known} pairs are left out, since the model was adapted on them before"));
        }
        for source in &options.dictionary {
            data.add_dictionary(PairList::read(source, progress)?, tokenizer)?;
        }
        Ok(data)
    }

    fn add_pairs(&mut self, pairs: Vec<[String; 2]>, part: usize, languages: [usize; 2]) {
        let count = pairs.len() as f64;
        let share =
            (HELD_OUT_SHARE * count).clamp(HELD_OUT_BOUNDS[0], HELD_OUT_BOUNDS[1]).min(count / 10.0) / count;
        // The split is a hash of the source text, so that no copy of a held-out pair is trained on.
        let (mut held_out, training): (Vec<_>, _) =
            pairs.into_iter().partition(|[source, _]| Random::new(xxh3_64(source.as_bytes())).unit() < share);
        let mut seen = FxHashSet::default();
        held_out.retain(|pair| seen.insert(pair.clone()));

        for (list, pairs) in [(&mut self.training, training), (&mut self.held_out, held_out)] {
            let mut pairs = pairs.into_iter().peekable();
            while pairs.peek().is_some() {
                list.push(PairBlock {
                    part,
                    languages,
                    pairs: pairs.by_ref().take(PAIRS_PER_BLOCK).collect(),
                    origin: Origin::Given,
                });
            }
        }
    }

    /// Adds a copy of each pair in the other normal form, if `tokenizer` distinguishes NFC from NFD. A language's
    /// writers use both, and text in the other form would otherwise miss its tokens.
    pub fn add_retyped(&mut self, tokenizer: &Tokenizer) -> Result<()> {
        let [joined, apart] = [tokenizer.encode_ordinary("é")?, tokenizer.encode_ordinary("e\u{301}")?];
        if tokenizer.strips_accents() || (joined == apart && joined.last().copied() != tokenizer.unk_id()) {
            return Ok(());
        }
        for data in [&mut self.training, &mut self.dictionaries] {
            let retyped = data.iter().map(|block| {
                let pairs = block
                    .pairs
                    .iter()
                    .filter_map(|[source, target]| Some([source.clone(), retyped(target)?]));
                PairBlock { pairs: pairs.collect(), origin: Origin::Retyped, ..*block }
            });
            let retyped = Vec::from_iter(retyped.filter(|block| !block.pairs.is_empty()));
            data.extend(retyped);
        }
        Ok(())
    }

    /// Gives the aligner what an `earlier` run learned about the words of these pairs, as a word list. A few hundred
    /// pairs alone would be aligned badly.
    pub fn remember(&mut self, earlier: &AdaptationState, reader: WordReader<'_>, tokenizer: &Tokenizer) {
        let forms = &earlier.counts.forms;
        let mut seen = std::collections::BTreeSet::new();
        for block in self.training.iter().chain(&self.held_out).filter(|_| !forms.is_empty()) {
            for [_, text] in &block.pairs {
                let words =
                    reader.splitter.words(text).into_iter().map(|span| reader.folding.form(&text[span]));
                seen.extend(
                    words.filter_map(|word| Some((block.languages, forms.get_index_of(word.as_ref())?))),
                );
            }
        }
        for words in Vec::from_iter(seen).chunk_by(|a, b| a.0 == b.0) {
            let pairs = words.iter().filter_map(|&(_, index)| {
                let (text, form) = forms.get_index(index)?;
                let (source, _) =
                    form.links.strongest().filter(|link| link.1 >= SURE_LINK_SHARE * form.count as f32)?;
                Some([
                    tokenizer.unit_text(source).filter(|word| word.starts_with(' '))?.to_owned(),
                    format!(" {text}"),
                ])
            });
            self.dictionaries.push(PairBlock {
                part: 0,
                languages: words[0].0,
                pairs: pairs.collect(),
                origin: Origin::Remembered,
            });
        }
    }

    /// The blocks of pairs and entries that the user gave.
    pub fn given(&self) -> impl Iterator<Item = &PairBlock> {
        self.training
            .iter()
            .chain(&self.held_out)
            .chain(&self.dictionaries)
            .filter(|block| block.origin == Origin::Given)
    }

    /// The index of the language `name`, which is added if it is new.
    pub fn language(&mut self, name: String) -> usize {
        if !self.languages.contains(&name) {
            self.languages.push(name.clone());
        }
        self.languages.iter().position(|known| *known == name).unwrap_or_default()
    }

    /// The source and the target language of data that names none.
    pub fn default_languages(&mut self) -> [usize; 2] {
        if self.languages.len() >= 2 {
            [0, 1]
        } else {
            ["und-old", "und-new"].map(|name| self.language(name.into()))
        }
    }

    fn add_dictionary(&mut self, list: PairList, tokenizer: &Tokenizer) -> Result<()> {
        let source = source_column_of_list(&list, tokenizer)?;
        let languages = match &list.languages {
            Some(names) => [source, 1 - source].map(|side| self.language(names[side].clone())),
            None => self.default_languages(),
        };
        // The leading space makes each word tokenize as it would inside a sentence.
        let pairs = list
            .entries
            .iter()
            .map(|entry| [source, 1 - source].map(|side| format!(" {}", entry.words[side].trim())));
        self.dictionaries.push(PairBlock {
            part: 0,
            languages,
            pairs: pairs.collect(),
            origin: Origin::Given,
        });
        Ok(())
    }

    /// The source (0) or target (1) side of all training pairs and dictionary entries.
    pub fn side(&self, side: usize) -> impl Iterator<Item = &String> {
        let blocks =
            self.training.iter().chain(&self.dictionaries).filter(|block| block.origin != Origin::Remembered);
        blocks.flat_map(|block| &block.pairs).map(move |pair| &pair[side])
    }

    pub fn is_empty(&self) -> bool {
        self.side(0).next().is_none()
    }
}

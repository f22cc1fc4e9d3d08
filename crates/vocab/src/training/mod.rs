//! Learning a vocabulary: what every algorithm is given, and the steps that several share.

mod fair;
mod method;
pub mod trace;
mod words;

pub(crate) use fair::Languages;
pub use method::CommonSettings;
pub(crate) use method::{DEFAULT_BALANCE, Method};
pub(crate) use words::{CountedWords, WordCounts};

use aho_corasick::{AhoCorasick, MatchKind};
use indexmap::IndexSet;
use kintok_base::error::{Error, Result, fail};
use kintok_base::progress::Progress;
use kintok_base::texts::{Part, Texts};
use rayon::prelude::*;

use crate::file::AddedToken;
use crate::merging::MergeTrainer;
use crate::tokenizer::{NormalForm, normalized};
use trace::Trace;
use words::Weights;

/// The number of a corpus's blocks, a few megabytes in all, that one thread counts at a time.
const BLOCKS_A_STRETCH: usize = 64;

/// The special and additional tokens. They get the first ids.
#[derive(Debug, Clone, Default)]
pub struct Reserved {
    /// The pad, bos and eos tokens, or none.
    pub special: Vec<String>,
    /// Further reserved tokens, which decoding keeps.
    pub additional: Vec<String>,
}

impl Reserved {
    /// The special tokens, then the others.
    pub fn all(&self) -> impl Iterator<Item = &String> {
        self.special.iter().chain(&self.additional)
    }
}

/// One run of a [`Method`].
pub(crate) struct Training<'a> {
    pub corpus: &'a dyn Texts,
    pub size: usize,
    pub reserved: &'a Reserved,
    pub weights: Weights,
    pub progress: &'a Progress,
    pub normal_form: Option<NormalForm>,
    reserved_matcher: AhoCorasick,
    /// Set by `explain`, to record the same steps that `train` takes.
    pub trace: Option<Trace>,
}

impl<'a> Training<'a> {
    pub fn new(
        corpus: &'a dyn Texts,
        size: usize,
        reserved: &'a Reserved,
        balance: f64,
        progress: &'a Progress,
    ) -> Result<Self> {
        let is_empty = |part: &Part| if part.has_pairs() { part.rows == 0 } else { part.bytes == [0] };
        if corpus.parts().iter().all(is_empty) {
            fail!(Invalid, "there is nothing to train on: no text, and no pair with text on both sides");
        }
        let matcher = AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(reserved.all());
        Ok(Self {
            corpus,
            size,
            reserved,
            weights: Weights::new(corpus.parts(), balance),
            progress,
            normal_form: None,
            reserved_matcher: matcher
                .map_err(|error| Error::Config(format!("the reserved tokens: {error}")))?,
            trace: None,
        })
    }

    /// Visits `text` as a model will see it: normalised, and with reserved tokens cut out, so that no piece
    /// holds a part of one.
    pub fn for_each_piece(&self, text: &str, mut visit: impl FnMut(&str) -> Result<()>) -> Result<()> {
        let mut start = 0;
        let reserved = self.reserved_matcher.find_iter(text).map(|found| found.range());
        for span in reserved.chain(std::iter::once(text.len()..text.len())) {
            visit(&normalized(&text[start..span.start], self.normal_form))?;
            start = span.end;
        }
        Ok(())
    }

    /// Visits the pieces of each text with its part and column.
    pub fn for_each_text(&self, mut visit: impl FnMut(usize, usize, &str) -> Result<()>) -> Result<()> {
        self.corpus.for_each_text(self.progress, |part, column, text| {
            self.for_each_piece(text, |piece| visit(part, column, piece))
        })
    }

    /// Counts the words that `split` finds in each text, each weighed by its language.
    pub fn count_words(
        &self,
        split: impl Fn(&str, &mut dyn FnMut(&str)) -> Result<()> + Sync,
    ) -> Result<CountedWords> {
        let blocks = Vec::from_iter(0..self.corpus.block_count());
        let step = self.progress.step("scanning the text", "chunks", Some(blocks.len() as u64));
        let count = |blocks: &[usize], counter: &mut WordCounts| {
            for &block in blocks {
                self.corpus.visit_block(block, &mut |part, row| {
                    row.iter().enumerate().try_for_each(|(column, text)| {
                        let weight = self.weights.of(part, column).weight;
                        self.for_each_piece(text, |piece| {
                            split(piece, &mut |word| counter.add_from(piece, word, weight))
                        })
                    })
                })?;
            }
            step.advance(blocks.len() as u64).map(|()| counter.take_list())
        };

        // Ranges of blocks are counted separately and summed in order, so the thread count cannot change which
        // words are kept. One batch of ranges is summed while the next is counted.
        let mut counters = Vec::from_iter((0..rayon::current_num_threads()).map(|_| WordCounts::default()));
        let (mut counts, mut counted) = (WordCounts::default(), Vec::new());
        for wave in blocks.chunks(BLOCKS_A_STRETCH * counters.len()) {
            let stretches = wave.par_chunks(BLOCKS_A_STRETCH).zip(&mut counters);
            let (next, ()) = rayon::join(
                || stretches.map(|(blocks, counter)| count(blocks, counter)).collect::<Result<Vec<_>>>(),
                || counted.iter().for_each(|list| counts.add_list(list)),
            );
            counted = next?;
        }
        drop(counters);
        counted.iter().for_each(|list| counts.add_list(list));
        Ok(counts.finish(self.progress))
    }

    /// Converts `count` occurrences to the fixed-point units of weighted counts.
    pub fn weighed(&self, count: u64) -> u64 {
        count.saturating_mul(self.weights.unit)
    }

    /// Runs `trainer`, which was made from `words`, up to `size` tokens.
    pub fn merge(&mut self, trainer: &mut MergeTrainer<'_>, words: &CountedWords, size: usize) -> Result<()> {
        if let Some(trace) = &mut self.trace {
            trace.follow_merges(trainer, words, self.size);
        }
        trainer.run(size, self.progress)
    }
}

/// The tokens that do not stand for their own spelling: reserved tokens, the unknown token and fallback bytes.
pub(crate) struct Symbolic {
    pub tokens: IndexSet<String>,
    /// The subset that is listed in `added_tokens`, and so is matched in text.
    pub added: Vec<AddedToken>,
}

impl Symbolic {
    pub fn new(reserved: &Reserved) -> Self {
        let mut symbolic = Self { tokens: IndexSet::new(), added: Vec::new() };
        for token in reserved.all() {
            symbolic.reserve(token, reserved.special.contains(token));
        }
        symbolic
    }

    pub fn reserve(&mut self, token: &str, is_special: bool) {
        // One token may have several roles.
        if let (id, true) = self.tokens.insert_full(token.to_owned()) {
            self.added.push(AddedToken::new(id as u32, token, is_special));
        }
    }

    /// The token that two others spell, unless it would be taken for a symbolic one.
    pub fn join(&self, left: &str, right: &str) -> Option<String> {
        Some([left, right].concat()).filter(|joined| !self.tokens.contains(joined))
    }

    /// These tokens and then the alphabet, if a vocabulary of `size` can hold them.
    pub fn followed_by(&self, alphabet: Vec<String>, size: usize) -> Result<Vec<String>> {
        if let Some(clash) = alphabet.iter().find(|token| self.tokens.contains(*token)) {
            fail!(
                Config,
                "{clash:?} cannot be reserved, because it is a token of the alphabet; choose a longer one"
            );
        }
        let needed = (self.tokens.len() + alphabet.len()).max(1);
        if size < needed {
            fail!(
                Config,
                "a vocabulary size of {size} is too small: the bytes or characters and the reserved tokens need at least {needed}"
            );
        }
        Ok(self.tokens.iter().cloned().chain(alphabet).collect())
    }
}

/// Each character of `texts` as a token, in the order of their codes.
pub(crate) fn alphabet<'a>(texts: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    let mut is_seen = vec![false; char::MAX as usize + 1];
    for character in texts.into_iter().flat_map(str::chars) {
        is_seen[character as usize] = true;
    }
    ('\0'..=char::MAX).filter(|&character| is_seen[character as usize]).map(String::from).collect()
}

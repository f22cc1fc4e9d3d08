//! Learning a vocabulary: what every algorithm is given, and the steps that several share.

use aho_corasick::{AhoCorasick, MatchKind};
use indexmap::IndexSet;

use super::explain::Trace;
use super::file::{self, AddedToken};
use super::merging::MergeTrainer;
use super::method::{Method, Options};
use super::normal_form::{NormalForm, normalized, warn_of_mixed_forms};
use super::words::{Weights, WordCounts, Words};
use super::{Algorithm, METHODS, Tokenizer};
use crate::corpus::Corpus;
use crate::error::fail;
use crate::{Error, Progress, Result};

/// The tokens that the user set aside. They get the first ids.
#[derive(Debug, Clone, Default)]
pub(crate) struct Reserved {
    /// The pad, bos and eos tokens, or none.
    pub special: Vec<String>,
    pub additional: Vec<String>,
}

impl Reserved {
    pub fn all(&self) -> impl Iterator<Item = &String> {
        self.special.iter().chain(&self.additional)
    }
}

/// All that the vocabulary's stage is told.
pub(crate) struct VocabSettings {
    pub(super) algorithm: Algorithm,
    pub(super) method: Box<dyn Method>,
    pub(super) size: usize,
    pub(super) reserved: Reserved,
    balance: Option<f64>,
    pub(super) normal_form: Option<NormalForm>,
}

impl VocabSettings {
    /// Makes every check that needs no corpus.
    pub fn new(algorithm: Algorithm, size: usize, reserved: Reserved, mut options: Options) -> Result<Self> {
        let method = (METHODS[algorithm as usize].configure)(&mut options)?;
        let balance = options.balance.take_if(|_| method.counts_words());
        let normal_form = options.normalize.take_if(|_| method.can_normalize());
        if let Some(flag) = options.first_flag() {
            fail!(Config, "{flag} does not apply to the algorithm {algorithm}; remove it");
        }
        if size > file::MAX_VOCAB_SIZE {
            fail!(Config, "the vocabulary size can be at most {}", file::MAX_VOCAB_SIZE);
        }
        method.fixed_tokens(size, &reserved)?;
        Ok(Self { algorithm, method, size, reserved, balance, normal_form })
    }

    /// Learns a vocabulary from all of `corpus`.
    pub fn learn(&self, corpus: &Corpus, progress: &Progress) -> Result<Tokenizer> {
        let mut training = Training::new(corpus, self.size, &self.reserved, self.balance, progress)?;
        training.normal_form = self.normal_form;
        if self.normal_form.is_none() && self.method.can_normalize() {
            warn_of_mixed_forms(corpus, progress)?;
        }
        let tokenizer = training.run(self.method.as_ref())?;
        let (asked, size) = (self.size, tokenizer.vocab_size());
        if size < asked {
            progress
                .warn(format!("the corpus is too small for {asked} tokens, so the vocabulary has {size}"));
        }
        Ok(tokenizer)
    }
}

/// One run of a [`Method`].
pub(super) struct Training<'a> {
    pub corpus: &'a Corpus,
    pub size: usize,
    pub reserved: &'a Reserved,
    pub weights: Weights,
    pub progress: &'a Progress,
    pub normal_form: Option<NormalForm>,
    reserved_matcher: AhoCorasick,
    /// Set by `explain`, which so shows the very steps that `train` takes.
    pub trace: Option<Trace>,
}

impl<'a> Training<'a> {
    pub fn new(
        corpus: &'a Corpus,
        size: usize,
        reserved: &'a Reserved,
        balance: Option<f64>,
        progress: &'a Progress,
    ) -> Result<Self> {
        if corpus.has_no_text() {
            fail!(Invalid, "there is nothing to train on: no text, and no pair with text on both sides");
        }
        let matcher = AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(reserved.all());
        Ok(Self {
            corpus,
            size,
            reserved,
            weights: Weights::new(corpus, balance),
            progress,
            normal_form: None,
            reserved_matcher: matcher
                .map_err(|error| Error::Config(format!("the reserved tokens: {error}")))?,
            trace: None,
        })
    }

    pub fn run(&mut self, method: &dyn Method) -> Result<Tokenizer> {
        let json = method.train(self)?;
        Tokenizer::from_json(self.normal_form.map(|form| form.add_to(&json)).unwrap_or(json))
    }

    /// Visits each row of texts with its part.
    pub fn for_each_row(&self, visit: impl FnMut(usize, &[String]) -> Result<()>) -> Result<()> {
        self.corpus.for_each_row(self.progress, visit)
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
    pub fn count_words(&self, split: impl Fn(&str, &mut dyn FnMut(&str)) -> Result<()>) -> Result<Words> {
        let mut counts = WordCounts::default();
        self.for_each_text(|part, column, text| {
            let weight = self.weights.of(part, column).weight;
            split(text, &mut |word| counts.add(word, weight))
        })?;
        Ok(counts.finish(self.progress))
    }

    /// `count` occurrences, in the units that words are counted in.
    pub fn weighed(&self, count: u64) -> u64 {
        count.saturating_mul(self.weights.unit)
    }

    /// Runs `trainer`, which was made from `words`, up to `size` tokens.
    pub fn merge(&mut self, trainer: &mut MergeTrainer<'_>, words: &Words, size: usize) -> Result<()> {
        if let Some(trace) = &mut self.trace {
            trace.follow_merges(trainer, words, self.size);
        }
        trainer.run(size, self.progress)
    }
}

/// The tokens that stand for no text of their own: reserved ones, the unknown one and fallback bytes.
pub(super) struct Symbolic {
    pub tokens: IndexSet<String>,
    /// Those of them that are recognised in a text.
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
pub(super) fn alphabet<'a>(texts: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    let mut is_seen = vec![false; char::MAX as usize + 1];
    for character in texts.into_iter().flat_map(str::chars) {
        is_seen[character as usize] = true;
    }
    ('\0'..=char::MAX).filter(|&character| is_seen[character as usize]).map(String::from).collect()
}

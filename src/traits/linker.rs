use super::Token;
use crate::Result;

/// Finds which tokens of a sentence pair translate each other.
pub trait Linker: Send + Sync {
    /// The links of the batch's pairs. They may depend on nothing but the batch.
    fn link(&self, batch: &Batch<'_>) -> Result<Linked>;

    /// Changes whenever the links would. A run resumes only from a checkpoint with the same one.
    fn fingerprint(&self) -> String {
        std::any::type_name::<Self>().to_owned()
    }

    /// How many batches may be linked at once.
    fn concurrency(&self) -> usize {
        usize::MAX
    }
}

/// Tokenized sentences and the pairs that they form. A row of three languages has three of each.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Batch<'a> {
    /// Each sentence, once.
    pub sentences: Vec<Sentence<'a>>,
    /// The pairs to link.
    pub pairs: Vec<Pair>,
}

impl<'a> Batch<'a> {
    /// The two sentences of `pair`.
    pub fn sides(&self, pair: &Pair) -> [&Sentence<'a>; 2] {
        pair.sides.map(|side| &self.sentences[side])
    }
}

/// A sentence and its tokens.
#[derive(Debug)]
#[non_exhaustive]
pub struct Sentence<'a> {
    /// The sentence as it was read.
    pub text: &'a str,
    /// Its tokens, in order.
    pub tokens: Vec<Token>,
    /// Its language, as an index into the run's list.
    pub language: usize,
}

/// Two sentences that translate each other.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Pair {
    /// The pair's place in the corpus, from 0, with skipped pairs counted.
    pub number: u64,
    /// Indices into [`Batch::sentences`].
    pub sides: [usize; 2],
}

/// What a [`Linker`] found in a batch.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Linked {
    /// The links of each pair, in order.
    pub links: Vec<Vec<Link>>,
    /// The tokens that could not take part, as a sentence's index and a position. They are not counted.
    pub unseen: std::collections::BTreeSet<(usize, usize)>,
}

impl From<Vec<Vec<Link>>> for Linked {
    fn from(links: Vec<Vec<Link>>) -> Self {
        Self { links, ..Self::default() }
    }
}

/// A token of the first sentence and one of the second that translate each other.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Link {
    /// A position in the first sentence, from 0.
    pub first: usize,
    /// A position in the second sentence, from 0.
    pub second: usize,
    /// From 0 to 1.
    pub confidence: f32,
}

impl Link {
    /// Links two positions.
    pub fn new(first: usize, second: usize, confidence: f32) -> Self {
        Self { first, second, confidence }
    }
}

use std::sync::Arc;

use kintok_base::error::{Result, fail};
use kintok_base::progress::Progress;

use super::{Link, Token};

/// Finds which tokens of a sentence pair translate each other.
///
/// A run first offers each linker a [`Sample`] to [`fit`](Self::fit) on, and then has it link every batch.
///
/// ```
/// use kintok::traits::{Batch, Link, Linked, Linker};
/// use kintok::{Corpus, TokenizerConfig, Trainer};
///
/// /// Links the tokens that stand at the same place.
/// struct InOrder;
///
/// impl Linker for InOrder {
///     fn link(&self, batch: &Batch<'_>) -> kintok::Result<Linked> {
///         let mut links = Vec::new();
///         for pair in &batch.pairs {
///             let [first, second] = batch.sides(pair);
///             let shared = first.tokens.len().min(second.tokens.len());
///             links.push((0..shared).map(|at| Link::new(at, at, 1.0)).collect());
///         }
///         Ok(links.into())
///     }
/// }
///
/// let corpus = Corpus::from_pairs([("the king", "le roi")].repeat(5))?;
/// let tokenizer = Trainer::new(TokenizerConfig::default())?.with_linker(InOrder).train(&corpus)?;
/// assert_eq!(tokenizer.group_of(" king")?, [" king", " roi"]);
/// # Ok::<(), kintok::Error>(())
/// ```
pub trait Linker: Send + Sync {
    /// The links of the batch's pairs. They must depend only on the batch, so that shards give the same result.
    fn link(&self, batch: &Batch<'_>) -> Result<Linked>;

    /// What errors and reports call it.
    fn name(&self) -> String {
        std::any::type_name::<Self>().to_owned()
    }

    /// Changes whenever the links would. A run resumes only from a checkpoint with the same one.
    fn fingerprint(&self) -> String {
        self.name()
    }

    /// How many batches may be linked at once.
    fn concurrency(&self) -> usize {
        usize::MAX
    }

    /// Learns from `sample`, and returns the linker to use from then on, or `None` if there is nothing to
    /// learn. The same sample must give the same linker, so that shards and resumed runs link alike.
    fn fit(&self, _sample: &dyn Sample, _progress: &Progress) -> Result<Option<Arc<dyn Linker>>> {
        Ok(None)
    }

    /// The state of a fitted linker, serialised for [`with_learned`](Self::with_learned).
    fn learned(&self) -> Option<String> {
        None
    }

    /// Restores a fitted linker from the state that [`learned`](Self::learned) returned, perhaps on another
    /// machine.
    fn with_learned(&self, _learned: &str) -> Result<Arc<dyn Linker>> {
        fail!(Invalid, "the linker {} cannot take over what another has learned", self.name())
    }
}

/// A bounded, seeded sample of a corpus. Its batches are tokenized only when a linker asks for them.
pub trait Sample: Sync {
    /// The names of the languages that [`Sentence::language`] indexes.
    fn languages(&self) -> &[String];

    /// The number of batches.
    fn batch_count(&self) -> usize;

    /// The index of the source that the batch at `index` comes from.
    fn part_of(&self, index: usize) -> usize;

    /// Calls `visit` with the batch at `index`. Several threads may call this at once.
    fn visit_batch(&self, index: usize, visit: &mut dyn FnMut(&Batch<'_>)) -> Result<()>;

    /// The user's dictionaries.
    fn glossaries(&self) -> Result<Vec<Glossary<'_>>>;
}

/// A dictionary, with each entry as a very short pair of sentences.
#[derive(Debug)]
#[non_exhaustive]
pub struct Glossary<'a> {
    /// The languages of its two sides, if the user named them.
    pub languages: Option<[usize; 2]>,
    /// The entries. The `language` fields of their sentences are not set.
    pub entries: Vec<[Sentence<'a>; 2]>,
}

/// Tokenized sentences and the pairs that they form. A row in three languages gives three sentences and three
/// pairs.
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
    /// The tokens for which the linker had no vector, as (sentence index, position). Their occurrences are not
    /// counted.
    pub unseen: std::collections::BTreeSet<(usize, usize)>,
    /// Each pair's score, if the linker has one: the mean over its words of ln(p(word | other sentence) /
    /// p(word)).
    pub evidence: Vec<Option<f32>>,
}

impl From<Vec<Vec<Link>>> for Linked {
    fn from(links: Vec<Vec<Link>>) -> Self {
        Self { links, ..Self::default() }
    }
}

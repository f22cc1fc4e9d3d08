//! The trait for aligners that return links. The plugin kit also compiles this file.

/// Links the tokens of sentence pairs, as word aligners such as fast_align do.
///
/// ```
/// use kintok::traits::{Link, PairLinker, TokenPair};
/// use kintok::{Corpus, TokenizerConfig, Trainer, anyhow, linking::PairLinking};
///
/// struct InOrder;
///
/// impl PairLinker for InOrder {
///     fn link(&self, pairs: &[TokenPair<'_>]) -> anyhow::Result<Vec<Vec<Link>>> {
///         let lengths = pairs.iter().map(|[first, second]| first.tokens.len().min(second.tokens.len()));
///         Ok(lengths.map(|length| (0..length).map(|at| Link::new(at, at, 1.0)).collect()).collect())
///     }
/// }
///
/// let corpus = Corpus::from_pairs([("the king", "le roi")].repeat(5))?;
/// let trainer = Trainer::new(TokenizerConfig::default())?.with_linker(PairLinking::new(Box::new(InOrder)));
/// assert_eq!(trainer.train(&corpus)?.group_of(" king")?, [" king", " roi"]);
/// # Ok::<(), kintok::Error>(())
/// ```
pub trait PairLinker: Send + Sync {
    /// The links of each pair. A pair's links must not depend on the other pairs in the call.
    fn link(&self, pairs: &[TokenPair<'_>]) -> anyhow::Result<Vec<Vec<Link>>>;

    /// Learns from `pairs`, and returns what it learned, for [`load`](Self::load) in another process. The same
    /// pairs must give the same result.
    fn fit(&mut self, _pairs: &[TokenPair<'_>]) -> anyhow::Result<Vec<u8>> {
        Ok(Vec::new())
    }

    /// Restores the state that [`fit`](Self::fit) returned.
    fn load(&mut self, learned: &[u8]) -> anyhow::Result<()> {
        anyhow::ensure!(learned.is_empty(), "it has `fit` but no `load`");
        Ok(())
    }

    /// What errors and reports call it.
    fn name(&self) -> String {
        std::any::type_name::<Self>().to_owned()
    }

    /// Changes whenever the links would, for any reason but fitting.
    fn fingerprint(&self) -> String {
        self.name()
    }
}

/// Two sentences that translate each other.
pub type TokenPair<'a> = [Side<'a>; 2];

/// One sentence of a [`TokenPair`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Side<'a> {
    /// A language code such as `en`, or `und-1` if the source names none.
    pub language: &'a str,
    /// The sentence's words, or its tokens with their leading spaces. A byte of a split character is escaped, as
    /// in `\xe2`.
    pub tokens: Vec<&'a str>,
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

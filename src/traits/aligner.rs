//! The trait for aligners that return vectors. The plugin kit also compiles this file, so it may use only
//! `kintok_base`.

use std::ops::Range;

use kintok_base::error::{Result, excerpt, fail};

/// Encodes sentences into one vector for each subword piece, such that translations have similar vectors.
///
/// An aligner must cover the whole of each text, however long.
///
/// ```
/// use kintok::{Aligner, Encoding, anyhow};
///
/// /// Gives each character a vector from its code, so that only equal characters lie close.
/// struct Characters;
///
/// impl Aligner for Characters {
///     fn encode(&self, texts: &[&str]) -> anyhow::Result<Encoding> {
///         let mut rows = Vec::new();
///         for text in texts {
///             let mut pieces = Vec::new();
///             for (index, character) in text.chars().enumerate() {
///                 let angle = u32::from(character) as f32;
///                 pieces.push((index..index + 1, [angle.cos(), angle.sin()]));
///             }
///             rows.push(pieces);
///         }
///         Ok(Encoding::from_pieces(texts, 2, rows)?)
///     }
/// }
///
/// assert_eq!(Characters.encode(&["été"])?.pieces(0).len(), 3);
/// # anyhow::Ok(())
/// ```
pub trait Aligner: Send + Sync {
    /// The pieces of each text, with their vectors and character spans.
    fn encode(&self, texts: &[&str]) -> anyhow::Result<Encoding>;

    /// What errors and reports call this aligner.
    fn name(&self) -> String {
        std::any::type_name::<Self>().to_owned()
    }

    /// Changes whenever the vectors would. A run resumes only from a checkpoint with the same one.
    fn fingerprint(&self) -> String {
        self.name()
    }

    /// Whether the vectors are exact, as a mock's are. Such an aligner links by cosine alone by default, so that its
    /// links are predictable. Any other serves as a prior for the statistical aligner.
    fn is_exact(&self) -> bool {
        false
    }

    /// How [`encode`](Self::encode) prefers to be called.
    fn batch_limits(&self) -> BatchLimits {
        BatchLimits::default()
    }
}

/// Upper bounds on one call of [`Aligner::encode`]. A text that exceeds them by itself is sent in a call of its
/// own.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct BatchLimits {
    /// The number of texts.
    pub texts: usize,
    /// The padded size of the batch: the number of texts times the tokens of the longest.
    pub tokens: usize,
    /// Whether several calls may run at once.
    pub concurrent: bool,
}

impl Default for BatchLimits {
    fn default() -> Self {
        Self { texts: 256, tokens: 8192, concurrent: true }
    }
}

/// The word pieces of a batch of texts: a vector and a span for each.
///
/// Spans count Unicode scalar values, as Python's string indices do. Positions with an empty span
/// (special tokens, padding) are dropped on the way in.
#[derive(Debug, Clone, PartialEq)]
pub struct Encoding {
    dim: usize,
    vectors: Vec<f32>,
    spans: Vec<[u32; 2]>,
    /// The index of each text's first piece, followed by the total number of pieces.
    starts: Vec<usize>,
}

impl Encoding {
    /// From padded arrays: `vectors` is `[texts, length, dim]` and `spans` is `[texts, length]`.
    pub fn new(
        texts: &[&str],
        length: usize,
        dim: usize,
        vectors: &[f32],
        spans: &[[u32; 2]],
    ) -> Result<Self> {
        let batch = texts.len();
        let positions = batch.checked_mul(length);
        if positions != Some(spans.len()) || spans.len().checked_mul(dim) != Some(vectors.len()) {
            let (values, spans) = (vectors.len(), spans.len());
            fail!(
                Invalid,
                "{values} values and {spans} spans do not have the shape [{batch}, {length}, {dim}]"
            );
        }
        let piece = |at: usize| (spans[at][0] as usize..spans[at][1] as usize, &vectors[at * dim..][..dim]);
        Self::from_pieces(texts, dim, (0..batch).map(|row| (row * length..(row + 1) * length).map(piece)))
    }

    /// From each text's own list of spans and vectors, with no padding.
    pub fn from_pieces<Vector: AsRef<[f32]>>(
        texts: &[&str],
        dim: usize,
        rows: impl IntoIterator<Item = impl IntoIterator<Item = (Range<usize>, Vector)>>,
    ) -> Result<Self> {
        let mut encoding = Self { dim, vectors: Vec::new(), spans: Vec::new(), starts: vec![0] };
        for (index, row) in rows.into_iter().enumerate() {
            let Some(text) = texts.get(index) else {
                fail!(Invalid, "more rows than the {} texts", texts.len())
            };
            let characters = text.chars().count();
            for (span, vector) in row {
                // An empty span marks padding or a special token.
                if span.start != span.end {
                    check_piece(text, characters, &span, vector.as_ref(), dim)?;
                    encoding.spans.push([span.start as u32, span.end as u32]);
                    encoding.vectors.extend_from_slice(vector.as_ref());
                }
            }
            encoding.starts.push(encoding.spans.len());
        }
        if encoding.len() != texts.len() {
            fail!(Invalid, "wrong shape: {} rows for {} texts", encoding.len(), texts.len());
        }
        Ok(encoding)
    }

    /// The number of texts.
    pub fn len(&self) -> usize {
        self.starts.len() - 1
    }

    /// Whether there is no text.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The length of each vector.
    pub fn dim(&self) -> usize {
        self.dim
    }

    /// The character span and vector of each piece of the text at `index`.
    pub fn pieces(&self, index: usize) -> impl ExactSizeIterator<Item = (Range<usize>, &[f32])> {
        (self.starts[index]..self.starts[index + 1]).map(|at| {
            let [start, end] = self.spans[at];
            (start as usize..end as usize, &self.vectors[at * self.dim..][..self.dim])
        })
    }

    /// The length, vectors and spans that [`Encoding::new`] takes.
    pub fn to_padded(&self) -> (usize, Vec<f32>, Vec<[u32; 2]>) {
        let length = self.starts.windows(2).map(|row| row[1] - row[0]).max().unwrap_or(0);
        let (mut vectors, mut spans) = (Vec::new(), Vec::new());
        for (index, row) in self.starts.windows(2).enumerate() {
            vectors.extend_from_slice(&self.vectors[row[0] * self.dim..row[1] * self.dim]);
            spans.extend_from_slice(&self.spans[row[0]..row[1]]);
            vectors.resize((index + 1) * length * self.dim, 0.0);
            spans.resize((index + 1) * length, [0, 0]);
        }
        (length, vectors, spans)
    }
}

fn check_piece(text: &str, characters: usize, span: &Range<usize>, vector: &[f32], dim: usize) -> Result<()> {
    if span.start > span.end || span.end > characters {
        let text = excerpt(text);
        fail!(Invalid, "span {span:?} is outside {text}, which has {characters} characters (not bytes)");
    }
    if vector.len() != dim || dim == 0 {
        fail!(Invalid, "a vector of {} values does not have the shape [{dim}], or is empty", vector.len());
    }
    // Unlike `all`, a fold has no early exit, so it is vectorised.
    if !vector.iter().fold(true, |finite, value| finite & value.is_finite()) {
        fail!(Invalid, "the vector at {span:?} of {} holds NaN or infinity", excerpt(text));
    }
    Ok(())
}

//! The weights by which a token's embedding includes those of its translations.

use std::collections::BTreeMap;
use std::path::Path;

use kintok_base::error::{Error, Result};
use kintok_base::{files, output};
use rustc_hash::FxHashMap;
use safetensors::Dtype;
use safetensors::tensor::TensorView;

use super::Limits;
use super::counts::{LinkCounts, add_to};
use super::evidence::RuleInput;
use crate::traits::Tokenize;

/// Smaller weights are mostly alignment errors. Dropping them also bounds the number of entries per token.
const LEAST_WEIGHT: f64 = 0.01;
const FORMAT_VERSION: u32 = 1;

/// One token's weights, keyed by the other token's id.
type Row = BTreeMap<u32, f64>;

/// A sparse token-by-token matrix W in CSR form, with each token's language.
///
/// ```text
/// A[t,u] = links(t,u) / occurrences(t)        W = A + A²        embedding(t) = e(t) + Σ_u W[t,u] e(u)
/// ```
///
/// The A² term connects a word to its other forms, and connects two languages that were each paired only with a
/// third.
///
/// ```
/// use kintok::{GroupedTokenizer, TokenizerConfig};
///
/// let pairs = [("the king sleeps", "le roi dort"), ("a king eats", "un roi mange")].repeat(10);
/// let tokenizer = GroupedTokenizer::train(pairs, &TokenizerConfig::default())?;
/// let [king, roi] = [" king", " roi"].map(|word| tokenizer.tokenizer().find(word).unwrap());
/// assert!(tokenizer.sharing()?.row(roi).any(|(token, weight)| token == king && weight > 0.9));
/// # Ok::<(), kintok::Error>(())
/// ```
#[derive(Debug, Clone, PartialEq)]
pub struct Sharing {
    /// The index of each token's first entry, followed by the total number of entries.
    pub row_starts: Vec<u32>,
    /// Each entry's other token.
    pub columns: Vec<u32>,
    /// Each entry's weight.
    pub weights: Vec<f32>,
    /// The languages' names.
    pub languages: Vec<String>,
    /// Each token's main language as an index into `languages`, or `None` if it never occurred in a pair.
    pub token_languages: Vec<Option<u32>>,
}

/// The matrix A: for each token, the share of its occurrences that are linked to each other token.
fn link_shares(counts: &LinkCounts, tokenizer: &dyn Tokenize) -> Vec<Row> {
    let size = tokenizer.vocab_size();
    let mut links = FxHashMap::default();
    for (roles, &count) in counts.sections.values().flat_map(|section| &section.links) {
        let [first, second] = roles.map(|role| role.token());
        add_to(&mut links, [first, second], count);
        add_to(&mut links, [second, first], count);
    }
    let (occurrences, mut rows) = (counts.occurrences(size), vec![Row::new(); size]);
    let can_share = |id: u32| (id as usize) < size && tokenizer.unit_text(id).is_some();
    for ([token, other], count) in links {
        if token != other && can_share(token) && can_share(other) {
            let share = count as f64 / occurrences[token as usize].max(count).max(1) as f64;
            rows[token as usize].extend((share >= LEAST_WEIGHT).then_some((other, share)));
        }
    }
    // A pair in the user's `always` list gets full weight, whatever the corpus says.
    for &[first, second] in counts.knowledge.always.iter().filter(|pair| pair.iter().all(|&id| can_share(id)))
    {
        rows[first as usize].insert(second, 1.0);
        rows[second as usize].insert(first, 1.0);
    }
    rows
}

fn with_second_step(row: &Row, rows: &[Row]) -> Row {
    let mut reached = row.clone();
    for (&between, first_step) in row {
        for (&other, second_step) in &rows[between as usize] {
            *reached.entry(other).or_default() += first_step * second_step;
        }
    }
    reached
}

impl Sharing {
    pub(crate) fn new(counts: &LinkCounts, tokenizer: &dyn Tokenize, config: &Limits) -> Result<Self> {
        if counts.last_id().is_some_and(|id| id as usize >= tokenizer.unit_count()) {
            return Err(Error::Invalid(
                "the link counts name tokens that the vocabulary lacks; count again".into(),
            ));
        }
        let RuleInput { counts, languages, .. } = RuleInput::gather(counts, tokenizer, config);
        let mut sharing = Self {
            row_starts: vec![0],
            columns: Vec::new(),
            weights: Vec::new(),
            languages: counts.languages.clone(),
            token_languages: languages[..tokenizer.vocab_size()]
                .iter()
                .map(|language| language.map(|number| number as u32))
                .collect(),
        };
        let is_barred =
            |a, b| counts.knowledge.never.contains(&[a, b]) || counts.knowledge.never.contains(&[b, a]);
        let mut rows = link_shares(&counts, tokenizer);
        for (token, row) in (0..).zip(&mut rows) {
            row.retain(|&other, _| !is_barred(token, other));
        }
        for (token, row) in (0..).zip(&rows) {
            for (other, weight) in with_second_step(row, &rows) {
                if weight >= LEAST_WEIGHT && !is_barred(token, other) {
                    sharing.columns.push(other);
                    sharing.weights.push(weight as f32);
                }
            }
            sharing.row_starts.push(sharing.columns.len() as u32);
        }
        Ok(sharing)
    }

    /// The tokens that `token` shares with, and their weights. An id that is out of range has none.
    pub fn row(&self, token: u32) -> impl Iterator<Item = (u32, f32)> {
        let bounds = self.row_starts.get(token as usize..token as usize + 2);
        bounds
            .map_or(0..0, |bounds| bounds[0] as usize..bounds[1] as usize)
            .map(|at| (self.columns[at], self.weights[at]))
    }

    /// Writes a safetensors file with a tensor for each list, in which a token without a language has -1. The
    /// metadata's one key, `kintok`, holds the languages' names as JSON.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let integers = |values: &[u32]| Vec::from_iter(values.iter().flat_map(|value| value.to_le_bytes()));
        let languages = Vec::from_iter(
            self.token_languages.iter().map(|language| language.unwrap_or((-1i32).cast_unsigned())),
        );
        let tensors = [
            ("row_starts", Dtype::I32, integers(&self.row_starts)),
            ("columns", Dtype::I32, integers(&self.columns)),
            ("weights", Dtype::F32, self.weights.iter().flat_map(|weight| weight.to_le_bytes()).collect()),
            ("token_languages", Dtype::I32, integers(&languages)),
        ];
        let views = tensors.iter().map(|(name, kind, bytes)| {
            (
                *name,
                TensorView::new(*kind, vec![bytes.len() / 4], bytes).expect("the shape is that of the bytes"),
            )
        });
        // One key only, since the library writes several keys in an order that varies between runs.
        let facts = serde_json::json!({"format_version": FORMAT_VERSION, "languages": self.languages});
        let metadata = [("kintok".to_owned(), files::to_json(&facts))].into();
        let bytes =
            safetensors::serialize(views, Some(metadata)).map_err(|cause| Error::in_file(&path, cause))?;
        output::write(path.as_ref(), bytes)
    }
}

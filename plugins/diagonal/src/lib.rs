//! The aligner of "A Simple, Fast, and Effective Reparameterization of IBM Model 2" (Dyer, Chahuneau and Smith,
//! 2013), known as fast_align. Each word is aligned to one word of the other sentence, with a prior that favours
//! the diagonal. The prior's tension is an option here, and is not learned.

use std::collections::{BTreeMap, HashMap};

use kintok_plugin::anyhow::{Result, ensure};
use kintok_plugin::{Link, PairLinker, Side, TokenPair, export_linker, serde_json};
use serde::{Deserialize, Serialize};

/// The probability that a word is aligned to NULL.
const NULL_PRIOR: f64 = 0.08;
/// The Dirichlet prior on a word's translations, which makes the table sparse.
const PRIOR: f64 = 0.01;
/// The probability of an unseen translation. Entries below it are pruned.
const FLOOR: f64 = 1e-9;
const LEAST_KEPT: f64 = 1e-6;
/// Two words are linked if the geometric mean of their two posteriors is above this.
const THRESHOLD: f64 = 0.3;
/// The index of NULL, which is also used for words that were not seen in training.
const NULL: u32 = 0;
const UNSEEN: u32 = u32::MAX;

#[derive(Deserialize)]
#[serde(default)]
struct Options {
    iterations: usize,
    tension: f64,
}

impl Default for Options {
    fn default() -> Self {
        Self { iterations: 5, tension: 4.0 }
    }
}

/// The translation table t(produced | given). It is uniform before training.
type TranslationTable = HashMap<u32, HashMap<u32, f64>>;

#[derive(Default, Serialize, Deserialize)]
struct Learned {
    words: HashMap<String, u32>,
    /// One table for each ordered pair of languages.
    tables: BTreeMap<String, TranslationTable>,
}

struct Diagonal {
    options: Options,
    learned: Learned,
}

fn plain(token: &str) -> String {
    token.trim().to_lowercase()
}

fn direction(given: &Side<'_>, produced: &Side<'_>) -> String {
    format!("{} to {}", given.language, produced.language)
}

/// The derivative of the logarithm of the gamma function, by its asymptotic series.
fn digamma(x: f64) -> f64 {
    if x < 6.0 {
        return digamma(x + 1.0) - 1.0 / x;
    }
    x.ln() - 1.0 / (2.0 * x) - 1.0 / (12.0 * x.powi(2)) + 1.0 / (120.0 * x.powi(4))
}

impl Diagonal {
    fn numbers(&self, side: &Side<'_>) -> Vec<u32> {
        side.tokens
            .iter()
            .map(|token| self.learned.words.get(&plain(token)).copied().unwrap_or(UNSEEN))
            .collect()
    }

    /// For each `produced` word, the posterior of each `given` word, followed by that of NULL.
    fn posteriors(&self, table: &TranslationTable, given: &[u32], produced: &[u32]) -> Vec<Vec<f64>> {
        let rows = Vec::from_iter(given.iter().chain(&[NULL]).map(|word| table.get(word)));
        let all = produced.iter().enumerate().map(|(position, word)| {
            let place = (position + 1) as f64 / produced.len() as f64;
            let distances = (1..=given.len()).map(|other| (other as f64 / given.len() as f64 - place).abs());
            let leanings = Vec::from_iter(distances.map(|distance| (-self.options.tension * distance).exp()));
            let scale = (1.0 - NULL_PRIOR) / leanings.iter().sum::<f64>();

            let priors = leanings.iter().map(|leaning| leaning * scale).chain([NULL_PRIOR]);
            let joint = priors
                .zip(&rows)
                .map(|(prior, row)| prior * row.and_then(|row| row.get(word)).unwrap_or(&FLOOR));
            let joint = Vec::from_iter(joint);
            let total: f64 = joint.iter().sum();
            joint.into_iter().map(|probability| probability / total).collect()
        });
        all.collect()
    }

    /// One step of variational EM.
    fn improve(&self, table: &TranslationTable, pairs: &[[Vec<u32>; 2]]) -> TranslationTable {
        let (mut counts, mut totals) = (TranslationTable::new(), HashMap::<u32, f64>::new());
        for [given, produced] in pairs {
            for (&word, posteriors) in produced.iter().zip(self.posteriors(table, given, produced)) {
                for (&source, posterior) in given.iter().chain(&[NULL]).zip(posteriors) {
                    *counts.entry(source).or_default().entry(word).or_default() += posterior;
                    *totals.entry(source).or_default() += posterior;
                }
            }
        }
        for (source, row) in &mut counts {
            let total = digamma(totals[source] + PRIOR * row.len() as f64);
            row.values_mut().for_each(|count| *count = (digamma(*count + PRIOR) - total).exp());
            row.retain(|_, probability| *probability > LEAST_KEPT);
        }
        counts
    }

    fn link_pair(&self, [first, second]: &TokenPair<'_>) -> Vec<Link> {
        let posteriors = |given, produced| {
            let table = self.learned.tables.get(&direction(given, produced))?;
            Some(self.posteriors(table, &self.numbers(given), &self.numbers(produced)))
        };
        let (Some(of_first), Some(of_second)) = (posteriors(second, first), posteriors(first, second)) else {
            return Vec::new();
        };
        let mut links = Vec::new();
        for (row, posteriors) in of_first.iter().enumerate() {
            for (column, other) in of_second.iter().enumerate() {
                let confidence = (posteriors[column] * other[row]).sqrt();
                links.extend((confidence > THRESHOLD).then(|| Link::new(row, column, confidence as f32)));
            }
        }
        links
    }
}

impl PairLinker for Diagonal {
    fn link(&self, pairs: &[TokenPair<'_>]) -> Result<Vec<Vec<Link>>> {
        Ok(pairs.iter().map(|pair| self.link_pair(pair)).collect())
    }

    fn fit(&mut self, pairs: &[TokenPair<'_>]) -> Result<Vec<u8>> {
        self.learned = Learned::default();
        for token in pairs.iter().flatten().flat_map(|side| &side.tokens) {
            let next = self.learned.words.len() as u32 + 1;
            self.learned.words.entry(plain(token)).or_insert(next);
        }
        let mut directions = BTreeMap::<String, Vec<[Vec<u32>; 2]>>::new();
        for [given, produced] in pairs.iter().flat_map(|[first, second]| [[first, second], [second, first]]) {
            directions
                .entry(direction(given, produced))
                .or_default()
                .push([given, produced].map(|side| self.numbers(side)));
        }
        for (name, pairs) in directions {
            let table = (0..self.options.iterations)
                .fold(TranslationTable::new(), |table, _| self.improve(&table, &pairs));
            self.learned.tables.insert(name, table);
        }
        // Sort the keys, so that equal tables serialise to equal bytes.
        let mut learned = serde_json::to_value(&self.learned)?;
        learned.sort_all_objects();
        Ok(serde_json::to_vec(&learned)?)
    }

    fn load(&mut self, learned: &[u8]) -> Result<()> {
        self.learned = serde_json::from_slice(learned)?;
        Ok(())
    }
}

export_linker!(|options: Options| {
    ensure!((0.0..=100.0).contains(&options.tension), "tension must be from 0 to 100");
    Ok(Diagonal { options, learned: Learned::default() })
});

//! Unsupervised language identification for pairs that name no languages.
//!
//! Sentences are clustered with a mixture of unigram models over their tokens, fitted by annealed Gibbs sampling.
//! There are more clusters than languages. Clusters with similar token distributions are then merged, unless
//! their sentences are paired with each other. A new pair is identified by naive Bayes.

use indexmap::{IndexMap, IndexSet};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use kintok_base::random::Random;

const MAX_CLUSTERS_A_SIDE: usize = 16;
const TOKENS_A_CLUSTER: usize = 1000;
/// The number of sampling rounds is chosen to process about this many tokens in all, within `ROUNDS`.
const VISITS: usize = 4_000_000;
const ROUNDS: std::ops::RangeInclusive<usize> = 12..=150;
const SMOOTHING: f32 = 0.05;
/// Two clusters are one language if their Bhattacharyya coefficient, Σ_t √(p(t) q(t)), is above this. Topics
/// within a language are well above it, and different languages below.
const SAME_LANGUAGE: f64 = 0.45;
/// Two clusters are never merged if this share of the smaller one's sentences is paired with the other.
const TRANSLATED_SHARE: f64 = 0.05;
/// A cluster with fewer sentences is ignored as noise, unless the whole sample is small.
const MIN_SENTENCES: usize = 25;

/// The languages of a run, with a classifier for pairs that do not name theirs.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Languages {
    pub names: Vec<String>,
    /// The language pairs that were found among the unnamed pairs, each with its log count as a prior.
    pairs: Vec<([usize; 2], f32)>,
    /// Each token's log-probability in each language.
    scores: FxHashMap<u32, Vec<f32>>,
}

#[derive(Default, Clone)]
struct Cluster {
    tokens: FxHashMap<u32, u64>,
    total: u64,
    sentences: usize,
    is_named: bool,
}

impl Cluster {
    fn add(&mut self, sentence: &[u32]) {
        for &token in sentence {
            *self.tokens.entry(token).or_default() += 1;
        }
        self.total += sentence.len() as u64;
        self.sentences += 1;
    }

    fn absorb(&mut self, other: Self) {
        for (token, count) in other.tokens {
            *self.tokens.entry(token).or_default() += count;
        }
        self.total += other.total;
        self.sentences += other.sentences;
    }

    /// Additive smoothing, in which `spread` is `SMOOTHING` times the number of distinct tokens.
    fn log_probability(&self, token: u32, spread: f32) -> f32 {
        let count = self.tokens.get(&token).map_or(0.0, |&count| count as f32);
        ((count + SMOOTHING) / (self.total as f32 + spread)).ln()
    }

    fn overlap(&self, other: &Self) -> f64 {
        // Summed as integers, so that the order of the map cannot matter.
        let shared: u64 = self
            .tokens
            .iter()
            .filter_map(|(token, count)| Some(((count * other.tokens.get(token)?) << 16).isqrt()))
            .sum();
        shared as f64 / 256.0 / ((self.total * other.total) as f64).sqrt().max(1.0)
    }
}

/// The Gibbs sampler's state: how often each token occurs in each cluster.
struct Tally {
    /// Indexed by `token * clusters + cluster`.
    counts: Vec<u32>,
    totals: Vec<usize>,
    /// A look-up table of ln(count + `SMOOTHING`).
    logs: Vec<f32>,
    spread: f32,
}

impl Tally {
    fn new(sentences: &IndexSet<&[u32]>, token_count: usize, clusters: usize) -> Self {
        let distinct: FxHashSet<u32> = sentences.iter().copied().flatten().copied().collect();
        let size = distinct.iter().max().map_or(0, |&last| last as usize + 1);
        Self {
            counts: vec![0; size * clusters],
            totals: vec![0; clusters],
            logs: (0..=token_count).map(|count| (count as f32 + SMOOTHING).ln()).collect(),
            spread: SMOOTHING * distinct.len() as f32,
        }
    }

    fn add(&mut self, sentence: &[u32], cluster: usize) {
        for &token in sentence {
            self.counts[token as usize * self.totals.len() + cluster] += 1;
        }
        self.totals[cluster] += sentence.len();
    }

    fn remove(&mut self, sentence: &[u32], cluster: usize) {
        for &token in sentence {
            self.counts[token as usize * self.totals.len() + cluster] -= 1;
        }
        self.totals[cluster] -= sentence.len();
    }

    /// The sentence's log-probability in each cluster.
    fn log_likelihoods(&self, sentence: &[u32]) -> Vec<f32> {
        let mut log_likelihoods: Vec<f32> = self
            .totals
            .iter()
            .map(|&total| -(total as f32 + self.spread).ln() * sentence.len() as f32)
            .collect();
        for &token in sentence {
            for (log_likelihood, &count) in
                log_likelihoods.iter_mut().zip(&self.counts[token as usize * self.totals.len()..])
            {
                *log_likelihood += self.logs[count as usize];
            }
        }
        log_likelihoods
    }
}

/// Assigns each sentence a cluster by collapsed Gibbs sampling. The temperature falls to 0 over the rounds, which
/// keeps short sentences from settling early in clusters of mixed languages.
fn sample_clusters(all: &[&[u32]]) -> Vec<usize> {
    // Deduplicate first, since copies of a sentence would keep each other in their cluster.
    let mut sentences = IndexSet::new();
    let places: Vec<usize> = all.iter().map(|&sentence| sentences.insert_full(sentence).0).collect();
    let token_count: usize = sentences.iter().map(|sentence| sentence.len()).sum();
    let clusters_a_side = (token_count / TOKENS_A_CLUSTER / 2).clamp(2, MAX_CLUSTERS_A_SIDE);

    // First sides start in the even clusters and second sides in the odd, which is often right already.
    let (mut assignments, mut random) = (vec![0; sentences.len()], Random::new(0));
    for (index, &place) in places.iter().enumerate() {
        assignments[place] = random.bits() as usize % clusters_a_side * 2 + index % 2;
    }
    let mut tally = Tally::new(&sentences, token_count, 2 * clusters_a_side);
    for (sentence, &assigned) in sentences.iter().zip(&assignments) {
        tally.add(sentence, assigned);
    }

    // The Gumbel-max trick: the best score after adding Gumbel noise is a draw from the softmax.
    let noise: Vec<f32> = (0..4096).map(|_| -(-random.unit().ln()).ln() as f32).collect();
    let rounds = (VISITS / token_count.max(1)).clamp(*ROUNDS.start(), *ROUNDS.end());
    for round in 1..=rounds {
        let temperature = 2.0 * (rounds - round) as f32 / rounds as f32;
        for (sentence, assigned) in sentences.iter().zip(&mut assignments) {
            tally.remove(sentence, *assigned);
            let mut log_likelihoods = tally.log_likelihoods(sentence);
            for log_likelihood in &mut log_likelihoods {
                *log_likelihood += temperature * noise[random.bits() as usize % noise.len()];
            }
            for (other, &total) in tally.totals.iter().enumerate() {
                if total > 0 && log_likelihoods[other] > log_likelihoods[*assigned] {
                    *assigned = other;
                }
            }
            tally.add(sentence, *assigned);
        }
    }
    places.into_iter().map(|place| assignments[place]).collect()
}

/// The two most similar clusters that may be merged, if any.
fn closest(clusters: &[Cluster], assignments: &[usize]) -> Option<(usize, usize)> {
    let mut pairs_between = vec![vec![0; clusters.len()]; clusters.len()];
    for pair in assignments.chunks(2) {
        pairs_between[pair[0].min(pair[1])][pair[0].max(pair[1])] += 1;
    }
    let (mut best, mut best_overlap) = (None, SAME_LANGUAGE.next_up());
    // Named clusters come first, and two of them are never one language.
    for (b, second) in clusters.iter().enumerate().filter(|(_, cluster)| !cluster.is_named) {
        for (a, first) in clusters[..b].iter().enumerate() {
            let smaller = first.sentences.min(second.sentences);
            if f64::from(pairs_between[a][b]) >= TRANSLATED_SHARE * smaller as f64 {
                continue;
            }
            let overlap = first.overlap(second);
            if overlap >= best_overlap {
                (best, best_overlap) = (Some((a, b)), overlap);
            }
        }
    }
    best
}

/// Returns the clusters and each sentence's cluster index. The first `named_count` clusters are the named
/// languages.
fn cluster(
    named_count: usize,
    named: &[(usize, Vec<u32>)],
    sentences: &[&[u32]],
) -> (Vec<Cluster>, Vec<usize>) {
    let mut clusters = vec![Cluster { is_named: true, ..Cluster::default() }; named_count];
    clusters.resize(named_count + 2 * MAX_CLUSTERS_A_SIDE, Cluster::default());
    for (language, sentence) in named {
        clusters[*language].add(sentence);
    }
    let mut assignments: Vec<usize> =
        sample_clusters(sentences).into_iter().map(|assigned| named_count + assigned).collect();
    for (sentence, &assigned) in sentences.iter().zip(&assignments) {
        clusters[assigned].add(sentence);
    }
    while let Some((kept, gone)) = closest(&clusters, &assignments) {
        let absorbed = std::mem::take(&mut clusters[gone]);
        clusters[kept].absorb(absorbed);
        for assigned in assignments.iter_mut().filter(|assigned| **assigned == gone) {
            *assigned = kept;
        }
    }
    (clusters, assignments)
}

impl Languages {
    /// Discovers the languages of `unnamed` pairs from their word tokens. `named` sentences come with an index
    /// into `names`, and a cluster that resembles them gets that name.
    pub fn discover(mut names: Vec<String>, named: &[(usize, Vec<u32>)], unnamed: &[[Vec<u32>; 2]]) -> Self {
        let sentences: Vec<&[u32]> = unnamed.iter().flatten().map(Vec::as_slice).collect();
        let (named_count, fewest) = (names.len(), MIN_SENTENCES.min(sentences.len() / 4));
        let (clusters, assignments) = cluster(named_count, named, &sentences);

        // The cluster of each language. Languages are numbered in order of first appearance.
        let mut sources: IndexSet<usize> = (0..named_count).collect();
        let mut pair_counts: IndexMap<[usize; 2], f32> = IndexMap::new();
        for pair in assignments.as_chunks::<2>().0 {
            if pair[0] != pair[1] && pair.iter().all(|&assigned| clusters[assigned].sentences >= fewest) {
                *pair_counts.entry(pair.map(|assigned| sources.insert_full(assigned).0)).or_default() += 1.0;
            }
        }
        if pair_counts.is_empty() {
            // If no two clusters are large enough, assume that each side is one language.
            names.extend(["und-1".into(), "und-2".into()]);
            return Self {
                names,
                pairs: vec![([named_count, named_count + 1], 0.0)],
                scores: FxHashMap::default(),
            };
        }
        names.extend((1..=sources.len() - named_count).map(|number| format!("und-{number}")));

        let tokens: FxHashSet<u32> =
            clusters.iter().flat_map(|cluster| cluster.tokens.keys()).copied().collect();
        let (spread, mut scores) = (SMOOTHING * tokens.len() as f32, FxHashMap::default());
        for token in tokens {
            scores.insert(
                token,
                sources.iter().map(|&source| clusters[source].log_probability(token, spread)).collect(),
            );
        }
        Self {
            names,
            pairs: pair_counts.into_iter().map(|(languages, count)| (languages, count.ln())).collect(),
            scores,
        }
    }

    /// A sentence's log-probability in each language.
    fn log_likelihoods(&self, tokens: impl Iterator<Item = u32>) -> Vec<f32> {
        let mut log_likelihoods = vec![0.0; self.names.len()];
        for scores in tokens.filter_map(|token| self.scores.get(&token)) {
            for (log_likelihood, score) in log_likelihoods.iter_mut().zip(scores) {
                *log_likelihood += score;
            }
        }
        log_likelihoods
    }

    /// The likeliest languages of a pair's two sides.
    pub fn identify(&self, sides: [impl Iterator<Item = u32>; 2]) -> [usize; 2] {
        if let [(only, _)] = self.pairs[..] {
            return only;
        }
        let [first, second] = sides.map(|tokens| self.log_likelihoods(tokens));
        let scored = self.pairs.iter().map(|&([a, b], prior)| ([a, b], prior + first[a] + second[b]));
        scored.max_by(|a, b| a.1.total_cmp(&b.1)).map_or([0, 0], |(languages, _)| languages)
    }
}

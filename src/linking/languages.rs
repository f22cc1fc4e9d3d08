//! Finding the languages in pairs that name none.
//!
//! Sentences are dealt into many clusters by the tokens that they use. Clusters that use much the same
//! tokens are then joined, unless they translate each other.

use indexmap::{IndexMap, IndexSet};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use kintok_base::random::Random;

const MAX_CLUSTERS_A_SIDE: usize = 16;
const TOKENS_A_CLUSTER: usize = 1000;
/// A small sample gets more rounds, up to about this many visits of tokens.
const VISITS: usize = 4_000_000;
const ROUNDS: std::ops::RangeInclusive<usize> = 12..=150;
const SMOOTHING: f32 = 0.05;
/// Topics within a language overlap well above this (the Bhattacharyya coefficient), and languages below.
const SAME_LANGUAGE: f64 = 0.45;
/// Two clusters translate each other if pairs between them hold this share of the smaller.
const TRANSLATED_SHARE: f64 = 0.05;
/// A smaller cluster is noise, unless the whole sample is small.
const MIN_SENTENCES: usize = 25;

/// The languages of a run, and how to tell those of an unnamed pair.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Languages {
    pub names: Vec<String>,
    /// The language pairs that unnamed pairs come in, with the log of each one's count.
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

    /// `spread` is the smoothing of all tokens together.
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

/// How often each token occurs in each cluster, while sentences are being dealt.
struct Tally {
    /// By token, then by cluster.
    counts: Vec<u32>,
    totals: Vec<usize>,
    /// The log of each count, smoothed.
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
    fn fits(&self, sentence: &[u32]) -> Vec<f32> {
        let mut fits: Vec<f32> = self
            .totals
            .iter()
            .map(|&total| -(total as f32 + self.spread).ln() * sentence.len() as f32)
            .collect();
        for &token in sentence {
            for (fit, &count) in fits.iter_mut().zip(&self.counts[token as usize * self.totals.len()..]) {
                *fit += self.logs[count as usize];
            }
        }
        fits
    }
}

/// Moves each sentence to a cluster that explains it well, leaving its own tokens out. Noise that fades
/// over the rounds (Gibbs sampling, annealed) keeps short sentences from settling in mixed clusters.
fn deal(all: &[&[u32]]) -> Vec<usize> {
    // A repeated sentence would hold its copy in place.
    let mut sentences = IndexSet::new();
    let places: Vec<usize> = all.iter().map(|&sentence| sentences.insert_full(sentence).0).collect();
    let token_count: usize = sentences.iter().map(|sentence| sentence.len()).sum();
    let clusters_a_side = (token_count / TOKENS_A_CLUSTER / 2).clamp(2, MAX_CLUSTERS_A_SIDE);

    // First sides start in the even clusters and second sides in the odd, which is often right already.
    let (mut homes, mut random) = (vec![0; sentences.len()], Random::new(0));
    for (index, &place) in places.iter().enumerate() {
        homes[place] = random.bits() as usize % clusters_a_side * 2 + index % 2;
    }
    let mut tally = Tally::new(&sentences, token_count, 2 * clusters_a_side);
    for (sentence, &home) in sentences.iter().zip(&homes) {
        tally.add(sentence, home);
    }

    // The best fit under Gumbel noise is a draw in proportion to the probabilities.
    let noise: Vec<f32> = (0..4096).map(|_| -(-random.unit().ln()).ln() as f32).collect();
    let rounds = (VISITS / token_count.max(1)).clamp(*ROUNDS.start(), *ROUNDS.end());
    for round in 1..=rounds {
        let heat = 2.0 * (rounds - round) as f32 / rounds as f32;
        for (sentence, home) in sentences.iter().zip(&mut homes) {
            tally.remove(sentence, *home);
            let mut fits = tally.fits(sentence);
            for fit in &mut fits {
                *fit += heat * noise[random.bits() as usize % noise.len()];
            }
            for (other, &total) in tally.totals.iter().enumerate() {
                if total > 0 && fits[other] > fits[*home] {
                    *home = other;
                }
            }
            tally.add(sentence, *home);
        }
    }
    places.into_iter().map(|place| homes[place]).collect()
}

/// The two clusters that are most surely one language.
fn closest(clusters: &[Cluster], homes: &[usize]) -> Option<(usize, usize)> {
    let mut pairs_between = vec![vec![0; clusters.len()]; clusters.len()];
    for pair in homes.chunks(2) {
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

/// Returns the clusters, of which the first `named_count` are the named languages, and each sentence's.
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
    let mut homes: Vec<usize> = deal(sentences).into_iter().map(|home| named_count + home).collect();
    for (sentence, &home) in sentences.iter().zip(&homes) {
        clusters[home].add(sentence);
    }
    while let Some((kept, gone)) = closest(&clusters, &homes) {
        let absorbed = std::mem::take(&mut clusters[gone]);
        clusters[kept].absorb(absorbed);
        for home in homes.iter_mut().filter(|home| **home == gone) {
            *home = kept;
        }
    }
    (clusters, homes)
}

impl Languages {
    /// Learns from the word tokens of some `unnamed` pairs. `named` sentences, each with its index in
    /// `names`, let what is found take a name.
    pub fn discover(mut names: Vec<String>, named: &[(usize, Vec<u32>)], unnamed: &[[Vec<u32>; 2]]) -> Self {
        let sentences: Vec<&[u32]> = unnamed.iter().flatten().map(Vec::as_slice).collect();
        let (named_count, fewest) = (names.len(), MIN_SENTENCES.min(sentences.len() / 4));
        let (clusters, homes) = cluster(named_count, named, &sentences);

        // The cluster of each language, which are numbered in the order met.
        let mut sources: IndexSet<usize> = (0..named_count).collect();
        let mut pair_counts: IndexMap<[usize; 2], f32> = IndexMap::new();
        for pair in homes.as_chunks::<2>().0 {
            if pair[0] != pair[1] && pair.iter().all(|&home| clusters[home].sentences >= fewest) {
                *pair_counts.entry(pair.map(|home| sources.insert_full(home).0)).or_default() += 1.0;
            }
        }
        if pair_counts.is_empty() {
            // With too little to go on, each side is taken for one language.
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
    fn fits(&self, tokens: impl Iterator<Item = u32>) -> Vec<f32> {
        let mut fits = vec![0.0; self.names.len()];
        for scores in tokens.filter_map(|token| self.scores.get(&token)) {
            for (fit, score) in fits.iter_mut().zip(scores) {
                *fit += score;
            }
        }
        fits
    }

    /// The likeliest languages of a pair's two sides.
    pub fn identify(&self, sides: [impl Iterator<Item = u32>; 2]) -> [usize; 2] {
        if let [(only, _)] = self.pairs[..] {
            return only;
        }
        let [first, second] = sides.map(|tokens| self.fits(tokens));
        let scored = self.pairs.iter().map(|&([a, b], prior)| ([a, b], prior + first[a] + second[b]));
        scored.max_by(|a, b| a.1.total_cmp(&b.1)).map_or([0, 0], |(languages, _)| languages)
    }
}

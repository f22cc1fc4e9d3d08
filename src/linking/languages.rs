//! Finding the languages in pairs that name none.
//!
//! Sentences are dealt into many clusters by the tokens that they use. Clusters that use much the same
//! tokens are then joined, unless they translate each other.

use indexmap::IndexSet;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::random::Random;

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
    named: Option<usize>,
}

impl Cluster {
    fn add(&mut self, sentence: &[u32]) {
        sentence.iter().for_each(|&token| *self.tokens.entry(token).or_default() += 1);
        self.total += sentence.len() as u64;
        self.sentences += 1;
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

/// Moves each sentence to a cluster that explains it well, leaving its own tokens out. Noise that fades
/// over the rounds (Gibbs sampling, annealed) keeps short sentences from settling in mixed clusters.
fn deal(all: &[&[u32]]) -> Vec<usize> {
    // A repeated sentence would hold its copy in place.
    let mut sentences = IndexSet::new();
    let places: Vec<usize> = all.iter().map(|&sentence| sentences.insert_full(sentence).0).collect();
    let token_count: usize = sentences.iter().map(|sentence| sentence.len()).sum();
    let clusters = 2 * (token_count / TOKENS_A_CLUSTER / 2).clamp(2, MAX_CLUSTERS_A_SIDE);
    let size = sentences.iter().copied().flatten().max().map_or(0, |&last| last as usize + 1);
    let logs: Vec<f32> = (0..=token_count).map(|count| (count as f32 + SMOOTHING).ln()).collect();
    let (mut counts, mut totals, mut random) =
        (vec![0u32; size * clusters], vec![0; clusters], Random::new(0));
    let distinct = sentences.iter().copied().flatten().collect::<rustc_hash::FxHashSet<_>>().len();
    let mut homes = vec![0; sentences.len()];
    (0..)
        .zip(&places)
        .for_each(|(index, &place)| homes[place] = random.next() as usize % (clusters / 2) * 2 + index % 2);
    let noise: Vec<f32> = (0..4096).map(|_| -(-random.unit().ln()).ln() as f32).collect();
    let rounds = (VISITS / token_count.max(1)).clamp(*ROUNDS.start(), *ROUNDS.end());
    for round in 0..=rounds {
        let heat = 2.0 * (rounds - round) as f32 / rounds as f32;
        for (sentence, home) in sentences.iter().zip(&mut homes) {
            if round > 0 {
                sentence.iter().for_each(|&token| counts[token as usize * clusters + *home] -= 1);
                totals[*home] -= sentence.len();
                let mut fits: Vec<f32> = totals
                    .iter()
                    .map(|&total| -(total as f32 + SMOOTHING * distinct as f32).ln() * sentence.len() as f32)
                    .collect();
                for &token in *sentence {
                    fits.iter_mut()
                        .zip(&counts[token as usize * clusters..])
                        .for_each(|(fit, &count)| *fit += logs[count as usize]);
                }
                fits.iter_mut().for_each(|fit| *fit += heat * noise[random.next() as usize % noise.len()]);
                *home = (0..clusters).fold(*home, |best, other| {
                    if totals[other] > 0 && fits[other] > fits[best] { other } else { best }
                });
            }
            sentence.iter().for_each(|&token| counts[token as usize * clusters + *home] += 1);
            totals[*home] += sentence.len();
        }
    }
    places.into_iter().map(|place| homes[place]).collect()
}

/// The two clusters that are most surely one language.
fn closest(clusters: &[Cluster], homes: &[usize]) -> Option<(usize, usize)> {
    let mut between = vec![vec![0; clusters.len()]; clusters.len()];
    homes.chunks(2).for_each(|pair| between[pair[0].min(pair[1])][pair[0].max(pair[1])] += 1);
    let may_join = |&(a, b): &(usize, usize)| {
        let smaller = clusters[a].sentences.min(clusters[b].sentences);
        smaller > 0
            && clusters[b].named.is_none()
            && f64::from(between[a][b]) < TRANSLATED_SHARE * smaller as f64
    };
    let pairs = (0..clusters.len()).flat_map(|b| (0..b).map(move |a| (a, b))).filter(may_join);
    let overlaps = pairs.map(|(a, b)| (clusters[a].overlap(&clusters[b]), (a, b)));
    overlaps
        .filter(|&(overlap, _)| overlap > SAME_LANGUAGE)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, pair)| pair)
}

impl Languages {
    /// Learns from the word tokens of some `unnamed` pairs. `named` sentences, each with its index in
    /// `names`, let what is found take a name.
    pub fn discover(mut names: Vec<String>, named: &[(usize, Vec<u32>)], unnamed: &[[Vec<u32>; 2]]) -> Self {
        let sentences: Vec<&[u32]> = unnamed.iter().flatten().map(Vec::as_slice).collect();
        let mut homes: Vec<usize> = deal(&sentences).into_iter().map(|home| names.len() + home).collect();
        let mut clusters = vec![Cluster::default(); names.len() + 2 * MAX_CLUSTERS_A_SIDE];
        clusters
            .iter_mut()
            .zip(0..names.len())
            .for_each(|(cluster, language)| cluster.named = Some(language));
        named.iter().for_each(|(language, sentence)| clusters[*language].add(sentence));
        sentences.iter().zip(&homes).for_each(|(sentence, &home)| clusters[home].add(sentence));
        while let Some((kept, gone)) = closest(&clusters, &homes) {
            let Cluster { tokens, total, sentences, .. } = std::mem::take(&mut clusters[gone]);
            tokens
                .into_iter()
                .for_each(|(token, count)| *clusters[kept].tokens.entry(token).or_default() += count);
            clusters[kept].total += total;
            clusters[kept].sentences += sentences;
            homes.iter_mut().filter(|home| **home == gone).for_each(|home| *home = kept);
        }

        let is_real = |home: usize| clusters[home].sentences >= MIN_SENTENCES.min(sentences.len() / 4);
        let mut sources: Vec<usize> = (0..names.len()).collect();
        let mut pairs: Vec<([usize; 2], f32)> = Vec::new();
        let named_count = names.len();
        for pair in homes.chunks(2).filter(|pair| pair[0] != pair[1] && is_real(pair[0]) && is_real(pair[1]))
        {
            let languages = [pair[0], pair[1]].map(|home| {
                sources.iter().position(|&source| source == home).unwrap_or_else(|| {
                    sources.push(home);
                    sources.len() - 1
                })
            });
            match pairs.iter_mut().find(|(own, _)| *own == languages) {
                Some((_, count)) => *count += 1.0,
                None => pairs.push((languages, 1.0)),
            }
        }
        if pairs.is_empty() {
            // With too little to go on, each side is taken for one language.
            names.extend(["und-1".into(), "und-2".into()]);
            return Self {
                names,
                pairs: vec![([named_count, named_count + 1], 0.0)],
                scores: FxHashMap::default(),
            };
        }
        names.extend((1..=sources.len() - named_count).map(|number| format!("und-{number}")));
        let mut scores: FxHashMap<u32, Vec<f32>> = clusters
            .iter()
            .flat_map(|cluster| cluster.tokens.keys())
            .map(|&token| (token, Vec::new()))
            .collect();
        let spread = SMOOTHING * scores.len() as f32;
        for (token, scores) in &mut scores {
            let probability = |cluster: &Cluster| {
                (cluster.tokens.get(token).map_or(0.0, |&count| count as f32) + SMOOTHING)
                    / (cluster.total as f32 + spread)
            };
            scores.extend(sources.iter().map(|&source| probability(&clusters[source]).ln()));
        }
        Self {
            names,
            pairs: pairs.into_iter().map(|(languages, count)| (languages, count.ln())).collect(),
            scores,
        }
    }

    /// The likeliest languages of a pair's two sides.
    pub fn identify(&self, sides: [impl Iterator<Item = u32>; 2]) -> [usize; 2] {
        if let [(only, _)] = self.pairs[..] {
            return only;
        }
        let fits = sides.map(|tokens| {
            let mut fits = vec![0.0; self.names.len()];
            tokens
                .filter_map(|token| self.scores.get(&token))
                .for_each(|scores| fits.iter_mut().zip(scores).for_each(|(fit, score)| *fit += score));
            fits
        });
        let fit = |([first, second], prior): &([usize; 2], f32)| prior + fits[0][*first] + fits[1][*second];
        self.pairs.iter().max_by(|a, b| fit(a).total_cmp(&fit(b))).map_or([0, 0], |&(languages, _)| languages)
    }
}

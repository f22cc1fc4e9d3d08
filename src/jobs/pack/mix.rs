//! Mixes sources to given shares of the tokens, by upsampling only. The source that is largest relative to its
//! share is used once, and the others are repeated.

use std::path::Path;
use std::str::FromStr;

use kintok_base::error::{Error, Result, fail};
use kintok_corpus::Source;
use serde::{Deserialize, Serialize};

use super::encoder::DocumentEncoder;
use super::spill::Spill;
use super::{PackOptions, PackedSource};

/// A source is never repeated more often than this. Such a request is almost surely a mistake, and would fill the
/// disk.
const MAX_REPETITIONS: f64 = 1000.0;

/// A source's share of the tokens, written as `0.3` or `FILE=0.3`. Shares need not add up to 1.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String")]
#[non_exhaustive]
pub struct Weight {
    /// The source's path or file name. Weights without one go to the sources in order.
    pub source: Option<String>,
    /// The source's share of the tokens.
    pub share: f64,
}

impl FromStr for Weight {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (source, share) = text.rsplit_once('=').map_or((None, text), |(name, share)| (Some(name), share));
        match share.trim().parse::<f64>() {
            Ok(share) if share.is_finite() && share > 0.0 => {
                Ok(Self { source: source.map(String::from), share })
            }
            _ => fail!(Config, "{text:?} is no weight; write a number above 0, as 0.3 or FILE=0.3"),
        }
    }
}

impl TryFrom<String> for Weight {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

pub(super) enum Mix {
    Shares(Vec<f64>),
    /// Each source's share is proportional to its number of tokens raised to this power.
    Power(f64),
}

fn source_named(name: &str, sources: &[Source]) -> Result<usize> {
    let is_named = |source: &Source| Path::new(&source.path).ends_with(name);
    let named = Vec::from_iter((0..sources.len()).filter(|&index| is_named(&sources[index])));
    let paths = Vec::from_iter(sources.iter().map(|source| &source.path));
    match named[..] {
        [only] => Ok(only),
        [] => fail!(Config, "`weights` names {name:?}, which is no source; the sources are {paths:?}"),
        _ => fail!(Config, "`weights` names {name:?}, which fits several sources; give the weights in order"),
    }
}

fn shares(weights: &[Weight], sources: &[Source]) -> Result<Vec<f64>> {
    let mut shares = vec![None; sources.len()];
    for (place, Weight { source, share }) in weights.iter().enumerate() {
        let index = source.as_ref().map_or(Ok(place), |name| source_named(name, sources))?;
        match shares.get_mut(index) {
            Some(slot @ None) => *slot = Some(*share),
            Some(Some(_)) => fail!(Config, "{} has two weights; give one", sources[index].path),
            None => fail!(Config, "the weight {share} has no source; there are {}", sources.len()),
        }
    }
    let missing =
        |source: &Source| Error::Config(format!("{} has no weight; give each source one", source.path));
    shares.into_iter().zip(sources).map(|(share, source)| share.ok_or_else(|| missing(source))).collect()
}

impl Mix {
    /// `None` if each source is simply used once.
    pub fn new(sources: &[Source], options: &PackOptions) -> Result<Option<Self>> {
        match (&options.weights[..], options.balance) {
            ([], balance) => Ok(balance.map(Self::Power)),
            (weights, None) => Ok(Some(Self::Shares(shares(weights, sources)?))),
            (_, Some(_)) => fail!(Config, "`weights` and `balance` both set the mix; give one of them"),
        }
    }

    /// How often each source is used.
    pub fn repetitions(&self, sources: &[PackedSource]) -> Result<Vec<f64>> {
        let mut demands = Vec::new();
        for (index, PackedSource { source, own_tokens, .. }) in sources.iter().enumerate() {
            if *own_tokens == 0 {
                fail!(
                    Invalid,
                    "{source} has no document to train on, so it cannot get its share; leave it out"
                );
            }
            let tokens = *own_tokens as f64;
            demands.push(match self {
                Self::Shares(shares) => shares[index] / tokens,
                Self::Power(power) => tokens.powf(*power) / tokens,
            });
        }
        let least = demands.iter().copied().fold(f64::INFINITY, f64::min);
        let repetitions = Vec::from_iter(demands.iter().map(|demand| demand / least));
        if let Some(index) = repetitions.iter().position(|&times| times > MAX_REPETITIONS) {
            let (source, times) = (&sources[index].source, repetitions[index]);
            fail!(
                Config,
                "{source} would be repeated {times:.0} times, over {MAX_REPETITIONS}; lower its share"
            );
        }
        Ok(repetitions)
    }
}

/// A record with this key holds the next document's text, as characters.
const ORIGINAL: u64 = u64::MAX;

/// Stores a document until the sources' sizes are known. `original` is its text, if each repetition is to be
/// code-switched separately.
pub(super) fn hold(
    waiting: &mut Spill,
    source: usize,
    document: &[u32],
    original: Option<&str>,
) -> Result<()> {
    if let Some(text) = original {
        waiting.push(ORIGINAL, &Vec::from_iter(text.chars().map(u32::from)))?;
    }
    waiting.push(source as u64, document)
}

/// Visits each document that is `waiting`, with its source's number, as often as that source is used.
pub(super) fn repeat(
    waiting: Spill,
    repetitions: &[f64],
    encoder: &DocumentEncoder<'_>,
    mut visit: impl FnMut(usize, &[u32]) -> Result<()>,
) -> Result<()> {
    // Carrying the fractional part forward makes each source's total correct to within one document.
    let mut owed = vec![0.0; repetitions.len()];
    let mut next_original = None;
    let mut copies = 0;
    waiting.drain(|key, document| {
        if key == ORIGINAL {
            next_original = Some(String::from_iter(document.iter().filter_map(|&code| char::from_u32(code))));
            return Ok(());
        }
        let (source, length, original) = (key as usize, document.len() as f64, next_original.take());
        visit(source, document)?;
        owed[source] += (repetitions[source] - 1.0) * length;
        for _ in 1..repetitions[source].ceil() as u32 {
            if owed[source] >= length / 2.0 {
                owed[source] -= length;
                copies += 1;
                match &original {
                    Some(text) => visit(source, &encoder.copy(text, source, copies)?)?,
                    None => visit(source, document)?,
                }
            }
        }
        Ok(())
    })
}

//! From the evidence to rows. A token's row is a weighted mean of old rows: of those that it is linked to, of those
//! that its groups of letters are linked to in other words, and a little of those that spell it.

use std::collections::BTreeMap;

use indexmap::IndexSet;
use kintok_base::text::is_letter;
use kintok_vocab::{NewToken, Tokenizer};
use rayon::prelude::*;
use rustc_hash::{FxBuildHasher, FxHashSet};

use super::evidence::Evidence;
use super::letters::for_each_group;
use super::model::Model;
use super::weights::Rows;
use crate::simd::{dot, widest};

/// Old tokens, each with a weight.
type Mix = Vec<(u32, f32)>;

// These were chosen with all-MiniLM-L6-v2 on Zulu.

/// What a token's groups of letters say counts as this many of its own links, at the most.
const LETTERS_WEIGHT: f32 = 10.0;
/// Its spelling counts as this many, so that it decides only where there is no link.
const SPELLING_WEIGHT: f32 = 0.1;
/// A group of letters is trusted by how far its links agree, to this power. An affix is linked to anything.
const AGREEMENT_POWER: f32 = 4.0;
/// A group's links are taken to be so many more, with no meaning, so that a single one is not sure.
const DOUBT: f32 = 0.7;
/// An old token's use in the old language counts this many times its use in the new.
const OLD_LANGUAGE_WEIGHT: f32 = 5.0;
/// Groups of letters have half of their most weight when their say, for the root of their number, is this.
const HALF_SAY: f32 = 0.02;
/// A group of this many bytes has a say of its trust. The say grows with the square of the length.
const USUAL_GROUP: f32 = 4.0;
/// An old row that would change by less than this stays as it is.
const LEAST_CHANGE: f32 = 0.1;
/// Smaller weights than these many are stray links.
const LONGEST_MIX: usize = 48;
/// So is a weight with less than this share of what a token's groups of letters say.
const LEAST_SHARE: f32 = 1e-3;
const TAUGHT_SHOWN: usize = 5;
/// A vocabulary with this share of tokens outside ASCII serves many languages.
const MULTILINGUAL_SHARE: f64 = 0.1;

/// How one token's row is made, in any table.
pub struct Recipe {
    /// The weights add up to 1, and the largest comes first.
    mix: Mix,
    /// Whether any link went into it.
    pub is_linked: bool,
    /// The share of its old row that an old token keeps.
    pub kept: f32,
}

pub type Recipes = BTreeMap<u32, Recipe>;

fn length(values: &[f32]) -> f32 {
    dot(values, values).sqrt()
}

/// The weighted sum of the rows' offsets from their centre.
fn offset(mix: &[(u32, f32)], rows: &Rows) -> Vec<f32> {
    let all = total(mix);
    let mut sum = Vec::from_iter(rows.centre.iter().map(|centre| -all * centre));
    widest(
        #[inline(always)]
        || {
            for &(id, weight) in mix {
                for (sum, value) in sum.iter_mut().zip(rows.get(id)) {
                    *sum += weight * value;
                }
            }
        },
    );
    sum
}

/// Adds up the weights of each token, and keeps the largest.
fn merged(mut mix: Mix) -> Mix {
    mix.sort_by_key(|&(id, _)| id);
    let mut merged = Vec::from_iter(mix.chunk_by(|a, b| a.0 == b.0).map(|same| (same[0].0, total(same))));
    merged.sort_by(|a, b| b.1.total_cmp(&a.1));
    merged.truncate(LONGEST_MIX);
    merged.shrink_to_fit();
    merged
}

fn total(mix: &[(u32, f32)]) -> f32 {
    mix.iter().map(|(_, weight)| weight).sum()
}

impl Recipe {
    /// The row in the table that has these `rows`, and the token's `own` old one.
    pub fn row<'a>(&self, rows: &Rows, own: impl FnOnce() -> &'a [f32]) -> Vec<f32> {
        let mut row = offset(&self.mix, rows);
        // A mean is shorter than its rows, and the model would hardly notice it beside the old tokens.
        let wanted: f32 = self.mix.iter().map(|&(id, weight)| weight * rows.distance(id)).sum();
        let found = length(&row);
        let scale = if row.len() > 1 && found > 0.0 { wanted / found } else { 1.0 };
        for (value, centre) in row.iter_mut().zip(&rows.centre) {
            *value = centre + scale * *value;
        }
        if self.kept > 0.0 {
            for (value, old) in row.iter_mut().zip(own()) {
                *value += self.kept * (old - *value);
            }
        }
        row
    }

    /// The old tokens that most of the meaning comes from, with their shares.
    pub fn strongest(&self) -> Mix {
        let strongest = self.mix.iter().take(if self.is_linked { TAUGHT_SHOWN } else { 0 });
        strongest
            .map(|&(id, weight)| (id, (weight * 100.0).round() / 100.0))
            .filter(|&(_, weight)| weight > 0.0)
            .collect()
    }
}

/// What a group of letters means in all the words that hold it.
struct Meaning {
    /// The largest weight comes first.
    mix: Mix,
    /// The sum of those weights.
    weight: f32,
    trust: f32,
}

pub struct Teacher<'a> {
    pub vocabulary: &'a Tokenizer,
    added: &'a [NewToken],
    pub rows: &'a Rows,
    changes_old_rows: bool,
}

/// The pairs show how the model's main language uses a token, and not how its other languages do.
fn is_multilingual(tokenizer: &Tokenizer) -> bool {
    let texts = (0..tokenizer.vocab_size() as u32).filter_map(|id| tokenizer.unit_text(id));
    let foreign = texts.filter(|text| text.chars().filter(|letter| !letter.is_ascii()).count() > 1).count();
    foreign as f64 > MULTILINGUAL_SHARE * tokenizer.vocab_size() as f64
}

impl<'a> Teacher<'a> {
    pub fn new(model: &Model, vocabulary: &'a Tokenizer, added: &'a [NewToken], rows: &'a Rows) -> Self {
        // An old row that also predicts would make the model write differently in its own language.
        let changes_old_rows = !model.kind.predicts_tokens() && !is_multilingual(model.tokenizer.tokenizer());
        Self { vocabulary, added, rows, changes_old_rows }
    }

    /// The recipe of each token that gets a new row and `is_wanted`.
    pub fn recipes(&self, evidence: &Evidence, is_wanted: impl Fn(u32) -> bool) -> Recipes {
        let mut pupils =
            Vec::from_iter(self.added.iter().map(|token| (token.id, token.pieces.as_slice(), 0.0)));
        if self.changes_old_rows {
            pupils.extend(self.borrowed(evidence).map(|(id, kept)| (id, &[][..], kept)));
        }

        pupils.retain(|&(id, ..)| is_wanted(id));

        let mut groups: IndexSet<&str, FxBuildHasher> = IndexSet::default();
        let spellings = Vec::from_iter(
            pupils
                .iter()
                .map(|&(id, ..)| evidence.spelling(self.vocabulary.unit_text(id).unwrap_or_default())),
        );
        for spelling in &spellings {
            for_each_group(spelling, |group| {
                groups.insert(&spelling[group]);
                true
            });
        }
        let meanings = self.meanings(&groups, evidence);

        let recipes = pupils.par_iter().zip(&spellings).filter_map(|(&(id, pieces, kept), spelling)| {
            let mut mix =
                Vec::from_iter(evidence.tokens[id as usize].iter().map(|(&old, &weight)| (old, weight)));
            mix.extend(by_letters(spelling, &groups, &meanings));
            let is_linked = !mix.is_empty();
            mix.extend(pieces.iter().map(|&piece| (piece, SPELLING_WEIGHT / pieces.len() as f32)));

            let mut mix = merged(mix);
            let sum = total(&mix);
            for (_, weight) in &mut mix {
                *weight /= sum;
            }
            (is_linked || kept == 0.0).then_some((id, Recipe { mix, is_linked, kept }))
        });
        recipes.collect()
    }

    /// The old tokens that the new language uses far more than the old does, with the share of its row that each keeps.
    fn borrowed(&self, evidence: &Evidence) -> impl Iterator<Item = (u32, f32)> {
        let [old, new] = &evidence.occurrences;
        let [old_total, new_total] =
            [old, new].map(|counts| counts.iter().map(|&count| count as f32).sum::<f32>().max(1.0));
        let added: FxHashSet<u32> = self.added.iter().map(|token| token.id).collect();
        let words = (0..old.len() as u32).filter(move |id| {
            !added.contains(id) && self.vocabulary.unit_text(*id).is_some_and(|text| text.contains(is_letter))
        });
        let shares = words.map(move |id| {
            // A token that the old side happens to lack is still used now and then.
            let in_old = OLD_LANGUAGE_WEIGHT * (old[id as usize] as f32 + 0.5) / old_total;
            (id, in_old / (in_old + new[id as usize] as f32 / new_total))
        });
        shares.filter(|&(_, kept)| kept < 1.0 - LEAST_CHANGE)
    }

    fn meanings(&self, groups: &IndexSet<&str, FxBuildHasher>, evidence: &Evidence) -> Vec<Meaning> {
        let mut links: Vec<Mix> = vec![Vec::new(); groups.len()];
        for (text, word) in &evidence.words {
            // Each word counts once, however often it occurs: a rare token is like the rare words.
            let stretches =
                word.links.iter().map(|(stretch, weight)| (stretch, weight / word.occurrences as f32));
            let stretches = Vec::from_iter(stretches.filter(|&(_, weight)| weight > 0.01));
            for_each_group(text, |group| {
                let Some(index) = groups.get_index_of(&text[group.clone()]) else { return false };
                for &(stretch, weight) in &stretches {
                    let shared = group
                        .end
                        .min(stretch.end as usize)
                        .saturating_sub(group.start.max(stretch.start as usize));
                    if shared > 0 {
                        links[index].push((stretch.old, weight * shared as f32 / group.len() as f32));
                    }
                }
                true
            });
        }

        let usual_distance = self.rows.usual_distance();
        let meanings = links.into_par_iter().map(|links| {
            let sum = total(&links) + DOUBT;
            let mut mix = merged(links);
            for (_, weight) in &mut mix {
                *weight /= sum;
            }
            let agreement = length(&offset(&mix, self.rows)) / usual_distance;
            Meaning { weight: total(&mix), mix, trust: agreement.powf(AGREEMENT_POWER) }
        });
        meanings.collect()
    }
}

/// What the groups of letters in `spelling` say together. Long ones say more.
fn by_letters(spelling: &str, groups: &IndexSet<&str, FxBuildHasher>, meanings: &[Meaning]) -> Mix {
    let mut says = Vec::new();
    for_each_group(spelling, |group| {
        let meaning = &meanings
            [groups.get_index_of(&spelling[group.clone()]).expect("every group of a pupil is listed")];
        says.push((meaning, meaning.trust * (group.len() as f32 / USUAL_GROUP).powi(2)));
        true
    });

    // Groups overlap, so many of them are not that many times as sure.
    let sum: f32 = says.iter().map(|(meaning, say)| meaning.weight * say).sum();
    let scale = LETTERS_WEIGHT / (sum + HALF_SAY * (says.len() as f32).sqrt());
    let heard = says.into_iter().flat_map(|(meaning, say)| {
        let weights = meaning.mix.iter().map(move |&(id, weight)| (id, weight * say));
        weights.take_while(|&(_, weight)| weight > LEAST_SHARE * sum)
    });
    heard.map(|(id, weight)| (id, weight * scale)).collect()
}

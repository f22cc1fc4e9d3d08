//! The first three rounds of the default rule. The strongest evidence fills the groups first:
//!
//! 1. Words that are each other's best match by Dice score, or nearly so.
//! 2. Words whose best match prefers another word.
//! 3. Other letter cases of the words that are grouped by then.
//!
//! `stems.rs` has the fourth round, and `plain.rs` a slow version of these three that serves as the tests'
//! oracle.

use std::cmp::Reverse;

use kintok_base::error::Result;
use rustc_hash::FxHashSet;

use super::groups::Groups;
use super::{Edge, Outcome, Refusal};
use crate::grouping::evidence::{RuleInput, WordPair, WordPool, word_pairs};

/// A word "prefers" every match whose score is at least this share of its best score.
const NEAR_BEST: f64 = 0.85;
/// A pair's score must reach this share of either word's best score, unless the two are spelled alike.
const FLOOR: f64 = 0.4;
/// The lowest Dice score for two fragments. `ONE_FRAGMENT_SCORE` is that for a fragment and a whole word.
const TWO_FRAGMENTS_SCORE: f64 = 0.5;
const ONE_FRAGMENT_SCORE: f64 = 0.7;
/// Two words are spelled alike if the Dice coefficient of their character bigrams reaches this.
const ALIKE: f64 = 0.5;
/// To merge two groups, this share of the cross-language pairs of their members must be linked. A second word of
/// a language needs `JOIN_SUPPORT` to join a group.
const MERGE_SUPPORT: f64 = 0.3;
pub const JOIN_SUPPORT: f64 = 0.6;

impl WordPair {
    fn is_preferred_by(&self, side: usize) -> bool {
        self.score >= self.best[side] * NEAR_BEST
    }

    fn is_mutual(&self) -> bool {
        self.is_preferred_by(0) && self.is_preferred_by(1)
    }

    fn has_fragment(&self) -> bool {
        self.words.iter().any(|word| word.is_fragment())
    }

    fn is_strong_enough_for_fragments(&self) -> bool {
        let are_both = self.words.iter().all(|word| word.is_fragment());
        self.is_mutual() && self.score >= if are_both { TWO_FRAGMENTS_SCORE } else { ONE_FRAGMENT_SCORE }
    }

    fn is_far_below_a_best(&self) -> bool {
        self.score < FLOOR * self.best[0].max(self.best[1])
    }
}

/// The character bigrams of a word, including one that marks its start.
fn letter_pairs(text: &str) -> FxHashSet<[char; 2]> {
    let letters: Vec<char> = " ".chars().chain(text.trim().chars().flat_map(char::to_lowercase)).collect();
    letters.array_windows().copied().collect()
}

fn are_alike(texts: [&str; 2]) -> bool {
    let [first, second] = texts.map(letter_pairs);
    2.0 * first.intersection(&second).count() as f64 / (first.len() + second.len()).max(1) as f64 >= ALIKE
}

/// A pair of words that may be joined, since each has a token in its main role.
struct Case<'a> {
    pair: &'a WordPair,
    edge: Edge,
    /// Whether the pair passed the checks that do not depend on the groups formed so far.
    is_usable: bool,
}

/// The checks on a pair of words that do not depend on the groups formed so far.
struct PairFilter<'a> {
    input: &'a RuleInput<'a>,
    /// The words that translate to themselves, as names do.
    international: FxHashSet<u32>,
}

impl<'a> PairFilter<'a> {
    fn new(input: &'a RuleInput<'a>, pairs: &[WordPair]) -> Self {
        let to_itself = pairs.iter().filter(|pair| pair.words[0] == pair.words[1] && pair.is_mutual());
        Self { input, international: to_itself.map(|pair| pair.words[0].token()).collect() }
    }

    fn cases<'p>(&self, pairs: &'p [WordPair], words: &WordPool) -> Vec<Case<'p>> {
        let mut cases = Vec::new();
        for pair in pairs {
            let tokens =
                pair.words.map(|word| words.token(word).filter(|&id| !self.input.text(id).trim().is_empty()));
            if let [Some(a), Some(b)] = tokens
                && a != b
            {
                let refusal = self.objection(pair, [a, b]);
                let edge =
                    Edge { ends: [a, b], links: pair.links, score: pair.score, refusal, claimant: None };
                cases.push(Case { pair, edge, is_usable: refusal.is_none() });
            }
        }
        cases
    }

    fn objection(&self, pair: &WordPair, ends: [u32; 2]) -> Option<Refusal> {
        if let Some(too_weak) = Refusal::below_minimum(pair.links, pair.score, self.input.config) {
            return Some(too_weak);
        }
        // CoBPE's modifiers are linked, but they are not tokens and so have no group.
        match ends.map(|id| id as usize >= self.input.tokenizer.vocab_size()) {
            [true, true] if pair.is_mutual() => return Some(Refusal::MatchingModifiers),
            [true, _] | [_, true] => return Some(Refusal::Modifier),
            [false, false] => {}
        }
        let texts = ends.map(|id| self.input.text(id));
        if texts[0].contains(char::is_alphanumeric) != texts[1].contains(char::is_alphanumeric) {
            return Some(Refusal::WordWithPunctuation);
        }
        // A fragment occurs in many unrelated words, so it needs stronger evidence than a word does.
        if pair.has_fragment() && !pair.is_strong_enough_for_fragments() {
            return Some(Refusal::WeakFragment);
        }
        // Only links in a token's main language count, or `son` would chain `his` (via French) to `fils` (via
        // English).
        if ends.into_iter().zip(pair.languages).any(|(id, language)| self.is_foreign(id, language)) {
            return Some(Refusal::Foreign);
        }
        if pair.is_far_below_a_best() && !are_alike(texts) {
            return Some(Refusal::FarBelowBest);
        }
        None
    }

    fn is_foreign(&self, id: u32, language: usize) -> bool {
        self.input.language(id) != Some(language) && !self.international.contains(&id)
    }
}

/// Fills the groups.
struct Builder<'a> {
    input: &'a RuleInput<'a>,
    groups: Groups,
    /// The language pairs that were counted, in both orders.
    counted: FxHashSet<[usize; 2]>,
    /// The words that were linked more than once, in both orders.
    linked: FxHashSet<[u32; 2]>,
}

impl<'a> Builder<'a> {
    fn new(input: &'a RuleInput<'a>, cases: &[Case<'_>]) -> Result<Self> {
        let repeated = cases.iter().filter(|case| case.edge.links >= input.config.min_link_count.min(2));
        Ok(Self {
            input,
            groups: Groups::new(input)?,
            counted: input.counts.sections.keys().flat_map(|&[a, b]| [[a, b], [b, a]]).collect(),
            linked: repeated.map(|case| case.edge.ends).flat_map(|[a, b]| [[a, b], [b, a]]).collect(),
        })
    }

    fn could_be_linked(&self, tokens: [u32; 2]) -> bool {
        match tokens.map(|id| self.input.language(id)) {
            [Some(first), Some(second)] => self.counted.contains(&[first, second]),
            _ => false,
        }
    }

    /// Merges two tokens' groups if at least `share` of the member pairs that could have links do have them.
    fn unite_if_supported(&mut self, a: u32, b: u32, share: f64) -> Result<(), Refusal> {
        let linked = self.groups.crossings(&a, &b).filter(|pair| self.linked.contains(pair)).count();
        let possible = self.groups.crossings(&a, &b).filter(|&pair| self.could_be_linked(pair)).count();
        if (linked as f64) < share * possible as f64 {
            return Err(Refusal::Unsupported);
        }
        self.groups.unite(a, b)
    }

    /// The first round, in which a group takes one word of each language.
    fn join_mutual(&mut self, case: &Case<'_>) -> Result<(), Refusal> {
        let [a, b] = case.edge.ends;
        if !case.pair.is_mutual() {
            return Err(Refusal::BothHaveBetter);
        }
        if self.groups.members(&a).contains(&b) {
            return Ok(());
        }
        let shares_language =
            self.groups.crossings(&a, &b).any(|[a, b]| self.input.language(a) == self.input.language(b));
        if shares_language && (self.groups.is_grouped(a) || self.groups.is_grouped(b)) {
            return Err(Refusal::Taken);
        }
        self.unite_if_supported(a, b, MERGE_SUPPORT)
    }

    /// The second round, in which a word joins its best match even though that match prefers another word.
    fn join_second_choice(&mut self, Case { pair, edge, .. }: &mut Case<'_>) {
        // Even if neither word prefers the other, they may join if they are spelled alike or are both ungrouped.
        let is_safe = edge.ends.iter().all(|&id| !self.groups.is_grouped(id))
            || are_alike(edge.ends.map(|id| self.input.text(id)));
        for side in (0..2).filter(|&side| is_safe || pair.is_preferred_by(side)) {
            edge.refusal = self.admit(edge.ends[side], edge.ends[1 - side], JOIN_SUPPORT).err();
            if edge.refusal.is_none() {
                return;
            }
        }
    }

    /// The third round, in which the other letter cases of grouped words join them, the most frequent first.
    fn join_other_forms(&mut self, words: &WordPool) {
        let tokens = 0..self.input.tokenizer.vocab_size() as u32;
        let mut forms: Vec<u32> =
            tokens.filter(|&id| self.groups.is_grouped(words.heads[id as usize])).collect();
        forms.sort_by_key(|&id| Reverse(words.occurrences[id as usize]));
        for id in forms {
            // If the group is full, the form stays ungrouped.
            let _ = self.admit(id, words.heads[id as usize], 0.0);
        }
    }

    /// Adds an ungrouped token to the group of `host`, if the limits allow it.
    fn admit(&mut self, newcomer: u32, host: u32, support: f64) -> Result<(), Refusal> {
        let members = self.groups.members(&host);
        if members.contains(&newcomer) {
            return Ok(());
        }
        if self.groups.is_grouped(newcomer) {
            return Err(Refusal::Taken);
        }
        // One language gets at most half of a group.
        let same_language =
            members.iter().filter(|&&member| self.input.language(member) == self.input.language(newcomer));
        if members.len() > 1 && same_language.count() >= self.input.config.max_group_size / 2 {
            return Err(Refusal::LanguageFull);
        }
        self.unite_if_supported(host, newcomer, support)
    }
}

/// The groups after the three rounds, before they are numbered.
pub struct PartialGroups {
    pub groups: Groups,
    pub words: WordPool,
    pub edges: Vec<Edge>,
}

impl PartialGroups {
    pub fn finish(self, input: &RuleInput<'_>) -> Result<Outcome> {
        let grouping = self
            .groups
            .finish(input.tokenizer.vocab_size(), |id| input.language(id).unwrap_or(usize::MAX))?;
        Ok(Outcome { grouping, heads: self.words.heads, edges: self.edges })
    }
}

pub fn first_three_rounds(input: &RuleInput<'_>) -> Result<PartialGroups> {
    let words = WordPool::new(input);
    let pairs = word_pairs(&input.counts, &words);
    let mut cases = PairFilter::new(input, &pairs).cases(&pairs, &words);

    let mut builder = Builder::new(input, &cases)?;
    for case in cases.iter_mut().filter(|case| case.is_usable) {
        case.edge.refusal = builder.join_mutual(case).err();
    }
    for case in cases.iter_mut().filter(|case| case.is_usable && case.edge.refusal.is_some()) {
        builder.join_second_choice(case);
    }
    builder.join_other_forms(&words);

    Ok(PartialGroups {
        groups: builder.groups,
        words,
        edges: cases.into_iter().map(|case| case.edge).collect(),
    })
}

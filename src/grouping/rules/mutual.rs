//! The first part of the default rule. It fills groups in three rounds, so that the best evidence takes the places first:
//! words that prefer each other, then words whose best match is taken, then other cases of those words.

use std::cmp::Reverse;

use kintok_base::error::Result;
use rustc_hash::FxHashSet;

use super::groups::Groups;
use super::{Edge, Outcome, Refusal};
use crate::grouping::evidence::{Findings, WordPair, Words, word_pairs};

/// A word prefers every match that comes this close to its best.
const NEAR_BEST: f64 = 0.85;
/// A word joins one that prefers another only with this share of that one's best score.
const FLOOR: f64 = 0.4;
/// What two fragments of words must score, and a fragment with a whole word.
const TWO_FRAGMENTS_SCORE: f64 = 0.5;
const ONE_FRAGMENT_SCORE: f64 = 0.7;
/// Words are spelled alike if they share this much of their pairs of letters.
const ALIKE: f64 = 0.5;
/// The share of the words that could be linked that must be, for two groups of different languages to
/// merge, and for a further word of a language to join one.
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

/// A word's pairs of neighbouring letters, its start included.
fn letter_pairs(text: &str) -> FxHashSet<[char; 2]> {
    let letters: Vec<char> = " ".chars().chain(text.trim().chars().flat_map(char::to_lowercase)).collect();
    letters.array_windows().copied().collect()
}

fn are_alike(texts: [&str; 2]) -> bool {
    let [first, second] = texts.map(letter_pairs);
    2.0 * first.intersection(&second).count() as f64 / (first.len() + second.len()).max(1) as f64 >= ALIKE
}

/// A pair of words that both have a token to group.
struct Case<'a> {
    pair: &'a WordPair,
    edge: Edge,
    /// Whether only the state of the groups can keep the two apart.
    is_usable: bool,
}

/// Decides what can be said against a pair whatever groups exist.
struct Judge<'a> {
    findings: &'a Findings<'a>,
    /// The words that translate to themselves, as names do.
    international: FxHashSet<u32>,
}

impl<'a> Judge<'a> {
    fn new(findings: &'a Findings<'a>, pairs: &[WordPair]) -> Self {
        let to_itself = pairs.iter().filter(|pair| pair.words[0] == pair.words[1] && pair.is_mutual());
        Self { findings, international: to_itself.map(|pair| pair.words[0].token()).collect() }
    }

    fn cases<'p>(&self, pairs: &'p [WordPair], words: &Words) -> Vec<Case<'p>> {
        let mut cases = Vec::new();
        for pair in pairs {
            let tokens = pair
                .words
                .map(|word| words.token(word).filter(|&id| !self.findings.text(id).trim().is_empty()));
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
        if let Some(too_weak) = Refusal::below_minimum(pair.links, pair.score, self.findings.config) {
            return Some(too_weak);
        }
        // CoBPE's modifiers are linked, but they are no tokens and so have no group.
        match ends.map(|id| id as usize >= self.findings.tokenizer.vocab_size()) {
            [true, true] if pair.is_mutual() => return Some(Refusal::MatchingModifiers),
            [true, _] | [_, true] => return Some(Refusal::Modifier),
            [false, false] => {}
        }
        let texts = ends.map(|id| self.findings.text(id));
        if texts[0].contains(char::is_alphanumeric) != texts[1].contains(char::is_alphanumeric) {
            return Some(Refusal::WordWithPunctuation);
        }
        // A fragment occurs in many unrelated words, so it needs stronger evidence than a word does.
        if pair.has_fragment() && !pair.is_strong_enough_for_fragments() {
            return Some(Refusal::WeakFragment);
        }
        // A token speaks for its main language alone, so that `son` does not chain `his` to `fils`.
        if ends.into_iter().zip(pair.languages).any(|(id, language)| self.is_foreign(id, language)) {
            return Some(Refusal::Foreign);
        }
        if pair.is_far_below_a_best() && !are_alike(texts) {
            return Some(Refusal::FarBelowBest);
        }
        None
    }

    fn is_foreign(&self, id: u32, language: usize) -> bool {
        self.findings.language(id) != Some(language) && !self.international.contains(&id)
    }
}

/// Fills the groups.
struct Builder<'a> {
    findings: &'a Findings<'a>,
    groups: Groups,
    /// The language pairs that were counted, in both orders.
    counted: FxHashSet<[usize; 2]>,
    /// The words that were linked more than once, in both orders.
    linked: FxHashSet<[u32; 2]>,
}

impl<'a> Builder<'a> {
    fn new(findings: &'a Findings<'a>, cases: &[Case<'_>]) -> Result<Self> {
        let repeated = cases.iter().filter(|case| case.edge.links >= findings.config.min_link_count.min(2));
        Ok(Self {
            findings,
            groups: Groups::new(findings)?,
            counted: findings.counts.sections.keys().flat_map(|&[a, b]| [[a, b], [b, a]]).collect(),
            linked: repeated.map(|case| case.edge.ends).flat_map(|[a, b]| [[a, b], [b, a]]).collect(),
        })
    }

    fn could_be_linked(&self, tokens: [u32; 2]) -> bool {
        match tokens.map(|id| self.findings.language(id)) {
            [Some(first), Some(second)] => self.counted.contains(&[first, second]),
            _ => false,
        }
    }

    /// Unites two tokens' groups if at least `share` of their members that could be linked are.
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
        let shares_language = self
            .groups
            .crossings(&a, &b)
            .any(|[a, b]| self.findings.language(a) == self.findings.language(b));
        if shares_language && (self.groups.is_grouped(a) || self.groups.is_grouped(b)) {
            return Err(Refusal::Taken);
        }
        self.unite_if_supported(a, b, MERGE_SUPPORT)
    }

    /// The second round, in which a word joins its best match although that prefers another.
    fn join_second_choice(&mut self, Case { pair, edge, .. }: &mut Case<'_>) {
        // Being second choice for both is enough where the spelling agrees, or no group could be spoiled.
        let is_safe = edge.ends.iter().all(|&id| !self.groups.is_grouped(id))
            || are_alike(edge.ends.map(|id| self.findings.text(id)));
        for side in (0..2).filter(|&side| is_safe || pair.is_preferred_by(side)) {
            edge.refusal = self.admit(edge.ends[side], edge.ends[1 - side], JOIN_SUPPORT).err();
            if edge.refusal.is_none() {
                return;
            }
        }
    }

    /// The third round, in which the other cases of grouped words follow them, the most frequent first.
    fn join_other_forms(&mut self, words: &Words) {
        let tokens = 0..self.findings.tokenizer.vocab_size() as u32;
        let mut forms: Vec<u32> =
            tokens.filter(|&id| self.groups.is_grouped(words.heads[id as usize])).collect();
        forms.sort_by_key(|&id| Reverse(words.occurrences[id as usize]));
        for id in forms {
            // A form that finds no room stays alone.
            let _ = self.admit(id, words.heads[id as usize], 0.0);
        }
    }

    /// Lets a token that is still alone into `host`'s group.
    fn admit(&mut self, newcomer: u32, host: u32, support: f64) -> Result<(), Refusal> {
        let members = self.groups.members(&host);
        if members.contains(&newcomer) {
            return Ok(());
        }
        if self.groups.is_grouped(newcomer) {
            return Err(Refusal::Taken);
        }
        // One language gets at most half of a group.
        let compatriots = members
            .iter()
            .filter(|&&member| self.findings.language(member) == self.findings.language(newcomer));
        if members.len() > 1 && compatriots.count() >= self.findings.config.max_group_size / 2 {
            return Err(Refusal::LanguageFull);
        }
        self.unite_if_supported(host, newcomer, support)
    }
}

/// The groups after the three rounds, before they are numbered.
pub struct Draft {
    pub groups: Groups,
    pub words: Words,
    pub edges: Vec<Edge>,
}

impl Draft {
    pub fn finish(self, findings: &Findings<'_>) -> Result<Outcome> {
        let grouping = self
            .groups
            .finish(findings.tokenizer.vocab_size(), |id| findings.language(id).unwrap_or(usize::MAX))?;
        Ok(Outcome { grouping, heads: self.words.heads, edges: self.edges })
    }
}

pub fn draft(findings: &Findings<'_>) -> Result<Draft> {
    let words = Words::new(findings);
    let pairs = word_pairs(&findings.counts, &words);
    let mut cases = Judge::new(findings, &pairs).cases(&pairs, &words);

    let mut builder = Builder::new(findings, &cases)?;
    for case in cases.iter_mut().filter(|case| case.is_usable) {
        case.edge.refusal = builder.join_mutual(case).err();
    }
    for case in cases.iter_mut().filter(|case| case.is_usable && case.edge.refusal.is_some()) {
        builder.join_second_choice(case);
    }
    builder.join_other_forms(&words);

    Ok(Draft { groups: builder.groups, words, edges: cases.into_iter().map(|case| case.edge).collect() })
}

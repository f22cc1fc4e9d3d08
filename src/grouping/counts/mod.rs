//! Token occurrence counts and link counts. They are additive, which is what makes sharding and resuming
//! possible.

mod file;
mod knowledge;
mod role;
mod runs;
mod shard;

use std::collections::BTreeMap;
use std::hash::Hash;

use kintok_base::error::{Result, fail};
use kintok_base::text::is_fragment;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::traits::{Batch, Linked, Sentence};

pub(crate) use knowledge::{Knowledge, WordList};
pub(super) use role::Role;
pub(crate) use runs::Run;
pub(crate) use shard::Portion;
pub use shard::Shard;

/// The counts of one language pair, in the order it was given.
#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Section {
    pub pairs: u64,
    pub occurrences: [FxHashMap<Role, u64>; 2],
    pub links: FxHashMap<[Role; 2], u64>,
}

impl Section {
    /// Counts two tokens that occurred `count` times, and were linked each time.
    pub fn add_linked(&mut self, roles: [Role; 2], count: u64) {
        add_to(&mut self.links, roles, count);
        for (occurrences, role) in self.occurrences.iter_mut().zip(roles) {
            add_to(occurrences, role, count);
        }
    }

    fn add(&mut self, other: &Self) {
        self.pairs = self.pairs.saturating_add(other.pairs);
        for (totals, more) in self.occurrences.iter_mut().zip(&other.occurrences) {
            for (&role, &count) in more {
                add_to(totals, role, count);
            }
        }
        for (&roles, &count) in &other.links {
            add_to(&mut self.links, roles, count);
        }
    }
}

fn roles(Sentence { text, tokens, .. }: &Sentence<'_>) -> Vec<Role> {
    tokens.iter().map(|token| Role::new(token.id, is_fragment(text, &token.span))).collect()
}

pub(super) fn add_to<Key: Hash + Eq>(counts: &mut FxHashMap<Key, u64>, key: Key, count: u64) {
    let total = counts.entry(key).or_default();
    *total = total.saturating_add(count);
}

fn take_from<Key: Hash + Eq>(counts: &mut FxHashMap<Key, u64>, less: &FxHashMap<Key, u64>) {
    counts.retain(|key, count| {
        *count = count.saturating_sub(less.get(key).copied().unwrap_or(0));
        *count > 0
    });
}

/// How often each token occurs and each two are linked, for each language pair.
///
/// ```
/// use kintok::counting::CountOptions;
/// use kintok::{Context, Corpus, Shard, TokenizerConfig, Trainer, jobs};
///
/// let corpus = Corpus::from_pairs([("the king", "le roi")].repeat(600))?;
/// let grouped = Trainer::new(TokenizerConfig::default())?.train(&corpus)?;
/// let count = |shard| {
///     jobs::count::run(&corpus, grouped.tokenizer(), shard, &CountOptions::default(), None, &Context::default())
/// };
///
/// let mut counts = count(Shard::new(1, 2)?)?;
/// counts.add(&count(Shard::new(2, 2)?)?)?;
/// assert_eq!((counts.pairs(), counts.coverage()), (600, 1.0));
/// # Ok::<(), kintok::Error>(())
/// ```
#[derive(Debug, Clone, Default, PartialEq)]
pub struct LinkCounts {
    pub(crate) vocab_hash: Option<String>,
    pub(crate) languages: Vec<String>,
    pub(crate) portions: Vec<Portion>,
    pub(crate) knowledge: Knowledge,
    /// The pairs that were too long to link.
    pub(crate) too_long: u64,
    pub(super) sections: BTreeMap<[usize; 2], Section>,
}

impl LinkCounts {
    /// Adds a batch's token occurrences and links.
    pub(crate) fn record(&mut self, batch: &Batch<'_>, Linked { links, unseen, .. }: &Linked) {
        let roles: Vec<Vec<Role>> = batch.sentences.iter().map(roles).collect();
        for (pair, links) in batch.pairs.iter().zip(links) {
            let section =
                self.sections.entry(batch.sides(pair).map(|sentence| sentence.language)).or_default();
            section.pairs += 1;
            for (occurrences, sentence) in section.occurrences.iter_mut().zip(pair.sides) {
                for (position, &role) in roles[sentence].iter().enumerate() {
                    // A token that the linker could not see is not counted, since that would lower its Dice
                    // scores.
                    if !unseen.contains(&(sentence, position)) {
                        add_to(occurrences, role, 1);
                    }
                }
            }
            let [first, second] = pair.sides.map(|sentence| &roles[sentence]);
            for link in links {
                add_to(&mut section.links, [first[link.first], second[link.second]], 1);
            }
        }
    }

    pub(super) fn language_index(&mut self, name: &str) -> usize {
        self.languages.iter().position(|known| known == name).unwrap_or_else(|| {
            self.languages.push(name.to_owned());
            self.languages.len() - 1
        })
    }

    /// Adds `other`, unless it belongs to another vocabulary or counts some of the same pairs.
    pub fn add(&mut self, other: &Self) -> Result<()> {
        if self.vocab_hash.as_ref().zip(other.vocab_hash.as_ref()).is_some_and(|(hash, other)| hash != other)
        {
            fail!(Invalid, "these counts belong to another vocabulary; count again with this tokenizer");
        }
        for new in &other.portions {
            let is_in_new =
                |run: &Run| new.runs.iter().any(|other| (other.sum, other.pairs) == (run.sum, run.pairs));
            if self.portions.iter().any(|old| old.corpus != new.corpus && old.runs.iter().any(is_in_new)) {
                fail!(Invalid, "some of these pairs are counted twice; give each source once");
            }
            for old in self.portions.iter().filter(|old| old.corpus == new.corpus) {
                if old.shard.overlaps(new.shard) {
                    fail!(Invalid, "this part of the corpus is counted twice; give each shard once");
                }
                if old.linking.is_some() && new.linking.is_some() && old.linking != new.linking {
                    fail!(
                        Invalid,
                        "this shard was linked with another aligner or sample; count all with the same flags"
                    );
                }
            }
        }
        self.vocab_hash = self.vocab_hash.take().or_else(|| other.vocab_hash.clone());
        self.portions.extend(other.portions.iter().cloned());
        self.knowledge.add(&other.knowledge);
        self.too_long = self.too_long.saturating_add(other.too_long);
        let languages: Vec<usize> = other.languages.iter().map(|name| self.language_index(name)).collect();
        for (key, more) in &other.sections {
            self.sections.entry(key.map(|language| languages[language])).or_default().add(more);
        }
        Ok(())
    }

    /// Adds the counts of a later run, which has skipped the pairs that are counted here.
    pub(crate) fn add_later(&mut self, later: &Self) -> Result<()> {
        if later.pairs() > 0 {
            // `und-1` in one run need not be `und-1` in another, so the earlier names are made distinct.
            for name in self.languages.iter_mut().filter(|name| name.starts_with("und-")) {
                name.push('+');
            }
        }
        let portions = std::mem::take(&mut self.portions);
        self.add(later)?;
        self.portions.retain(|portion| !portion.runs.is_empty());
        self.portions.splice(..0, portions);
        Ok(())
    }

    /// The blocks of pairs that were counted.
    pub(crate) fn runs(&self) -> Vec<Run> {
        self.portions.iter().flat_map(|portion| portion.runs.clone()).collect()
    }

    /// Whether every counted pair is in one of [`runs`](Self::runs).
    pub(crate) fn knows_all_its_pairs(&self) -> bool {
        self.portions.iter().all(|portion| !portion.runs.is_empty())
    }

    fn drop_sections(&mut self, is_dropped: impl Fn([&String; 2]) -> bool) {
        self.sections.retain(|key, _| !is_dropped(key.map(|language| &self.languages[language])));
        if self.sections.is_empty() {
            self.languages.clear();
            self.too_long = 0;
        }
    }

    /// Drops the runs and counts of one language pair, or of all if `languages` is `None`.
    pub(crate) fn drop_runs(&mut self, languages: Option<&[String; 2]>) {
        self.drop_sections(|section| {
            languages.is_none_or(|names| names.iter().all(|name| section.contains(&name)))
        });
        for portion in &mut self.portions {
            portion.runs.retain(|run| languages.is_some() && run.languages.as_ref() != languages);
        }
        self.portions.retain(|portion| !portion.runs.is_empty());
    }

    /// Drops the counts of these language pairs if they came from `corpus` and were saved without runs. Returns
    /// false if they are mixed with another corpus's counts, and so cannot be dropped.
    pub(crate) fn drop_whole(&mut self, corpus: &str, languages: &[Option<[String; 2]>]) -> bool {
        let is_it = |portion: &Portion| portion.corpus == corpus && portion.runs.is_empty();
        if !self.portions.iter().all(is_it) {
            return !self.portions.iter().any(is_it);
        }
        if !self.portions.is_empty() {
            self.drop_sections(|section| {
                languages.iter().any(|names| {
                    names.as_ref().is_none_or(|names| names.iter().all(|name| section.contains(&name)))
                })
            });
            // Any remaining counts are for other columns of the same corpus.
            self.portions.retain(|_| !self.sections.is_empty());
        }
        true
    }

    /// These counts minus `part`, which must be a subset of them.
    pub(crate) fn without(&self, part: &Self) -> Self {
        let mut rest = self.clone();
        for (key, less) in &part.sections {
            let key = key.map(|language| rest.language_index(&part.languages[language]));
            let section = rest.sections.entry(key).or_default();
            for (totals, less) in section.occurrences.iter_mut().zip(&less.occurrences) {
                take_from(totals, less);
            }
            take_from(&mut section.links, &less.links);
        }
        rest
    }

    /// Drops all counts and list entries for `ids`, which have been reassigned to new tokens.
    pub(crate) fn forget(&mut self, ids: &FxHashSet<u32>) {
        let stays = |pair: &[u32; 2]| !pair.iter().any(|id| ids.contains(id));
        for section in self.sections.values_mut() {
            section.links.retain(|roles, _| stays(&roles.map(Role::token)));
            for occurrences in &mut section.occurrences {
                occurrences.retain(|role, _| !ids.contains(&role.token()));
            }
        }
        let Knowledge { dictionaries, always, never } = &mut self.knowledge;
        for list in dictionaries.iter_mut().map(|list| &mut list.entries).chain([always, never]) {
            list.retain(stays);
        }
    }

    /// The total occurrences of each id below `units`.
    pub(crate) fn occurrences(&self, units: usize) -> Vec<u64> {
        let mut totals = vec![0u64; units];
        for (role, &count) in self.sections.values().flat_map(|section| section.occurrences.iter().flatten())
        {
            if let Some(total) = totals.get_mut(role.token() as usize) {
                *total = total.saturating_add(count);
            }
        }
        totals
    }

    /// The number of sentence pairs counted.
    pub fn pairs(&self) -> u64 {
        self.sections.values().fold(0, |sum, section| sum.saturating_add(section.pairs))
    }

    /// The languages, in the order that a group's members take.
    pub fn languages(&self) -> &[String] {
        &self.languages
    }

    /// The share of a corpus that its counted shards cover, for the least complete corpus. It is 1 if none is
    /// missing.
    pub fn coverage(&self) -> f64 {
        let mut shares: BTreeMap<&str, f64> = BTreeMap::new();
        for portion in &self.portions {
            *shares.entry(&portion.corpus).or_default() += portion.shard.share();
        }
        shares.into_values().fold(1.0, f64::min)
    }

    pub(super) fn last_id(&self) -> Option<u32> {
        let counted = self.sections.values().flat_map(|section| {
            section.occurrences.iter().flat_map(FxHashMap::keys).chain(section.links.keys().flatten())
        });
        let Knowledge { dictionaries, always, never } = &self.knowledge;
        let known = dictionaries.iter().flat_map(|list| &list.entries).chain(always).chain(never).flatten();
        counted.map(|role| role.token()).chain(known.copied()).max()
    }
}

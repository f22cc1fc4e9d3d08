//! How often tokens occur and are linked. Counts add up, which is what shards and resuming rest on.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::Hash;
use std::path::Path;
use std::str::FromStr;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::error::fail;
use crate::text::is_fragment;
use crate::traits::{Batch, Linked};
use crate::{Error, Result, files};

const FORMAT_VERSION: u32 = 1;

/// A token in one of its two roles: twice its id, plus 1 where it is only a part of a word.
pub(super) type Role = u32;

/// One of several parts of a corpus, which are dealt its chunks in turn.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shard {
    index: u32,
    count: u32,
}

impl Shard {
    /// The whole corpus.
    pub const ALL: Self = Self { index: 0, count: 1 };

    /// Part `number` of `count`. Part 0 is part `count`, so parts may be numbered from 0 or from 1.
    pub fn new(number: u32, count: u32) -> Result<Self> {
        if count == 0 || number > count {
            fail!(Config, "there is no shard {number}/{count}; write I/N with I from 1 to N");
        }
        Ok(Self { index: number % count, count })
    }

    pub(crate) fn holds(self, chunk: usize) -> bool {
        chunk % self.count as usize == self.index as usize
    }

    fn overlaps(self, other: Self) -> bool {
        let (mut divisor, mut rest) = (self.count, other.count);
        while rest > 0 {
            (divisor, rest) = (rest, divisor % rest);
        }
        self.index % divisor == other.index % divisor
    }
}

impl FromStr for Shard {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.split_once('/').map(|(number, count)| (number.parse(), count.parse())) {
            Some((Ok(number), Ok(count))) => Self::new(number, count),
            _ => fail!(Config, "write the shard as I/N, such as 2/4"),
        }
    }
}

/// What was counted.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Portion {
    pub corpus: String,
    pub shard: Shard,
}

/// The user's own knowledge, as token ids.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Knowledge {
    pub dictionaries: Vec<WordList>,
    pub always: BTreeSet<[u32; 2]>,
    pub never: BTreeSet<[u32; 2]>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct WordList {
    pub languages: Option<[String; 2]>,
    pub entries: BTreeSet<[u32; 2]>,
}

impl Knowledge {
    pub fn add(&mut self, other: &Self) {
        for list in &other.dictionaries {
            if !self.dictionaries.contains(list) {
                self.dictionaries.push(list.clone());
            }
        }
        // The later word on a pair stands.
        let is_in =
            |list: &BTreeSet<[u32; 2]>, &[a, b]: &[u32; 2]| list.contains(&[a, b]) || list.contains(&[b, a]);
        self.always.retain(|pair| !is_in(&other.never, pair));
        self.never.retain(|pair| !is_in(&other.always, pair));
        self.always.extend(&other.always);
        self.never.extend(&other.never);
    }
}

/// The counts of one language pair, in the order it was given.
#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Section {
    pub pairs: u64,
    pub occurrences: [FxHashMap<Role, u64>; 2],
    pub links: FxHashMap<[Role; 2], u64>,
}

pub(super) fn add_to<Key: Hash + Eq>(counts: &mut FxHashMap<Key, u64>, key: Key, count: u64) {
    let total = counts.entry(key).or_default();
    *total = total.saturating_add(count);
}

/// How often each token occurs and each two are linked, for each language pair.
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

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct CountsFile {
    format_version: u32,
    vocab_hash: Option<String>,
    languages: Vec<String>,
    portions: Vec<Portion>,
    knowledge: Knowledge,
    too_long: u64,
    sections: Option<Vec<SectionFile>>,
    /// Bare counts by token id, with no languages or roles.
    #[serde(skip_serializing)]
    occurrences: Option<Vec<u64>>,
    #[serde(skip_serializing)]
    links: Vec<(u32, u32, u64)>,
}

#[derive(Serialize, Deserialize)]
struct SectionFile {
    languages: [usize; 2],
    pairs: u64,
    occurrences: [Vec<(Role, u64)>; 2],
    links: Vec<(Role, Role, u64)>,
}

fn sorted<T: Ord>(items: impl Iterator<Item = T>) -> Vec<T> {
    let mut items: Vec<T> = items.collect();
    items.sort_unstable();
    items
}

impl LinkCounts {
    /// Counts a linked batch.
    pub(crate) fn record(&mut self, batch: &Batch<'_>, Linked { links, unseen }: &Linked) {
        let roles = |sentence: &crate::traits::Sentence<'_>| -> Vec<Role> {
            sentence
                .tokens
                .iter()
                .map(|token| token.id * 2 + u32::from(is_fragment(sentence.text, &token.span)))
                .collect()
        };
        let roles: Vec<Vec<Role>> = batch.sentences.iter().map(roles).collect();
        for (pair, links) in batch.pairs.iter().zip(links) {
            let section =
                self.sections.entry(batch.sides(pair).map(|sentence| sentence.language)).or_default();
            section.pairs += 1;
            for (occurrences, sentence) in section.occurrences.iter_mut().zip(pair.sides) {
                let present = roles[sentence]
                    .iter()
                    .enumerate()
                    .filter(|&(token, _)| !unseen.contains(&(sentence, token)));
                present.for_each(|(_, &role)| add_to(occurrences, role, 1));
            }
            for link in links {
                add_to(
                    &mut section.links,
                    [roles[pair.sides[0]][link.first], roles[pair.sides[1]][link.second]],
                    1,
                );
            }
        }
    }

    pub(super) fn language_index(&mut self, name: &str) -> usize {
        self.languages.iter().position(|own| own == name).unwrap_or_else(|| {
            self.languages.push(name.to_owned());
            self.languages.len() - 1
        })
    }

    /// Adds `other`, unless it belongs to another vocabulary or counts some of the same pairs.
    pub fn add(&mut self, other: &Self) -> Result<()> {
        if self.vocab_hash.as_ref().zip(other.vocab_hash.as_ref()).is_some_and(|(own, other)| own != other) {
            fail!(Invalid, "these counts belong to another vocabulary; count again with this tokenizer");
        }
        let repeats = |new: &Portion| {
            self.portions.iter().any(|old| old.corpus == new.corpus && old.shard.overlaps(new.shard))
        };
        if other.portions.iter().any(repeats) {
            fail!(Invalid, "this part of the corpus is counted twice; give each shard once");
        }
        self.vocab_hash = self.vocab_hash.take().or_else(|| other.vocab_hash.clone());
        self.portions.extend(other.portions.iter().cloned());
        self.knowledge.add(&other.knowledge);
        self.too_long = self.too_long.saturating_add(other.too_long);
        let languages: Vec<usize> = other.languages.iter().map(|name| self.language_index(name)).collect();
        for (key, more) in &other.sections {
            let section = self.sections.entry(key.map(|language| languages[language])).or_default();
            section.pairs = section.pairs.saturating_add(more.pairs);
            for (own, more) in section.occurrences.iter_mut().zip(&more.occurrences) {
                more.iter().for_each(|(&role, &count)| add_to(own, role, count));
            }
            more.links.iter().for_each(|(&roles, &count)| add_to(&mut section.links, roles, count));
        }
        Ok(())
    }

    /// The number of sentence pairs counted.
    pub fn pairs(&self) -> u64 {
        self.sections.values().fold(0, |sum, section| sum.saturating_add(section.pairs))
    }

    /// The languages, in the order that a group's members take.
    pub fn languages(&self) -> &[String] {
        &self.languages
    }

    /// The smallest share of any corpus that its shards cover: 1 if none is missing.
    pub fn coverage(&self) -> f64 {
        let share = |corpus: &String| -> f64 {
            self.portions
                .iter()
                .filter(|portion| portion.corpus == *corpus)
                .map(|portion| 1.0 / f64::from(portion.shard.count))
                .sum()
        };
        self.portions.iter().map(|portion| share(&portion.corpus)).fold(1.0, f64::min)
    }

    pub(super) fn last_id(&self) -> Option<u32> {
        let counted = self.sections.values().flat_map(|section| {
            section.occurrences.iter().flat_map(FxHashMap::keys).chain(section.links.keys().flatten())
        });
        let Knowledge { dictionaries, always, never } = &self.knowledge;
        let known = dictionaries.iter().flat_map(|list| &list.entries).chain(always).chain(never).flatten();
        counted.map(|role| role / 2).chain(known.copied()).max()
    }

    /// The text of a counts file.
    pub fn to_json(&self) -> String {
        let section = |(&languages, section): (&[usize; 2], &Section)| SectionFile {
            languages,
            pairs: section.pairs,
            occurrences: section
                .occurrences
                .each_ref()
                .map(|counts| sorted(counts.iter().map(|(&role, &count)| (role, count)))),
            links: sorted(section.links.iter().map(|(&[first, second], &count)| (first, second, count))),
        };
        files::to_json(&CountsFile {
            format_version: FORMAT_VERSION,
            vocab_hash: self.vocab_hash.clone(),
            languages: self.languages.clone(),
            portions: self.portions.clone(),
            knowledge: self.knowledge.clone(),
            too_long: self.too_long,
            sections: Some(self.sections.iter().map(section).collect()),
            ..CountsFile::default()
        })
    }

    /// Reads the text of a counts file, or bare `occurrences` and `links` by token id.
    pub fn from_json(json: &str) -> Result<Self> {
        let mut file: CountsFile =
            serde_json::from_str(json).map_err(|error| Error::Invalid(error.to_string()))?;
        files::check_version(file.format_version, FORMAT_VERSION).map_err(Error::Invalid)?;
        let sections = match (file.sections, file.occurrences) {
            (Some(sections), _) => sections,
            (None, Some(occurrences)) => {
                file.languages = vec!["und".into()];
                let links = file
                    .links
                    .iter()
                    .map(|&(first, second, count)| (first.saturating_mul(2), second.saturating_mul(2), count))
                    .collect();
                vec![SectionFile {
                    languages: [0, 0],
                    pairs: 0,
                    occurrences: [(0..).step_by(2).zip(occurrences).collect(), Vec::new()],
                    links,
                }]
            }
            (None, None) => fail!(Invalid, "it holds no link counts"),
        };
        let has_bad_shard = file.portions.iter().any(|portion| portion.shard.index >= portion.shard.count);
        if has_bad_shard
            || sections
                .iter()
                .flat_map(|section| section.languages)
                .any(|language| language >= file.languages.len())
        {
            fail!(Invalid, "it names a language or a shard that does not exist");
        }
        let section = |SectionFile { languages, pairs, occurrences, links }| {
            let links = links.into_iter().map(|(first, second, count)| ([first, second], count)).collect();
            (languages, Section { pairs, occurrences: occurrences.map(FxHashMap::from_iter), links })
        };
        let CountsFile { vocab_hash, languages, portions, knowledge, too_long, .. } = file;
        Ok(Self {
            vocab_hash,
            languages,
            portions,
            knowledge,
            too_long,
            sections: sections.into_iter().map(section).collect(),
        })
    }

    /// Writes a counts file.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        files::write_atomic(path.as_ref(), self.to_json())
    }

    /// Reads a counts file.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::from_json(&files::read_text(path.as_ref())?)
            .map_err(|cause| files::damaged(path.as_ref(), cause))
    }
}

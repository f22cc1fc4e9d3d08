//! The saved form of [`LinkCounts`].

use std::path::Path;

use kintok_base::error::{Error, Result, fail};
use kintok_base::{files, output};
use kintok_corpus::language;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::knowledge::Knowledge;
use super::role::Role;
use super::shard::Portion;
use super::{LinkCounts, Section};

const FORMAT_VERSION: u32 = 1;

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
    /// A simpler form that other tools can write: counts by token id, with no languages or roles.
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

impl SectionFile {
    fn new(languages: [usize; 2], section: &Section) -> Self {
        Self {
            languages,
            pairs: section.pairs,
            occurrences: section
                .occurrences
                .each_ref()
                .map(|counts| sorted(counts.iter().map(|(&role, &count)| (role, count)))),
            links: sorted(section.links.iter().map(|(&[first, second], &count)| (first, second, count))),
        }
    }

    /// Converts the simpler form, treating every token as a whole word of one language.
    fn from_bare(occurrences: Vec<u64>, links: &[(u32, u32, u64)]) -> Self {
        Self {
            languages: [0, 0],
            pairs: 0,
            occurrences: [(0..).map(Role::whole).zip(occurrences).collect(), Vec::new()],
            links: links
                .iter()
                .map(|&(first, second, count)| (Role::whole(first), Role::whole(second), count))
                .collect(),
        }
    }

    fn into_section(self) -> Section {
        let links = self.links.into_iter().map(|(first, second, count)| ([first, second], count)).collect();
        Section { pairs: self.pairs, occurrences: self.occurrences.map(FxHashMap::from_iter), links }
    }
}

impl LinkCounts {
    /// The text of a counts file.
    pub fn to_json(&self) -> String {
        let sections = self.sections.iter().map(|(&languages, section)| SectionFile::new(languages, section));
        files::to_json(&CountsFile {
            format_version: FORMAT_VERSION,
            vocab_hash: self.vocab_hash.clone(),
            languages: self.languages.clone(),
            portions: self.portions.clone(),
            knowledge: self.knowledge.clone(),
            too_long: self.too_long,
            sections: Some(sections.collect()),
            ..CountsFile::default()
        })
    }

    /// Reads the text of a counts file, or bare `occurrences` and `links` by token id.
    pub fn from_json(json: &str) -> Result<Self> {
        files::check_version_of(json, FORMAT_VERSION).map_err(Error::Invalid)?;
        Self::from_file(serde_json::from_str(json).map_err(|error| Error::Invalid(error.to_string()))?)
    }

    fn from_file(mut file: CountsFile) -> Result<Self> {
        let sections = match (file.sections, file.occurrences) {
            (Some(sections), _) => sections,
            (None, Some(occurrences)) => {
                file.languages = vec!["und".into()];
                vec![SectionFile::from_bare(occurrences, &file.links)]
            }
            (None, None) => fail!(Invalid, "it holds no link counts"),
        };
        let has_bad_language =
            sections.iter().flat_map(|section| section.languages).any(|index| index >= file.languages.len());
        if has_bad_language || file.portions.iter().any(|portion| !portion.shard.exists()) {
            fail!(Invalid, "it names a language or a shard that does not exist");
        }
        language::respell_saved(&mut file.languages);
        for languages in file.knowledge.dictionaries.iter_mut().filter_map(|list| list.languages.as_mut()) {
            language::respell_saved(languages);
        }
        let CountsFile { vocab_hash, languages, portions, knowledge, too_long, .. } = file;
        let sections =
            sections.into_iter().map(|section| (section.languages, section.into_section())).collect();
        Ok(Self { vocab_hash, languages, portions, knowledge, too_long, sections })
    }

    /// Writes a counts file.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        output::write(path.as_ref(), self.to_json())
    }

    /// Reads a counts file.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let file = files::read_versioned(path.as_ref(), FORMAT_VERSION)?;
        Self::from_file(file).map_err(|cause| files::damaged(path.as_ref(), cause))
    }
}

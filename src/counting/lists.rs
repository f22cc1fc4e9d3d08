//! The user's own word lists: dictionaries, and the pairs that must or must not share a group.

use std::collections::BTreeSet;

use clap::Args;
use indexmap::IndexSet;
use kintok_base::error::{Error, Result, fail};
use kintok_base::progress::Progress;
use kintok_corpus::{Entry, PairList, Source};
use kintok_vocab::Tokenizer;
use serde::{Deserialize, Serialize};

use crate::grouping::{Knowledge, WordList};
use crate::linking::Dictionary;

const WORDS_NAMED: usize = 10;

/// Where the user's word lists are.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, Args)]
#[command(next_help_heading = "Your own knowledge")]
#[serde(default)]
#[non_exhaustive]
pub struct ListOptions {
    /// Add a word list as evidence; FILE:en,fr names its languages
    #[arg(long, value_name = "FILE", num_args = 1..)]
    pub dictionary: Vec<Source>,
    /// A list of token pairs that must share a group
    #[arg(long, value_name = "FILE")]
    pub always: Option<Source>,
    /// A list of token pairs that must not
    #[arg(long, value_name = "FILE")]
    pub never: Option<Source>,
}

impl ListOptions {
    /// The sources of all the lists.
    pub fn sources(&self) -> impl Iterator<Item = &Source> {
        self.dictionary.iter().chain(&self.always).chain(&self.never)
    }

    /// The sources of all the lists, so that reading options can be applied to them.
    pub fn sources_mut(&mut self) -> impl Iterator<Item = &mut Source> {
        self.dictionary.iter_mut().chain(&mut self.always).chain(&mut self.never)
    }

    pub(crate) fn read(&self, progress: &Progress) -> Result<Lists> {
        let read = |source: &Source| PairList::read(source, progress);
        Ok(Lists {
            dictionaries: self.dictionary.iter().map(read).collect::<Result<_>>()?,
            always: self.always.as_ref().map(read).transpose()?.unwrap_or_default(),
            never: self.never.as_ref().map(read).transpose()?.unwrap_or_default(),
        })
    }
}

/// The word lists as text. They are read first, so that an error in one is found before training starts.
pub(crate) struct Lists {
    dictionaries: Vec<PairList>,
    always: PairList,
    never: PairList,
}

/// For each side of `entry`, the ids of the tokens that the word may refer to, the likeliest first.
fn forms_of(entry: &Entry, list: &PairList, tokenizer: &Tokenizer) -> Result<[Vec<u32>; 2]> {
    let forms = entry.words.each_ref().map(|word| tokenizer.forms(word));
    if let Some(side) = forms.iter().position(Vec::is_empty) {
        let advice = "remove the line, or raise `vocab_size`";
        let message = format!("{:?} is not one token that can be grouped; {advice}", entry.words[side]);
        return Err(Error::at_line(&list.name, entry.line, message));
    }
    Ok(forms)
}

/// The token of a dictionary's word. Dictionaries are often all in lower case, while German nouns and names
/// are not.
fn dictionary_token(word: &str, tokenizer: &Tokenizer) -> Option<u32> {
    let capitalised: String =
        word.chars().take(1).flat_map(char::to_uppercase).chain(word.chars().skip(1)).collect();
    let forms = [word, &capitalised].into_iter().flat_map(|word| tokenizer.forms(word));
    forms.min_by_key(|&id| tokenizer.unit_text(id).is_some_and(|text| !text.starts_with(' ')))
}

fn as_tokens(list: &PairList, tokenizer: &Tokenizer, progress: &Progress) -> WordList {
    let (mut entries, mut split) = (BTreeSet::new(), IndexSet::new());
    for Entry { words, .. } in &list.entries {
        match words.each_ref().map(|word| dictionary_token(word, tokenizer)) {
            [Some(first), Some(second)] => _ = entries.insert([first, second]),
            tokens => split
                .extend(words.iter().zip(tokens).filter(|(_, token)| token.is_none()).map(|(word, _)| word)),
        }
    }
    progress.note(format!(
        "{}: {} of {} entries are pairs of single tokens",
        list.name,
        entries.len(),
        list.entries.len()
    ));
    if !split.is_empty() {
        let (count, first) = (split.len(), Vec::from_iter(split.iter().take(WORDS_NAMED)));
        progress.note(format!("{}: {count} words are several tokens, such as {first:?}; only a statistical aligner that is being fitted learns from those", list.name));
    }
    WordList { languages: list.languages.clone(), entries }
}

impl Lists {
    pub fn is_empty(&self) -> bool {
        self.dictionaries.is_empty() && self.always.entries.is_empty()
    }

    /// The dictionaries in the form that a linker is fitted on.
    pub fn dictionaries(&self) -> Vec<Dictionary> {
        let mut dictionaries = Vec::new();
        for list in &self.dictionaries {
            let spaced = list
                .entries
                .iter()
                .map(|entry| entry.words.each_ref().map(|word| format!(" {}", word.trim())));
            dictionaries.push(Dictionary { languages: list.languages.clone(), entries: spaced.collect() });
        }
        dictionaries
    }

    pub fn resolve(&self, tokenizer: &Tokenizer, progress: &Progress) -> Result<Knowledge> {
        let mut knowledge = Knowledge::default();
        let mut faults = Vec::new();
        for entry in &self.always.entries {
            match forms_of(entry, &self.always, tokenizer) {
                Ok(forms) => _ = knowledge.always.insert(forms.map(|forms| forms[0])),
                Err(fault) => faults.push(fault),
            }
        }
        // Report all bad entries together, so that the list can be repaired in one go.
        if !faults.is_empty() {
            let first = faults.remove(0);
            let Error::Input { file, line, message } = first else { return Err(first) };
            let others = String::from_iter(faults.iter().map(|fault| format!("\n{fault}")));
            return Err(Error::Input { file, line, message: message + &others });
        }
        for entry in &self.never.entries {
            match forms_of(entry, &self.never, tokenizer) {
                // A forbidden pair covers both words with and without a leading space.
                Ok([first, second]) => {
                    knowledge.never.extend(first.iter().flat_map(|&a| second.iter().map(move |&b| [a, b])))
                }
                // A word that is not a token is in no group, so the constraint already holds.
                Err(error) => progress.note(error.to_string()),
            }
        }
        for &[a, b] in &knowledge.always {
            if knowledge.never.contains(&[a, b]) || knowledge.never.contains(&[b, a]) {
                let words = [a, b].map(|id| tokenizer.unit_text(id).unwrap_or("?"));
                fail!(
                    Config,
                    "{words:?} is in both {} and {}; remove it from one",
                    self.always.name,
                    self.never.name
                );
            }
        }
        knowledge.dictionaries =
            self.dictionaries.iter().map(|list| as_tokens(list, tokenizer, progress)).collect();
        Ok(knowledge)
    }
}

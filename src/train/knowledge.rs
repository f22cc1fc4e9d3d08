//! The user's own word lists.

use std::collections::BTreeSet;
use std::path::Path;

use crate::corpus::{Lines, normalized_language};
use crate::error::fail;
use crate::grouping::{Knowledge, WordList};
use crate::text::excerpt;
use crate::traits::Tokenize;
use crate::{Error, Progress, Result, Source, Tokenizer, TokenizerConfig};

/// A file with two entries a line.
#[derive(Default)]
pub(crate) struct PairList {
    name: String,
    languages: Option<[String; 2]>,
    pub entries: Vec<[String; 2]>,
    lines: Vec<u64>,
}

impl PairList {
    pub fn read(path: &Path) -> Result<Self> {
        let mut lines = Lines::open(path)?;
        let mut list = Self { name: lines.name.clone(), ..Self::default() };
        while let Some(line) = lines.next_text()? {
            if line.trim().is_empty() {
                continue;
            }
            let advice = || {
                format!(
                    "{} is not two entries; write them with a tab between, or as [\"a\", \"b\"]",
                    excerpt(&line)
                )
            };
            list.entries.push(split(&line).ok_or_else(|| lines.error(advice()))?);
            list.lines.push(lines.number);
        }
        Ok(list)
    }

    fn tokens(
        &self,
        tokenizer: &Tokenizer,
        is_required: bool,
        progress: &Progress,
    ) -> Result<BTreeSet<[u32; 2]>> {
        let mut pairs = BTreeSet::new();
        for (entry, &line) in self.entries.iter().zip(&self.lines) {
            let forms = entry.each_ref().map(|text| forms(tokenizer, text));
            if let Some(side) = forms.iter().position(Vec::is_empty) {
                let message = format!(
                    "{:?} is not one token that can be grouped; remove the line, or raise --vocab-size",
                    entry[side]
                );
                if is_required {
                    return Err(Error::at_line(&self.name, line, message));
                }
                progress.warn(Error::at_line(&self.name, line, message).to_string());
            }
            // To keep two words apart is to keep all their forms apart.
            let taken = if is_required { 1 } else { usize::MAX };
            pairs.extend(
                forms[0].iter().take(taken).flat_map(|&a| forms[1].iter().take(taken).map(move |&b| [a, b])),
            );
        }
        Ok(pairs)
    }
}

fn split(line: &str) -> Option<[String; 2]> {
    serde_json::from_str(line).ok().or_else(|| {
        let fields: Vec<&str> =
            match ["\t", "|||", ";", ","].into_iter().find(|delimiter| line.contains(delimiter)) {
                Some("\t") => line.split('\t').take(2).collect(),
                Some(delimiter) if line.split(delimiter).all(|field| !field.trim().is_empty()) => {
                    line.split(delimiter).map(str::trim).collect()
                }
                _ => line.split_whitespace().collect(),
            };
        <[&str; 2]>::try_from(fields)
            .ok()
            .filter(|fields| fields.iter().all(|field| !field.trim().is_empty()))
            .map(|fields| fields.map(String::from))
    })
}

/// The tokens that an entry can mean. A bare word means first the token that it is inside a sentence.
fn forms(tokenizer: &Tokenizer, text: &str) -> Vec<u32> {
    let spaced = Some(format!(" {text}")).filter(|_| !text.starts_with(' '));
    let ids = spaced.iter().map(String::as_str).chain([text]).filter_map(|text| tokenizer.find(text).ok());
    ids.filter(|&id| tokenizer.unit_text(id).is_some()).collect()
}

/// The lists that a configuration names, read before the long work starts.
pub(crate) struct Lists {
    dictionaries: Vec<PairList>,
    always: PairList,
    never: PairList,
}

impl Lists {
    pub fn read(config: &TokenizerConfig) -> Result<Self> {
        let dictionary = |name: &String| {
            let Source { path, columns, .. } = Source::new(name);
            let languages = match columns.as_slice() {
                [] => None,
                [first, second] => Some([first, second].map(|name| normalized_language(name))),
                _ => fail!(Config, "a dictionary has two languages, as in {path}:en,fr"),
            };
            Ok(PairList { languages, ..PairList::read(Path::new(&path))? })
        };
        let list = |path: Option<&Path>| path.map_or(Ok(PairList::default()), PairList::read);
        let dictionaries = config.dictionary.iter().map(dictionary).collect::<Result<_>>()?;
        Ok(Self {
            dictionaries,
            always: list(config.always.as_deref())?,
            never: list(config.never.as_deref())?,
        })
    }

    pub fn is_empty(&self) -> bool {
        self.dictionaries.is_empty() && self.always.entries.is_empty()
    }

    pub fn dictionaries(&self) -> impl Iterator<Item = (Option<&[String; 2]>, &[[String; 2]])> {
        self.dictionaries.iter().map(|list| (list.languages.as_ref(), list.entries.as_slice()))
    }

    pub fn resolve(&self, tokenizer: &Tokenizer, progress: &Progress) -> Result<Knowledge> {
        // Dictionaries are often all in lower case, while German nouns and names are not.
        let token = |word: &String| {
            let capitalised: String =
                word.chars().take(1).flat_map(char::to_uppercase).chain(word.chars().skip(1)).collect();
            [word, &capitalised]
                .into_iter()
                .flat_map(|word| forms(tokenizer, word))
                .min_by_key(|&id| tokenizer.unit_text(id).is_some_and(|text| !text.starts_with(' ')))
        };
        let dictionary = |list: &PairList| {
            let entries: BTreeSet<_> = list
                .entries
                .iter()
                .filter_map(|[first, second]| Some([token(first)?, token(second)?]))
                .collect();
            progress.note(format!(
                "{}: {} of {} entries are pairs of single tokens",
                list.name,
                entries.len(),
                list.entries.len()
            ));
            WordList { languages: list.languages.clone(), entries }
        };
        let (always, never) =
            (self.always.tokens(tokenizer, true, progress)?, self.never.tokens(tokenizer, false, progress)?);
        if let Some(pair) = always.iter().find(|&&[a, b]| never.contains(&[a, b]) || never.contains(&[b, a]))
        {
            fail!(
                Config,
                "{:?} is in both {} and {}; remove it from one",
                pair.map(|id| tokenizer.unit_text(id).unwrap_or("?")),
                self.always.name,
                self.never.name
            );
        }
        Ok(Knowledge { dictionaries: self.dictionaries.iter().map(dictionary).collect(), always, never })
    }
}

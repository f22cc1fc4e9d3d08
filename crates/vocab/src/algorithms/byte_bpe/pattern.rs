//! A pre-tokenizer that the user gives as a regular expression.

use fancy_regex::{Regex, RegexBuilder};
use kintok_base::error::{Error, Result, excerpt, fail};
use serde_json::{Value, json};

use super::split::{NAMES, byte_level};
use crate::file::isolate;

/// Characters of each class on which a pattern is tested, alone and in a long run, before any corpus is read.
const PROBES: [&str; 12] = ["a", "A", "é", "क", "ि", "国", "1", " ", "\n", "\t", ".", "👩"];
const PROBE_RUN: usize = 40;

pub struct Pattern(Regex);

impl Pattern {
    pub fn new(source: &str) -> Result<Self> {
        if source.chars().all(|character| character.is_alphanumeric() || "-_".contains(character)) {
            return Err(refusal(format!("has no built-in pattern called {source}")));
        }
        let regex = RegexBuilder::new(source).build();
        let pattern = Self(regex.map_err(|error| refusal(format!("is no regular expression ({error})")))?);
        for (repeated, last) in PROBES.iter().flat_map(|repeated| PROBES.map(|last| (repeated, last))) {
            pattern.for_each_word(&(repeated.repeat(PROBE_RUN) + last), |_| {})?;
        }
        Ok(pattern)
    }

    pub fn for_each_word(&self, text: &str, mut visit: impl FnMut(&str)) -> Result<()> {
        let mut end = 0;
        for found in self.0.find_iter(text) {
            let Ok(found) = found else {
                fail!(
                    Config,
                    "`pretokenizer` backtracks without end on {}; remove its nested repeats",
                    excerpt(&text[end..])
                );
            };
            if found.start() > end {
                break;
            }
            visit(found.as_str());
            end = found.end();
        }
        // The pattern must cover all text: tiktoken would drop what lies between matches, and `tokenizers` would
        // keep it.
        if end < text.len() {
            return Err(refusal(format!(
                "drops text: it does not match the start of {}",
                excerpt(&text[end..])
            )));
        }
        Ok(())
    }

    pub fn to_json(&self) -> Value {
        json!({"type": "Sequence", "pretokenizers": [isolate(self.0.as_str()), byte_level(false)]})
    }
}

fn refusal(cause: String) -> Error {
    Error::Config(format!("`pretokenizer` {cause}; give {NAMES}, or a pattern that matches all text"))
}

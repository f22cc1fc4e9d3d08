//! Finding a pattern's matches.

use std::ops::Range;

use kintok_base::error::{Error, Result, excerpt};
use serde_json::{Value, json};

#[derive(Debug, Clone)]
pub struct Chunker(fancy_regex::Regex);

/// What is wrong with a pattern, and where. The engine gives no position for a fault in the plain syntax.
fn describe(error: &fancy_regex::Error, pattern: &str) -> String {
    match regex_syntax::parse(pattern) {
        _ if matches!(error, fancy_regex::Error::ParseError(..)) => error.to_string(),
        Err(regex_syntax::Error::Parse(inner)) => {
            format!("{} at position {}", inner.kind(), inner.span().start.offset)
        }
        Err(regex_syntax::Error::Translate(inner)) => {
            format!("{} at position {}", inner.kind(), inner.span().start.offset)
        }
        _ => error.to_string(),
    }
}

impl Chunker {
    pub fn new(pattern: &str) -> Result<Self> {
        match fancy_regex::Regex::new(pattern) {
            Ok(regex) => Ok(Self(regex)),
            Err(error) => Err(Error::Config(format!(
                "the pattern {pattern:?} is not valid: {}",
                describe(&error, pattern)
            ))),
        }
    }

    pub fn pattern(&self) -> &str {
        self.0.as_str()
    }

    /// The `pre_tokenizer` of a `tokenizer.json`.
    pub fn to_json(&self) -> Value {
        json!({"type": "Split", "pattern": {"Regex": self.pattern()}, "behavior": "Removed", "invert": true})
    }

    /// The pattern of a `pre_tokenizer` that keeps only its matches.
    pub fn pattern_in(json: &Value) -> Option<&str> {
        let keeps_matches = json["behavior"] == "Removed" && json["invert"] == true;
        if keeps_matches { json["pattern"]["Regex"].as_str() } else { None }
    }

    /// The matches that are not empty.
    pub fn chunks<'a>(&'a self, text: &'a str) -> impl Iterator<Item = Result<Range<usize>>> + 'a {
        self.0.find_iter(text).filter_map(move |found| match found {
            Ok(found) => (!found.range().is_empty()).then(|| Ok(found.range())),
            Err(error) => Some(Err(Error::Invalid(format!(
                "the pattern was stopped on {} ({error}); remove its nested repetition",
                excerpt(text)
            )))),
        })
    }
}

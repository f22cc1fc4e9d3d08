//! From the flat settings to those of each stage. `classic` is a preset, which is spelled out here.

use std::path::Path;

use serde_json::{Value, json};

use super::TokenizerConfig;
use crate::Result;
use crate::aligners::AlignerConfig;
use crate::corpus::Source;
use crate::error::fail;
use crate::grouping::Rule;
use crate::registry::Linkers;
use crate::tokenizer::{DEFAULT_MAX_LENGTH, FolderSettings};
use crate::train::{ListFiles, Stages, Vocabulary};
use crate::vocab::{Algorithm, Options, Reserved, VocabSettings};

const DEFAULT_SPECIAL_TOKENS: [&str; 3] = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"];

pub(super) fn rule(classic: bool) -> Rule {
    if classic { Rule::Classic } else { Rule::default() }
}

fn list_source(path: &Path) -> Source {
    Source::new(&path.to_string_lossy())
}

impl TokenizerConfig {
    pub(crate) fn resolve(&self) -> Result<Stages> {
        self.check_ranges()?;
        self.grouping.validate()?;
        let aligner = self.resolved_aligner()?;
        if self.links.is_some() && aligner.names_one() {
            fail!(Config, "--links takes the aligner's place; give only one of them");
        }
        Ok(Stages {
            vocabulary: self.vocabulary()?,
            folder: self.folder(),
            lists: ListFiles {
                dictionaries: self.dictionary.iter().map(|name| Source::new(name)).collect(),
                always: self.always.as_deref().map(list_source),
                never: self.never.as_deref().map(list_source),
                ..ListFiles::default()
            },
            sample: self.sample,
            seed: self.seed,
            linkers: Linkers::new(aligner),
            links: self.links.clone(),
            words: self.words.unwrap_or_default(),
            min_score: self.min_score,
            grouping: self.grouping.clone(),
            rule: rule(self.classic),
        })
    }

    fn resolved_aligner(&self) -> Result<AlignerConfig> {
        let mut aligner = self.aligner.clone().with_options_applied()?;
        aligner.classic |= self.classic;
        aligner.validate()?;
        Ok(aligner)
    }

    fn check_ranges(&self) -> Result<()> {
        if self.split_digits.is_some_and(|digits| digits != 1 && digits != 3) {
            fail!(Config, "--split-digits must be 1 or 3");
        }
        if self.balance.is_some_and(|power| !(0.0..=1.0).contains(&power)) {
            fail!(Config, "--balance must be from 0 to 1; 0.3 is a common choice");
        }
        if self.fair_slack.is_some_and(|slack| !self.fair || !(0.0..=1.0).contains(&slack)) {
            fail!(Config, "--fair-slack needs --fair, and must be from 0 to 1");
        }
        if self.max_piece_length.is_some_and(|length| !(1..=48).contains(&length)) {
            fail!(Config, "--max-piece-length must be from 1 to 48");
        }
        if self.min_score.is_some_and(|score| !(0.0..=1.0).contains(&score)) {
            fail!(Config, "--min-score must be from 0 to 1; 0.5 is a common choice");
        }
        if self.sample == Some(0) || self.min_pair_count == Some(0) {
            fail!(Config, "--sample and --min-pair-count must be at least 1");
        }
        Ok(())
    }

    /// The pad, bos and eos tokens of a new vocabulary.
    fn new_special_tokens(&self) -> Vec<String> {
        let defaults = if self.algorithm == Algorithm::Regex { &[][..] } else { &DEFAULT_SPECIAL_TOKENS };
        self.special_tokens
            .clone()
            .unwrap_or_else(|| defaults.iter().map(|&token| token.to_owned()).collect())
    }

    fn reserved(&self) -> Result<Reserved> {
        let reserved =
            Reserved { special: self.new_special_tokens(), additional: self.additional_tokens.clone() };
        if !matches!(reserved.special.len(), 0 | 3) {
            fail!(
                Config,
                "the special tokens must be three (pad, bos, eos) or none, not {}",
                reserved.special.len()
            );
        }
        if reserved.all().chain(&self.unk_token).any(String::is_empty) {
            fail!(Config, "a reserved token is empty; remove it");
        }
        for (index, token) in reserved.additional.iter().enumerate() {
            if reserved.additional[..index].contains(token)
                || (reserved.special.contains(token) && self.tokenizer.is_none())
            {
                fail!(Config, "the token {token:?} is reserved twice; remove one");
            }
        }
        Ok(reserved)
    }

    fn vocabulary(&self) -> Result<Vocabulary> {
        let reserved = self.reserved()?;
        let options = Options {
            cuts_at_marks: self.classic,
            pretokenizer: self.pretokenizer.clone(),
            normalize: self.normalize,
            fair: self.fair.then(|| self.fair_slack.unwrap_or(0.0)),
            split_digits: self.split_digits,
            balance: self.balance,
            score: self.score,
            min_pair_count: self.min_pair_count,
            max_piece_length: self.max_piece_length,
            pattern: self.pattern.clone(),
            unk_token: self.unk_token.clone(),
            modifiers: self.modifiers.clone(),
            max_slots: self.max_slots,
            max_values: self.max_values,
        };
        let Some(existing) = &self.tokenizer else {
            return VocabSettings::new(self.algorithm, self.vocab_size, reserved, options)
                .map(Vocabulary::New);
        };
        if let Some(flag) =
            (self.algorithm != Algorithm::default()).then_some("--algorithm").or(options.first_flag())
        {
            fail!(Config, "{flag} does not apply with --tokenizer, which keeps its vocabulary; remove one");
        }
        Ok(Vocabulary::Existing(existing.clone()))
    }

    pub(super) fn folder(&self) -> FolderSettings {
        // An existing tokenizer keeps what the user leaves at its default.
        let is_new = self.tokenizer.is_none();
        FolderSettings {
            existing: self.tokenizer.clone(),
            special_tokens: (is_new || self.special_tokens.is_some()).then(|| self.new_special_tokens()),
            additional_tokens: self.additional_tokens.clone(),
            chat_template: self.chat_template.clone(),
            model_max_length: Some(self.model_max_length)
                .filter(|&length| is_new || length != DEFAULT_MAX_LENGTH),
            record: self.record(),
        }
    }

    /// The settings that are set. A plugin's options may hold secrets, so they are left out.
    fn record(&self) -> Value {
        let mut aligner =
            self.aligner.clone().with_options_applied().unwrap_or_else(|_| self.aligner.clone());
        aligner.options.clear();
        let Value::Object(mut record) = json!(self) else { unreachable!("a struct is an object") };
        record.insert("aligner".into(), aligner.to_json().into());
        record.retain(|_, value| !value.is_null());
        record.into()
    }
}

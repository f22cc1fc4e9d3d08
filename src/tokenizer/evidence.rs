//! The link counts behind a tokenizer's groups, and the settings that the groups were made with.

use std::path::Path;

use kintok_base::error::{Error, Result, fail};
use kintok_base::files;
use kintok_vocab::Token;
use serde_json::{Value, json};

use super::GroupedTokenizer;
use super::saved::COUNTS_FILE;
use crate::grouping::{Assessment, Grouping, GroupingConfig, LinkCounts, Rule, Sharing};
use crate::traits::Tokenize;

/// The keys of the saved settings that record which rule made the groups. If neither is true, it was
/// [`Rule::Mutual`].
const RULE_KEYS: [(&str, Rule); 2] = [("classic", Rule::Classic), ("held_out", Rule::Stems)];
/// The key for groups whose fourth round used an older test. They are explained by their links, without rerunning
/// that test.
const EARLIER_STEMS: &str = "stems";
/// The key that is true if `max_group_size` was left at its default, which then grows with the number of
/// languages.
const FITS_LANGUAGES: &str = "fits_languages";

impl GroupedTokenizer {
    /// Records a run's settings, for people to read and as the defaults of `regroup`.
    pub(crate) fn record_settings(&mut self, settings: Value) {
        self.settings = settings;
    }

    /// Rebuilds the groups from `counts`, which are then saved with the tokenizer.
    pub(crate) fn group_by(
        &mut self,
        counts: &LinkCounts,
        config: &GroupingConfig,
        rule: Rule,
    ) -> Result<()> {
        self.check_counts(counts)?;
        let assessment = Assessment::new(counts, self, config, rule)?;
        let pairs = assessment.modifier_pairs().into_iter();
        self.modifier_translations =
            pairs.map(|(pair, _)| pair.map(|id| self.unit_text(id).unwrap_or_default().to_owned())).collect();
        self.grouping = assessment.grouping().clone();
        self.token_language = assessment.token_language().to_vec();
        self.counts = Some(counts.to_json().into());

        self.settings["grouping"] = json!(config.limits(counts, rule));
        self.settings[FITS_LANGUAGES] = config.max_group_size.is_none().into();
        if let Some(settings) = self.settings.as_object_mut() {
            settings.shift_remove(EARLIER_STEMS);
        }
        for (key, named) in RULE_KEYS {
            self.settings[key] = (rule == named).into();
        }
        Ok(())
    }

    /// Rebuilds the groups from `counts`, keeping the current settings and group numbers.
    pub(crate) fn regroup_by(&mut self, counts: &LinkCounts) -> Result<()> {
        let old = self.grouping.clone();
        let (config, rule) = self.grouped_with();
        self.group_by(counts, &config, Rule::new(rule == Rule::Classic))?;
        self.keep_numbers_of(&old)
    }

    /// Numbers the groups so that as many tokens as possible keep their pair in `old`, if that has any groups.
    pub(crate) fn keep_numbers_of(&mut self, old: &Grouping) -> Result<()> {
        if old.num_groups() < old.vocab_size() {
            self.grouping = self.grouping.numbered_like(old)?;
        }
        Ok(())
    }

    /// The settings and the rule that the groups were made with.
    pub(crate) fn grouped_with(&self) -> (GroupingConfig, Rule) {
        let mut config: GroupingConfig =
            serde_json::from_value(self.settings["grouping"].clone()).unwrap_or_default();
        config.max_group_size.take_if(|_| self.settings[FITS_LANGUAGES] == true);
        let named = RULE_KEYS.into_iter().find(|(key, _)| self.settings[key] == true);
        let unnamed = if self.settings[EARLIER_STEMS] == true { Rule::Stems } else { Rule::Mutual };
        (config, named.map_or(unnamed, |(_, rule)| rule))
    }

    pub(crate) fn check_counts(&self, counts: &LinkCounts) -> Result<()> {
        if counts.vocab_hash.as_ref().is_some_and(|hash| *hash != self.tokenizer.vocab_hash()) {
            fail!(Invalid, "these counts belong to another vocabulary; count again with this tokenizer");
        }
        Ok(())
    }

    /// The link counts that the groups were made from, if they were kept.
    pub fn counts(&self) -> Result<Option<LinkCounts>> {
        let Some(json) = &self.counts else { return Ok(None) };
        let counts =
            LinkCounts::from_json(json).map_err(|cause| files::damaged(Path::new(COUNTS_FILE), cause))?;
        self.check_counts(&counts).map_err(|cause| Error::in_file(COUNTS_FILE, cause))?;
        Ok(Some(counts))
    }

    /// The weights by which a model shares embeddings between translations.
    pub fn sharing(&self) -> Result<Sharing> {
        let Some(counts) = self.counts()? else {
            fail!(
                Invalid,
                "the tokenizer has no link counts to share by; add some with `kintok train --tokenizer DIR --pairs SOURCE --out DIR`"
            );
        };
        let (config, rule) = self.grouped_with();
        Sharing::new(&counts, self, &config.limits(&counts, rule))
    }

    /// The evidence for the groups, if the link counts were kept and still give these groups.
    pub fn assess(&self) -> Result<Option<Assessment>> {
        let Some(counts) = self.counts()? else { return Ok(None) };
        let (config, rule) = self.grouped_with();
        let assessment = Assessment::new(&counts, self, &config, rule)?;
        // A vocabulary that was extended or renumbered has the same groups under other numbers.
        let explains =
            assessment.grouping().has_groups_of(&self.grouping) || self.settings[EARLIER_STEMS] == true;
        Ok(explains.then(|| assessment.numbered_as(self.grouping.clone())))
    }
}

impl Tokenize for GroupedTokenizer {
    fn units(&self, text: &str) -> Result<Vec<Token>> {
        self.tokenizer.units(text)
    }

    fn vocab_size(&self) -> usize {
        self.tokenizer.vocab_size()
    }

    fn unit_count(&self) -> usize {
        self.tokenizer.unit_count()
    }

    fn splits_a_character(&self, id: u32) -> bool {
        self.tokenizer.splits_a_character(id)
    }

    /// An existing tokenizer's plain tokens may have been reserved here.
    fn unit_text(&self, id: u32) -> Option<&str> {
        let is_reserved = self.reserved().any(|token| Some(token.as_str()) == self.id_to_token(id));
        if is_reserved { None } else { self.tokenizer.unit_text(id) }
    }
}

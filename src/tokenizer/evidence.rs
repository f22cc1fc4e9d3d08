//! The link counts behind a tokenizer's groups.

use std::borrow::Cow;
use std::sync::Arc;

use serde_json::json;

use super::{Counts, GroupedTokenizer};
use crate::error::fail;
use crate::grouping::{Assessment, GroupingConfig, LinkCounts, Rule, Sharing};
use crate::traits::Tokenize;
use crate::{Error, Result};

/// The saved settings say under these keys, as true or false, which rule made the groups. With neither, it was
/// [`Rule::Mutual`].
const RULE_KEYS: [(&str, Rule); 2] = [("classic", Rule::Classic), ("stems", Rule::Stems)];

impl GroupedTokenizer {
    /// Makes the groups anew from `counts`, which are then saved with the tokenizer.
    pub(crate) fn group_by(
        &mut self,
        counts: Arc<LinkCounts>,
        config: &GroupingConfig,
        rule: Rule,
    ) -> Result<()> {
        self.check_counts(&counts)?;
        let assessment = Assessment::new(&counts, self, config, rule)?;
        let pairs = assessment.modifier_pairs().into_iter();
        self.modifier_translations =
            pairs.map(|(pair, _)| pair.map(|id| self.unit_text(id).unwrap_or_default().to_owned())).collect();
        self.grouping = assessment.grouping().clone();
        self.token_language = assessment.token_language().to_vec();
        self.settings["grouping"] = json!(config);
        for (key, named) in RULE_KEYS {
            self.settings[key] = (rule == named).into();
        }
        self.counts = Counts::Held(counts);
        Ok(())
    }

    /// The settings and the rule that the groups were made with.
    pub(crate) fn grouped_with(&self) -> (GroupingConfig, Rule) {
        let rule = RULE_KEYS
            .into_iter()
            .find(|(key, _)| self.settings[key] == true)
            .map_or(Rule::Mutual, |(_, rule)| rule);
        (serde_json::from_value(self.settings["grouping"].clone()).unwrap_or_default(), rule)
    }

    pub(crate) fn check_counts(&self, counts: &LinkCounts) -> Result<()> {
        if counts.vocab_hash.as_ref().is_some_and(|hash| *hash != self.tokenizer.vocab_hash()) {
            fail!(Invalid, "these counts belong to another vocabulary; count again with this tokenizer");
        }
        Ok(())
    }

    /// The link counts that the groups were made from, if they were kept.
    pub fn counts(&self) -> Result<Option<Cow<'_, LinkCounts>>> {
        Ok(match &self.counts {
            Counts::None => None,
            Counts::Held(counts) => Some(Cow::Borrowed(counts)),
            Counts::Saved(path) => {
                let counts = LinkCounts::load(path)?;
                self.check_counts(&counts).map_err(|cause| Error::in_file(path, cause))?;
                Some(Cow::Owned(counts))
            }
        })
    }

    /// The weights with which a model shares tokens' vectors with their translations.
    pub fn sharing(&self) -> Result<Sharing> {
        let Some(counts) = self.counts()? else {
            fail!(
                Invalid,
                "the tokenizer has no link counts to share by; add some with `kintok train --tokenizer DIR --pairs SOURCE --out DIR`"
            );
        };
        Sharing::new(&counts, self, &self.grouped_with().0)
    }

    /// The evidence for the groups, if the link counts were kept and still give these groups.
    pub fn assess(&self) -> Result<Option<Assessment>> {
        let Some(counts) = self.counts()? else { return Ok(None) };
        let (config, rule) = self.grouped_with();
        let assessment = Assessment::new(&counts, self, &config, rule)?;
        // A vocabulary that was extended or renumbered has the same groups under other numbers.
        Ok(assessment
            .grouping()
            .has_groups_of(&self.grouping)
            .then(|| assessment.numbered_as(self.grouping.clone())))
    }
}

//! What a run's linkers have learned from its sample, and the form in which that is saved or sent to workers.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use kintok_base::error::Result;
use kintok_base::{files, output};
use serde::{Deserialize, Serialize};

use crate::linking::{Probe, StatisticalLinker, Weight};
use crate::traits::Linker;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Fitted {
    /// It names the languages even if it has learned nothing.
    pub statistical: StatisticalLinker,
    pub(super) outsiders: Outsiders,
    /// For each choice, the pairs that its advisers are still to be weighed on.
    pub(super) probes: Vec<Probe>,
    /// The outsiders that give links, ready to do so.
    #[serde(skip)]
    pub(super) linkers: BTreeMap<String, Arc<dyn Linker>>,
}

/// What is known of each outsider, by its name.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Outsiders {
    pub weights: BTreeMap<String, Vec<Weight>>,
    /// What each that gives links has learned, if it says.
    pub linkers: BTreeMap<String, Option<String>>,
}

/// A saved aligner is the statistical one's own file, with some more keys.
#[derive(Serialize)]
struct SavedAligner<'a> {
    #[serde(flatten)]
    statistical: &'a StatisticalLinker,
    #[serde(flatten)]
    outsiders: &'a Outsiders,
}

impl Fitted {
    pub fn languages(&self) -> &[String] {
        self.statistical.languages()
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        let saved = SavedAligner { statistical: &self.statistical, outsiders: &self.outsiders };
        output::write(path, files::to_json(&saved))
    }

    pub fn load(path: &Path) -> Result<Self> {
        let (statistical, outsiders) = StatisticalLinker::load_with(path)?;
        Ok(Self { statistical, outsiders, ..Self::default() })
    }
}

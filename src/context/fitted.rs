//! What a run's linkers have learned from its sample, and the form in which that is saved or sent to workers.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use kintok_base::error::Result;
use kintok_base::{files, output};
use serde::{Deserialize, Serialize};

use crate::linking::{Calibration, Probe, StatisticalLinker};
use crate::traits::Linker;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Fitted {
    /// The statistical aligner. It records the languages even if it was not fitted.
    pub statistical: StatisticalLinker,
    pub(super) externals: ExternalState,
    /// For each linker spec, the pairs on which its priors are still to be calibrated.
    pub(super) probes: Vec<Probe>,
    /// The fitted external aligners that return links, by name.
    #[serde(skip)]
    pub(super) linkers: BTreeMap<String, Arc<dyn Linker>>,
}

/// The saved state of each external aligner, by its name.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct ExternalState {
    #[serde(rename = "weights")]
    pub calibrations: BTreeMap<String, Vec<Calibration>>,
    /// The serialised state of each one that returns links, if it has any.
    pub linkers: BTreeMap<String, Option<String>>,
}

/// A saved aligner is the statistical one's own file, with some more keys.
#[derive(Serialize)]
struct SavedAligner<'a> {
    #[serde(flatten)]
    statistical: &'a StatisticalLinker,
    #[serde(flatten)]
    externals: &'a ExternalState,
}

impl Fitted {
    pub fn languages(&self) -> &[String] {
        self.statistical.languages()
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        let saved = SavedAligner { statistical: &self.statistical, externals: &self.externals };
        output::write(path, files::to_json(&saved))
    }

    pub fn load(path: &Path) -> Result<Self> {
        let (statistical, externals) = StatisticalLinker::load_with(path)?;
        Ok(Self { statistical, externals, ..Self::default() })
    }
}

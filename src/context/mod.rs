//! What a caller lends a job besides its options, and which linker each source then gets.

mod choice;
mod fitted;
mod linkers;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use kintok_base::error::Result;
use kintok_base::files;
use kintok_base::progress::Progress;

use crate::aligners::AlignerConfig;
use crate::linking::KeptVectors;
use crate::registry;
use crate::traits::{Aligner, Linker};

pub(crate) use fitted::Fitted;
pub(crate) use linkers::{Linkers, Units};

/// Machines that count chunks of a corpus. Ray is one such.
pub trait Cluster: Send + Sync {
    /// Announces so many `chunks`. Each worker makes a [`Counter`](crate::counting::Counter) from the `plan`.
    fn start(&self, plan: String, chunks: usize) -> anyhow::Result<()>;

    /// Takes the next chunk.
    fn submit(&self, chunk: Vec<u8>) -> anyhow::Result<()>;

    /// Waits for the counts of some more chunks, as JSON. It gives each chunk's once, and then `None`.
    fn next_counts(&self) -> anyhow::Result<Option<String>>;
}

/// Runs a model, for the steps of `adapt` that need to. The Python package has one that uses PyTorch.
pub trait Refiner: Send + Sync {
    /// Whether what it needs is installed.
    fn is_available(&self) -> bool;

    /// Does the `task` and says how it went. Both are JSON, as `jobs/adapt/refine.rs` defines them.
    fn refine(&self, task: String) -> anyhow::Result<String>;
}

/// All that a job is given and that no file of settings could hold. Clones share the models that were loaded.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Context {
    /// Where the job reports to.
    pub progress: Progress,
    /// The caller's aligner, for every source that names none of its own.
    pub aligner: Option<Arc<dyn Aligner>>,
    /// The caller's linker, in place of any aligner, or with `link_rule` joint as the statistical one's adviser.
    pub linker: Option<Arc<dyn Linker>>,
    /// Where links are counted, if not in this process.
    pub cluster: Option<Arc<dyn Cluster>>,
    /// What runs a model for `adapt`.
    pub refiner: Option<Arc<dyn Refiner>>,
    /// Whether every source gets the statistical aligner, whatever its own settings.
    is_statistical: bool,
    models: Arc<Mutex<HashMap<String, Arc<dyn Aligner>>>>,
    vectors: Arc<KeptVectors>,
}

impl Context {
    /// Reports to `progress`, and lends nothing else.
    pub fn new(progress: Progress) -> Self {
        Self { progress, ..Self::default() }
    }

    /// The same, for a job that links by statistics alone.
    pub(crate) fn statistical(progress: Progress) -> Self {
        Self { is_statistical: true, ..Self::new(progress) }
    }

    /// Each model is loaded once, however many sources use it.
    fn model(&self, config: &AlignerConfig) -> Result<Arc<dyn Aligner>> {
        let mut models = self.models.lock().unwrap_or_else(PoisonError::into_inner);
        let key = files::to_json(config);
        if !models.contains_key(&key) {
            models.insert(key.clone(), registry::build(config, &self.progress)?.into());
        }
        Ok(models[&key].clone())
    }
}

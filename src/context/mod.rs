//! What a caller supplies to a job besides its options, and the linker that each source then gets.

mod fitted;
mod linkers;
mod resolve;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use kintok_base::error::Result;
use kintok_base::files;
use kintok_base::progress::Progress;

use crate::aligners::AlignerConfig;
use crate::linking::KeptVectors;
use crate::registry;
use crate::traits::runtime::ModelRuntime;
use crate::traits::{Aligner, Linker};

pub(crate) use fitted::Fitted;
pub(crate) use linkers::{Linkers, Units};

/// A set of machines that count the links in chunks of a corpus, such as a Ray cluster.
pub trait Cluster: Send + Sync {
    /// Starts a run of `chunks` chunks. Each worker makes a [`Counter`](crate::counting::Counter) from the `plan`.
    fn start(&self, plan: String, chunks: usize) -> anyhow::Result<()>;

    /// Takes the next chunk.
    fn submit(&self, chunk: Vec<u8>) -> anyhow::Result<()>;

    /// Waits for the counts of some more chunks, as JSON. It gives each chunk's once, and then `None`.
    fn next_counts(&self) -> anyhow::Result<Option<String>>;
}

/// The inputs of a job that a config file cannot hold. Clones share the models that were loaded.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Context {
    /// Where the job reports to.
    pub progress: Progress,
    /// The caller's aligner, for every source that names none of its own.
    pub aligner: Option<Arc<dyn Aligner>>,
    /// The caller's linker, in place of any aligner, or with `link_rule` joint as the statistical aligner's prior.
    pub linker: Option<Arc<dyn Linker>>,
    /// Where links are counted, if not in this process.
    pub cluster: Option<Arc<dyn Cluster>>,
    /// The runtime for the stages of `adapt` that run or train the model.
    pub runtime: Option<Arc<dyn ModelRuntime>>,
    /// Whether every source gets the statistical aligner, whatever its own settings.
    is_statistical: bool,
    models: Arc<Mutex<HashMap<String, Arc<dyn Aligner>>>>,
    vectors: Arc<KeptVectors>,
}

impl Context {
    /// A context that only reports to `progress`.
    pub fn new(progress: Progress) -> Self {
        Self { progress, ..Self::default() }
    }

    /// A context for a job that uses only the statistical aligner.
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

//! Which linker each source of a run gets.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use serde_json::{Map, Value};

use crate::aligners::{AlignerConfig, Choice};
use crate::corpus::Part;
use crate::linking::{EmbeddingLinker, StatisticalLinker};
use crate::traits::{Aligner, Linker, Sample};
use crate::{Progress, Result, files};

/// What is linked.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Units {
    Tokens,
    Words,
}

/// What a run's linker learned from the sample.
#[derive(Default)]
pub(crate) enum Fitted {
    #[default]
    Nothing,
    Here(Arc<dyn Linker>),
    /// On another machine, as the linker wrote it down.
    Elsewhere(String),
}

// A fitted linker is only read from then on, so a panic cannot leave it half changed.
impl std::panic::UnwindSafe for Fitted {}
impl std::panic::RefUnwindSafe for Fitted {}

impl Fitted {
    pub fn learned(&self) -> Option<String> {
        match self {
            Self::Nothing => None,
            Self::Here(linker) => linker.learned(),
            Self::Elsewhere(learned) => Some(learned.clone()),
        }
    }
}

/// A source's linker before any model is loaded.
enum Chosen {
    Ready(Arc<dyn Linker>),
    OwnAligner(Arc<dyn Aligner>),
    Model(Box<AlignerConfig>),
}

#[derive(Clone)]
pub(crate) struct Linkers {
    config: AlignerConfig,
    /// The caller's aligner, for every source that names none of its own.
    pub aligner: Option<Arc<dyn Aligner>>,
    /// The caller's linker, or imported links, for every source.
    pub linker: Option<Arc<dyn Linker>>,
    /// Each model is loaded once, however many sources use it.
    loaded: Arc<Mutex<HashMap<String, Arc<dyn Aligner>>>>,
}

impl Linkers {
    pub fn new(config: AlignerConfig) -> Self {
        Self { config, aligner: None, linker: None, loaded: Arc::default() }
    }

    fn choose(&self, overrides: Option<&Map<String, Value>>) -> Result<Chosen> {
        let config = self.config.with_overrides(overrides)?;
        if let Some(linker) = &self.linker {
            return Ok(Chosen::Ready(linker.clone()));
        }
        if let (Some(aligner), None) = (&self.aligner, overrides) {
            return Ok(Chosen::OwnAligner(aligner.clone()));
        }
        Ok(match config.choice()? {
            Choice::Statistical => Chosen::Ready(Arc::new(StatisticalLinker::default())),
            Choice::Vectors => Chosen::Model(Box::new(config)),
        })
    }

    fn load_model(&self, config: &AlignerConfig, progress: &Progress) -> Result<Arc<dyn Aligner>> {
        let (mut loaded, key) =
            (self.loaded.lock().unwrap_or_else(PoisonError::into_inner), files::to_json(config));
        if !loaded.contains_key(&key) {
            loaded.insert(key.clone(), super::build(config, progress)?.into());
        }
        Ok(loaded[&key].clone())
    }

    /// Loads the model of a source with these `overrides`, if it needs one.
    pub fn load(&self, overrides: Option<&Map<String, Value>>, progress: &Progress) -> Result<()> {
        match self.choose(overrides)? {
            Chosen::Model(config) => self.load_model(&config, progress).map(drop),
            Chosen::Ready(_) | Chosen::OwnAligner(_) => Ok(()),
        }
    }

    /// Whether a source with these `overrides` is linked by a model's vectors.
    pub fn uses_vectors(&self, overrides: Option<&Map<String, Value>>) -> Result<bool> {
        Ok(!matches!(self.choose(overrides)?, Chosen::Ready(_)))
    }

    /// Offers `sample` to the run's linker. No model is loaded for this: its vectors learn nothing, and a
    /// cluster's driver may lack its device.
    pub fn fit(&self, parts: &[Part], sample: &dyn Sample, progress: &Progress) -> Result<Fitted> {
        for part in parts.iter().filter(|part| part.has_pairs()) {
            // All sources without a model share one linker.
            if let Chosen::Ready(linker) = self.choose(part.aligner.as_ref())? {
                return Ok(linker.fit(sample, progress)?.map_or(Fitted::Nothing, Fitted::Here));
            }
        }
        Ok(Fitted::Nothing)
    }

    /// The linker of each part, or `None` for monolingual text.
    pub fn for_parts(
        &self,
        parts: &[Part],
        fitted: &Fitted,
        units: Units,
        progress: &Progress,
    ) -> Result<Vec<Option<Arc<dyn Linker>>>> {
        let (mut linkers, mut shared) = (vec![None; parts.len()], None);
        for (slot, part) in linkers.iter_mut().zip(parts).filter(|(_, part)| part.has_pairs()) {
            *slot = Some(match self.choose(part.aligner.as_ref())? {
                Chosen::Ready(unfitted) => match (&shared, fitted) {
                    (Some(linker), _) | (None, Fitted::Here(linker)) => Arc::clone(linker),
                    (None, Fitted::Elsewhere(learned)) => {
                        shared.insert(unfitted.with_learned(learned)?).clone()
                    }
                    (None, Fitted::Nothing) => unfitted,
                },
                Chosen::OwnAligner(aligner) => over_vectors(aligner, &self.config, units),
                Chosen::Model(config) => over_vectors(self.load_model(&config, progress)?, &config, units),
            });
        }
        Ok(linkers)
    }

    /// Names the parts' linkers in a way that is the same on every machine.
    pub fn identity(&self, parts: &[Part]) -> Result<Vec<String>> {
        let mut names = Vec::new();
        for part in parts.iter().filter(|part| part.has_pairs()) {
            names.push(match self.choose(part.aligner.as_ref())? {
                Chosen::Ready(linker) => linker.fingerprint(),
                Chosen::OwnAligner(aligner) => aligner.name() + &self.config.identity(),
                Chosen::Model(config) => config.identity(),
            });
        }
        Ok(names)
    }
}

fn over_vectors(aligner: Arc<dyn Aligner>, config: &AlignerConfig, units: Units) -> Arc<dyn Linker> {
    let linker = EmbeddingLinker::new(aligner, config);
    Arc::new(if units == Units::Words { linker.linking_pieces() } else { linker })
}

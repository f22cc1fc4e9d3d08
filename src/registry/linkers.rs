//! Which linker each source of a run gets.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use serde_json::{Map, Value};

use crate::aligners::{AlignerConfig, Choice, SMALL_MODEL};
use crate::corpus::Part;
use crate::linking::{Asked, EmbeddingLinker, JointLinker, StatisticalLinker};
use crate::traits::{Aligner, Linker, Sample};
use crate::{Progress, Result, files};

/// Below this many rows, statistics alone have too little to go on.
const FEW_ROWS: u64 = 3000;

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

/// Where a source's vectors come from, before any model is loaded.
enum Vectors {
    Own(Arc<dyn Aligner>),
    Model(Box<AlignerConfig>),
}

/// A source's linker: by the run's fitted linker, by vectors, or by the first with the second as its prior.
struct Chosen {
    is_fitted: bool,
    vectors: Vec<Vectors>,
}

#[derive(Clone)]
pub(crate) struct Linkers {
    config: AlignerConfig,
    pub units: Units,
    /// The caller's aligner, for every source that names none of its own.
    pub aligner: Option<Arc<dyn Aligner>>,
    /// The caller's linker, or imported links, for every source.
    pub linker: Option<Arc<dyn Linker>>,
    /// Each model is loaded once, however many sources use it.
    loaded: Arc<Mutex<HashMap<String, Arc<dyn Aligner>>>>,
}

impl Linkers {
    pub fn new(config: AlignerConfig) -> Self {
        Self { config, units: Units::Tokens, aligner: None, linker: None, loaded: Arc::default() }
    }

    fn choose(&self, overrides: Option<&Map<String, Value>>) -> Result<Chosen> {
        let config = self.config.with_overrides(overrides)?;
        if self.linker.is_some() {
            return Ok(Chosen { is_fitted: true, vectors: Vec::new() });
        }
        if let (Some(aligner), None) = (&self.aligner, overrides) {
            return Ok(Chosen {
                is_fitted: config.is_joint(false)?,
                vectors: vec![Vectors::Own(aligner.clone())],
            });
        }
        let (is_fitted, models) = match config.choice()? {
            Choice::Statistical => (true, Vec::new()),
            Choice::Vectors => (false, vec![config]),
            Choice::Joint(models) => (true, models),
        };
        Ok(Chosen {
            is_fitted,
            vectors: models.into_iter().map(|model| Vectors::Model(Box::new(model))).collect(),
        })
    }

    /// `linker`, with the settings of this run.
    pub fn configure(&self, linker: StatisticalLinker) -> Arc<dyn Linker> {
        Arc::new(
            linker.asked_for(Asked {
                symmetrize: self.config.symmetrize,
                whole_words: self.units == Units::Words,
            }),
        )
    }

    fn unfitted(&self) -> Arc<dyn Linker> {
        self.linker.clone().unwrap_or_else(|| self.configure(StatisticalLinker::default()))
    }

    fn load_model(&self, config: &AlignerConfig, progress: &Progress) -> Result<Arc<dyn Aligner>> {
        let (mut loaded, key) =
            (self.loaded.lock().unwrap_or_else(PoisonError::into_inner), files::to_json(config));
        if !loaded.contains_key(&key) {
            loaded.insert(key.clone(), super::build(config, progress)?.into());
        }
        Ok(loaded[&key].clone())
    }

    fn over(&self, vectors: &[Vectors], progress: &Progress) -> Result<Vec<EmbeddingLinker>> {
        let mut linkers = Vec::new();
        for vectors in vectors {
            let linker = match vectors {
                Vectors::Own(aligner) => EmbeddingLinker::new(aligner.clone(), &self.config),
                Vectors::Model(config) => EmbeddingLinker::new(self.load_model(config, progress)?, config),
            };
            linkers.push(if self.units == Units::Words { linker.linking_pieces() } else { linker });
        }
        Ok(linkers)
    }

    /// Loads the models of a source with these `overrides`, if it needs any.
    pub fn load(&self, overrides: Option<&Map<String, Value>>, progress: &Progress) -> Result<()> {
        self.over(&self.choose(overrides)?.vectors, progress).map(drop)
    }

    /// Whether a source with these `overrides` needs a model's vectors.
    pub fn uses_vectors(&self, overrides: Option<&Map<String, Value>>) -> Result<bool> {
        Ok(!self.choose(overrides)?.vectors.is_empty())
    }

    /// Whether the run's own aligner learns anything that could be saved.
    pub fn is_fitted(&self) -> Result<bool> {
        Ok(self.choose(None)?.is_fitted)
    }

    /// Offers `sample` to the linker that all sources share. No model is loaded for this: its vectors learn
    /// nothing, and a cluster's driver may lack its device.
    pub fn fit(&self, parts: &[Part], sample: &dyn Sample, progress: &Progress) -> Result<Fitted> {
        let chosen: Vec<Chosen> = parts
            .iter()
            .filter(|part| part.has_pairs())
            .map(|part| self.choose(part.aligner.as_ref()))
            .collect::<Result<_>>()?;
        if !chosen.iter().any(|chosen| chosen.is_fitted) {
            return Ok(Fitted::Nothing);
        }
        let is_alone = self.linker.is_none() && chosen.iter().all(|chosen| chosen.vectors.is_empty());
        if is_alone && parts.iter().map(|part| part.rows).sum::<u64>() < FEW_ROWS {
            progress.note(format!(
                "hint: with under {FEW_ROWS} pairs, a neural model finds more: --aligner {SMALL_MODEL}"
            ));
        }
        Ok(self.unfitted().fit(sample, progress)?.map_or(Fitted::Nothing, Fitted::Here))
    }

    /// The linker of each part, or `None` for monolingual text.
    pub fn for_parts(
        &self,
        parts: &[Part],
        fitted: &Fitted,
        progress: &Progress,
    ) -> Result<Vec<Option<Arc<dyn Linker>>>> {
        let fitted = match fitted {
            Fitted::Nothing => self.unfitted(),
            Fitted::Here(linker) => linker.clone(),
            Fitted::Elsewhere(learned) => self.unfitted().with_learned(learned)?,
        };
        let mut linkers = vec![None; parts.len()];
        for (slot, part) in linkers.iter_mut().zip(parts).filter(|(_, part)| part.has_pairs()) {
            let Chosen { is_fitted, vectors } = self.choose(part.aligner.as_ref())?;
            let mut models = self.over(&vectors, progress)?;
            *slot = Some(match (is_fitted, models.is_empty()) {
                (_, true) => fitted.clone(),
                (true, false) => Arc::new(JointLinker { fitted: fitted.clone(), models }),
                (false, false) => Arc::new(models.remove(0)),
            });
        }
        Ok(linkers)
    }

    /// Names the parts' linkers in a way that is the same on every machine.
    pub fn identity(&self, parts: &[Part]) -> Result<Vec<String>> {
        let mut names = Vec::new();
        for part in parts.iter().filter(|part| part.has_pairs()) {
            let Chosen { is_fitted, vectors } = self.choose(part.aligner.as_ref())?;
            names.extend(is_fitted.then(|| self.unfitted().fingerprint()));
            names.extend(vectors.iter().map(|vectors| match vectors {
                Vectors::Own(aligner) => aligner.name() + &self.config.identity(),
                Vectors::Model(config) => config.identity(),
            }));
        }
        Ok(names)
    }
}

//! Which linker each source of a run gets.

use std::sync::Arc;

use kintok_base::error::Result;
use kintok_base::texts::Part;

use super::Context;
use crate::aligners::{AlignerConfig, Method, SMALL_MODEL};
use crate::linking::{Asked, EmbeddingLinker, JointLinker, StatisticalLinker};
use crate::traits::{Aligner, Linker};

/// Below this many rows, statistics alone have too little to go on.
const FEW_ROWS: u64 = 3000;
/// The settings that only say how a model is run.
const RUNNING: [&str; 5] = ["batch_size", "batch_tokens", "max_length", "device", "onnx_runtime"];

/// What is linked.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Units {
    Tokens,
    Words,
}

/// Where vectors come from, before any model is loaded.
enum Vectors {
    Lent(Arc<dyn Aligner>),
    Model(Box<AlignerConfig>),
}

/// A source's linker.
enum Choice {
    /// The one that the run fits: the statistical aligner, or the caller's.
    Fitted,
    Vectors(Vectors),
    /// The fitted one, with these vectors as its prior.
    Joint(Vec<Vectors>),
}

impl Choice {
    fn new(run: &AlignerConfig, part: &Part, context: &Context) -> Result<Self> {
        let config = run.with_overrides(part.aligner.as_ref())?;
        if context.linker.is_some() {
            return Ok(Self::Fitted);
        }
        if let Some(aligner) = &context.aligner
            && part.aligner.is_none()
        {
            let vectors = Vectors::Lent(aligner.clone());
            return Ok(if config.is_joint(false)? {
                Self::Joint(vec![vectors])
            } else {
                Self::Vectors(vectors)
            });
        }
        Ok(match config.method()? {
            Method::Statistical => Self::Fitted,
            Method::Vectors(model) => Self::Vectors(Vectors::Model(model)),
            Method::Joint(models) => {
                Self::Joint(models.into_iter().map(Box::new).map(Vectors::Model).collect())
            }
        })
    }

    fn vectors(&self) -> &[Vectors] {
        match self {
            Self::Fitted => &[],
            Self::Vectors(vectors) => std::slice::from_ref(vectors),
            Self::Joint(all) => all,
        }
    }

    fn is_fitted(&self) -> bool {
        !matches!(self, Self::Vectors(_))
    }
}

pub(crate) struct Linkers {
    config: AlignerConfig,
    context: Context,
    units: Units,
    /// For each part, unless it is monolingual.
    choices: Vec<Option<Choice>>,
}

impl Linkers {
    /// Settles each part's linker, and loads nothing yet.
    pub fn choose(config: AlignerConfig, parts: &[Part], units: Units, context: &Context) -> Result<Self> {
        config.validate()?;
        let mut choices = Vec::new();
        for part in parts {
            choices.push(part.has_pairs().then(|| Choice::new(&config, part, context)).transpose()?);
        }
        let linkers = Self { config, context: context.clone(), units, choices };
        if !linkers.uses_vectors() {
            linkers.config.refuse_for_statistical(&RUNNING)?;
        }
        Ok(linkers)
    }

    fn uses_vectors(&self) -> bool {
        self.choices.iter().flatten().any(|choice| !choice.vectors().is_empty())
    }

    /// Whether any part needs a linker that learns from the corpus.
    pub fn needs_fitting(&self) -> bool {
        self.choices.iter().flatten().any(Choice::is_fitted)
    }

    /// Names a model for a corpus that is too small to do without.
    pub fn hint_at_model(&self, rows: u64) {
        if rows < FEW_ROWS && self.needs_fitting() && !self.uses_vectors() && self.context.linker.is_none() {
            self.context.progress.note(format!(
                "hint: with under {FEW_ROWS} pairs, a neural model finds more: `aligner` {SMALL_MODEL}"
            ));
        }
    }

    /// `linker`, with the settings of this run.
    pub fn configure(&self, linker: StatisticalLinker) -> StatisticalLinker {
        linker.asked_for(Asked {
            is_judge: false,
            symmetrize: self.config.symmetrize,
            whole_words: self.units == Units::Words,
            stems_alone: false,
        })
    }

    /// The linker that all parts share, before it has seen the corpus.
    pub fn unfitted(&self) -> Arc<dyn Linker> {
        self.context.linker.clone().unwrap_or_else(|| Arc::new(self.configure(StatisticalLinker::default())))
    }

    /// Loads every model now, so that a wrong name, layer or device is found before the long work.
    pub fn load(&self) -> Result<()> {
        self.choices
            .iter()
            .flatten()
            .flat_map(Choice::vectors)
            .try_for_each(|vectors| self.over(vectors).map(drop))
    }

    fn over(&self, vectors: &Vectors) -> Result<EmbeddingLinker> {
        let linker = match vectors {
            Vectors::Lent(aligner) => EmbeddingLinker::new(aligner.clone(), &self.config),
            Vectors::Model(config) => EmbeddingLinker::new(self.context.model(config)?, config),
        };
        Ok(if self.units == Units::Words { linker.linking_pieces() } else { linker })
    }

    /// The linker of each part, or `None` for monolingual text.
    pub fn for_parts(&self, fitted: &Arc<dyn Linker>) -> Result<Vec<Option<Arc<dyn Linker>>>> {
        self.choices
            .iter()
            .map(|choice| choice.as_ref().map(|choice| self.build(choice, fitted)).transpose())
            .collect()
    }

    fn build(&self, choice: &Choice, fitted: &Arc<dyn Linker>) -> Result<Arc<dyn Linker>> {
        Ok(match choice {
            Choice::Fitted => fitted.clone(),
            Choice::Vectors(vectors) => Arc::new(self.over(vectors)?),
            Choice::Joint(all) => {
                let models = all.iter().map(|vectors| self.over(vectors)).collect::<Result<_>>()?;
                Arc::new(JointLinker { fitted: fitted.clone(), models })
            }
        })
    }

    /// Names the parts' linkers in a way that is the same on every machine.
    pub fn identity(&self) -> Vec<String> {
        let mut names = Vec::new();
        for choice in self.choices.iter().flatten() {
            names.extend(choice.is_fitted().then(|| self.unfitted().fingerprint()));
            names.extend(choice.vectors().iter().map(|vectors| match vectors {
                Vectors::Lent(aligner) => aligner.name() + &self.config.identity(),
                Vectors::Model(config) => config.identity(),
            }));
        }
        names
    }
}

//! Fitting a run's linkers, and giving each source its own.

use std::sync::Arc;

use indexmap::IndexMap;
use kintok_base::error::{Result, fail};
use kintok_base::files;
use kintok_base::texts::Part;

use super::choice::{Choice, Outsider};
use super::{Context, Fitted};
use crate::aligners::{AlignerConfig, SMALL_MODEL, plugin};
use crate::linking::{
    Adviser, Asked, EmbeddingLinker, JointLinker, PairLinking, Probe, StatisticalLinker, Weight, weigh,
};
use crate::traits::{Linker, Sample};

/// Below this many rows, statistics alone have too little to go on.
const FEW_ROWS: u64 = 3000;
/// The settings that only say how a model is run.
const RUNNING: [&str; 5] = ["batch_size", "batch_tokens", "max_length", "device", "onnx_runtime"];

/// What is linked.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Units {
    Tokens,
    Words,
    /// Words, in pairs that are dropped by their score.
    JudgedWords,
}

pub(crate) struct Linkers {
    config: AlignerConfig,
    context: Context,
    units: Units,
    /// Parts with the same settings share one.
    choices: Vec<Choice>,
    /// The choice of each part, unless it is monolingual.
    chosen: Vec<Option<usize>>,
}

impl Linkers {
    /// Settles each part's linker, and loads no model yet.
    pub fn choose(config: AlignerConfig, parts: &[Part], units: Units, context: &Context) -> Result<Self> {
        config.validate()?;
        let (mut choices, mut chosen) = (IndexMap::new(), Vec::new());
        for part in parts {
            let choice = || match context.is_statistical {
                true => Ok(Choice::Statistical),
                false => Choice::new(&config, part, context),
            };
            let choice = part.has_pairs().then(choice).transpose()?;
            chosen.push(choice.map(|choice| choices.insert_full(files::to_json(&part.aligner), choice).0));
        }
        let linkers = Self {
            config,
            context: context.clone(),
            units,
            choices: choices.into_values().collect(),
            chosen,
        };
        if linkers.outsiders().all(|outsider| matches!(outsider, Outsider::LentLinker(_))) {
            linkers.config.refuse_for_statistical(&RUNNING)?;
        }
        Ok(linkers)
    }

    fn outsiders(&self) -> impl Iterator<Item = &Outsider> {
        self.choices.iter().flat_map(Choice::outsiders)
    }

    pub fn uses_statistics(&self) -> bool {
        self.choices.iter().any(Choice::uses_statistics)
    }

    /// Whether any part needs a linker that learns from the corpus.
    pub fn needs_fitting(&self) -> bool {
        self.uses_statistics() || self.outsiders().any(Outsider::gives_links)
    }

    /// Names a model for a corpus that is too small to do without.
    pub fn hint_at_model(&self, rows: u64) {
        if rows < FEW_ROWS
            && self.uses_statistics()
            && self.outsiders().count() == 0
            && !self.context.is_statistical
        {
            self.context.progress.note(format!(
                "hint: with under {FEW_ROWS} pairs, a neural model finds more: `aligner` {SMALL_MODEL}"
            ));
        }
    }

    /// `linker`, with the settings of this run.
    fn configure(&self, linker: &StatisticalLinker) -> StatisticalLinker {
        linker.clone().asked_for(Asked {
            is_judge: self.units == Units::JudgedWords,
            symmetrize: self.config.symmetrize,
            whole_words: self.units != Units::Tokens,
            stems_alone: false,
        })
    }

    /// Loads every model now, so that a wrong name, layer or device is found before the long work.
    pub fn load(&self) -> Result<()> {
        self.outsiders().try_for_each(|outsider| self.unfitted(outsider).map(drop))
    }

    /// A linking plugin is started anew each time, since it keeps what it is fitted on.
    fn unfitted(&self, outsider: &Outsider) -> Result<Adviser> {
        let model = match outsider {
            Outsider::LentLinker(linker) => return Ok(Adviser::Links(linker.clone())),
            Outsider::LinkingPlugin(config) => {
                return Ok(Adviser::Links(Arc::new(PairLinking::new(plugin::linker(config)?))));
            }
            Outsider::LentAligner(aligner) => EmbeddingLinker::new(aligner.clone(), &self.config),
            Outsider::Model(config) => EmbeddingLinker::new(self.context.model(config)?, config),
        };
        let model = model.keeping_in(self.context.vectors.clone());
        Ok(Adviser::Vectors(if self.units == Units::Tokens { model } else { model.linking_pieces() }))
    }

    /// Has every linker learn from `sample`.
    pub fn fit(&self, sample: &dyn Sample) -> Result<Fitted> {
        let progress = &self.context.progress;
        let mut fitted = Fitted::default();
        fitted.statistical = match self.uses_statistics() {
            true => self.configure(&fitted.statistical).fitted_on(sample, progress)?,
            false => StatisticalLinker::naming(sample.languages()),
        };
        for outsider in self.outsiders().filter(|outsider| outsider.gives_links()) {
            let unfitted = self.unfitted(outsider)?.into_linker();
            let linker = unfitted.fit(sample, progress)?.unwrap_or(unfitted);
            fitted.outsiders.linkers.insert(outsider.name(), linker.learned());
            fitted.linkers.insert(outsider.name(), linker);
        }

        self.draw_probes(sample, &mut fitted)?;
        // A cluster's driver may lack the workers' device, so each of those weighs the models itself.
        if self.context.cluster.is_none() {
            self.make_ready(&mut fitted)?;
        }
        Ok(fitted)
    }

    /// Draws the pairs to weigh advisers on, for those that `fitted` has no weights of.
    pub fn draw_probes(&self, sample: &dyn Sample, fitted: &mut Fitted) -> Result<()> {
        fitted.probes.clear();
        for (number, choice) in self.choices.iter().enumerate() {
            let is_new = |adviser: &Outsider| !fitted.outsiders.weights.contains_key(&adviser.name());
            let is_needed = matches!(choice, Choice::Joint(advisers) if advisers.iter().any(is_new));
            fitted.probes.push(Probe::draw(sample, |part| is_needed && self.chosen[part] == Some(number))?);
        }
        Ok(())
    }

    /// Hands the outsiders what they learned elsewhere, and weighs the advisers on their probes.
    pub fn make_ready(&self, fitted: &mut Fitted) -> Result<()> {
        if let Some(name) = fitted.outsiders.linkers.keys().next()
            && self.uses_statistics()
            && !fitted.statistical.has_learned()
            && fitted.linkers.is_empty()
        {
            fail!(Config, "the saved aligner is that of {name} alone; name that one, and remove `link_rule`");
        }
        for outsider in self.outsiders().filter(|outsider| outsider.gives_links()) {
            let name = outsider.name();
            if !fitted.linkers.contains_key(&name) {
                let Some(learned) = fitted.outsiders.linkers.get(&name) else {
                    fail!(Config, "the saved aligner was fitted without {name}; fit one with it");
                };
                let unfitted = self.unfitted(outsider)?.into_linker();
                let linker = learned.as_ref().map(|learned| unfitted.with_learned(learned)).transpose()?;
                fitted.linkers.insert(name, linker.unwrap_or(unfitted));
            }
        }

        let (statistical, mut weighed) = (self.configure(&fitted.statistical), Vec::new());
        for (choice, probe) in self.choices.iter().zip(std::mem::take(&mut fitted.probes)) {
            for adviser in choice.outsiders().iter().filter(|_| choice.uses_statistics()) {
                if !fitted.outsiders.weights.contains_key(&adviser.name()) {
                    weighed
                        .push((adviser.name(), weigh(&self.ready(adviser, fitted)?, &statistical, &probe)?));
                }
            }
        }
        for (name, weights) in weighed {
            weights.iter().for_each(|weight| self.report(&name, weight, fitted.languages()));
            fitted.outsiders.weights.entry(name).or_default().extend(weights);
        }
        Ok(())
    }

    fn report(
        &self,
        name: &str,
        Weight { languages, trust, examined, found, .. }: &Weight,
        names: &[String],
    ) {
        let [first, second] = languages.map(|language| names.get(language).map_or("und", String::as_str));
        let reason = match examined {
            0 => "the corpus has no sure translations to examine it on".to_owned(),
            _ => format!(
                "it finds {:.0}% of {examined} translations that the corpus is sure of",
                100.0 * found
            ),
        };
        self.context
            .progress
            .note(format!("trust in {name} for {first} and {second}: {trust:.2} ({reason})"));
    }

    fn ready(&self, outsider: &Outsider, fitted: &Fitted) -> Result<Adviser> {
        let linker = fitted.linkers.get(&outsider.name()).filter(|_| outsider.gives_links());
        linker.map_or_else(|| self.unfitted(outsider), |linker| Ok(Adviser::Links(linker.clone())))
    }

    /// The linker of each part, or `None` for monolingual text.
    pub fn for_parts(&self, fitted: &Fitted) -> Result<Vec<Option<Arc<dyn Linker>>>> {
        let linkers: Vec<_> =
            self.choices.iter().map(|choice| self.build(choice, fitted)).collect::<Result<_>>()?;
        Ok(self.chosen.iter().map(|choice| choice.map(|choice| linkers[choice].clone())).collect())
    }

    fn build(&self, choice: &Choice, fitted: &Fitted) -> Result<Arc<dyn Linker>> {
        let statistical = self.configure(&fitted.statistical);
        Ok(match choice {
            Choice::Statistical => Arc::new(statistical),
            Choice::Alone(outsider) => self.ready(outsider, fitted)?.into_linker(),
            Choice::Joint(outsiders) => {
                let advisers = outsiders.iter().map(|outsider| {
                    let weights = fitted.outsiders.weights.get(&outsider.name());
                    Ok((self.ready(outsider, fitted)?, weights.cloned().unwrap_or_default()))
                });
                Arc::new(JointLinker { statistical, advisers: advisers.collect::<Result<_>>()? })
            }
        })
    }

    /// Names the parts' linkers in a way that is the same on every machine.
    pub fn identity(&self) -> Vec<String> {
        let mut names = Vec::new();
        for choice in &self.choices {
            names.extend(
                choice.uses_statistics().then(|| self.configure(&StatisticalLinker::default()).fingerprint()),
            );
            names.extend(choice.outsiders().iter().map(|outsider| match outsider {
                Outsider::LentAligner(aligner) => aligner.name() + &self.config.identity(),
                Outsider::LentLinker(linker) => linker.fingerprint(),
                Outsider::Model(config) | Outsider::LinkingPlugin(config) => config.identity(),
            }));
        }
        names
    }
}

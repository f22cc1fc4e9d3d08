//! Loads and fits a run's linkers, and builds one for each source.

use std::sync::Arc;

use indexmap::IndexMap;
use kintok_base::error::{Result, fail};
use kintok_base::files;
use kintok_base::texts::Part;

use super::resolve::{ExternalSpec, LinkerSpec};
use super::{Context, Fitted};
use crate::aligners::{AlignerConfig, SMALL_MODEL, plugin};
use crate::linking::{
    Calibration, EmbeddingLinker, ExternalAligner, JointLinker, LinkOptions, PairLinking, Probe,
    StatisticalLinker, calibrate,
};
use crate::traits::{Aligner, Linker, Sample};

/// Below this many rows, the statistical aligner alone has too little data.
const FEW_ROWS: u64 = 3000;
/// The settings that affect only how a model is run, and not its links.
const RUNTIME_SETTINGS: [&str; 5] = ["batch_size", "batch_tokens", "max_length", "device", "onnx_runtime"];

/// The units that a job links.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Units {
    Tokens,
    Words,
    /// Words, in a job that filters pairs by their score.
    FilteredWords,
}

pub(crate) struct Linkers {
    config: AlignerConfig,
    context: Context,
    units: Units,
    /// The distinct specs. Sources with the same settings share one.
    specs: Vec<LinkerSpec>,
    /// For each source, its index in `specs`, or `None` if it is monolingual.
    spec_of_part: Vec<Option<usize>>,
}

impl Linkers {
    /// Resolves each source's linker, without loading any model.
    pub fn choose(config: AlignerConfig, parts: &[Part], units: Units, context: &Context) -> Result<Self> {
        config.validate()?;
        let (mut specs, mut spec_of_part) = (IndexMap::new(), Vec::new());
        for part in parts {
            let spec = part.has_pairs().then(|| LinkerSpec::resolve(&config, part, context)).transpose()?;
            spec_of_part.push(spec.map(|spec| specs.insert_full(files::to_json(&part.aligner), spec).0));
        }
        let linkers = Self {
            config,
            context: context.clone(),
            units,
            specs: specs.into_values().collect(),
            spec_of_part,
        };
        if linkers.externals().all(|external| matches!(external, ExternalSpec::CallersLinker(_))) {
            linkers.config.refuse_for_statistical(&RUNTIME_SETTINGS)?;
        }
        Ok(linkers)
    }

    fn externals(&self) -> impl Iterator<Item = &ExternalSpec> {
        self.specs.iter().flat_map(|spec| &spec.externals)
    }

    pub fn uses_statistics(&self) -> bool {
        self.specs.iter().any(|spec| spec.uses_statistics)
    }

    /// Whether any part needs a linker that learns from the corpus.
    pub fn needs_fitting(&self) -> bool {
        self.uses_statistics() || self.externals().any(ExternalSpec::gives_links)
    }

    /// Whether an external aligner returns links, and not vectors.
    pub fn has_external_links(&self) -> bool {
        self.externals().any(ExternalSpec::gives_links)
    }

    /// Loads the external aligners that return vectors.
    pub fn vector_aligners(&self) -> Result<Vec<Arc<dyn Aligner>>> {
        let aligners = self.externals().filter_map(|external| match external {
            ExternalSpec::CallersAligner(aligner) => Some(Ok(aligner.clone())),
            ExternalSpec::Model(config) => Some(self.context.model(config)),
            ExternalSpec::CallersLinker(_) | ExternalSpec::LinkingPlugin(_) => None,
        });
        aligners.collect()
    }

    /// Suggests a neural model if the corpus is too small for statistics alone.
    pub fn hint_at_model(&self, rows: u64) {
        if rows < FEW_ROWS
            && self.uses_statistics()
            && self.externals().count() == 0
            && !self.context.is_statistical
        {
            self.context.progress.note(format!(
                "hint: with under {FEW_ROWS} pairs, a neural model finds more: `aligner` {SMALL_MODEL}"
            ));
        }
    }

    /// `linker`, with the settings of this run.
    fn configure(&self, linker: &StatisticalLinker) -> StatisticalLinker {
        linker.clone().with_options(LinkOptions {
            filters_pairs: self.units == Units::FilteredWords,
            symmetrize: self.config.symmetrize,
            whole_words: self.units != Units::Tokens,
            stems_only: false,
        })
    }

    /// Loads every model now, so that a wrong name, layer or device is found before the long work.
    pub fn load(&self) -> Result<()> {
        self.externals().try_for_each(|external| self.unfitted(external).map(drop))
    }

    /// Loads an external aligner. A linking plugin gets a new instance each time, since fitting changes its state.
    fn unfitted(&self, external: &ExternalSpec) -> Result<ExternalAligner> {
        let model = match external {
            ExternalSpec::CallersLinker(linker) => return Ok(ExternalAligner::Links(linker.clone())),
            ExternalSpec::LinkingPlugin(config) => {
                return Ok(ExternalAligner::Links(Arc::new(PairLinking::new(plugin::linker(config)?))));
            }
            ExternalSpec::CallersAligner(aligner) => EmbeddingLinker::new(aligner.clone(), &self.config),
            ExternalSpec::Model(config) => EmbeddingLinker::new(self.context.model(config)?, config),
        };
        let model = model.keeping_in(self.context.vectors.clone());
        Ok(ExternalAligner::Vectors(if self.units == Units::Tokens { model } else { model.linking_pieces() }))
    }

    /// Fits every linker on `sample`.
    pub fn fit(&self, sample: &dyn Sample) -> Result<Fitted> {
        let progress = &self.context.progress;
        let mut fitted = Fitted::default();
        fitted.statistical = match self.uses_statistics() {
            true => self.configure(&fitted.statistical).fitted_on(sample, progress)?,
            false => StatisticalLinker::naming(sample.languages()),
        };
        for external in self.externals().filter(|external| external.gives_links()) {
            let unfitted = self.unfitted(external)?.into_linker();
            let linker = unfitted.fit(sample, progress)?.unwrap_or(unfitted);
            fitted.externals.linkers.insert(external.name(), linker.learned());
            fitted.linkers.insert(external.name(), linker);
        }

        self.draw_probes(sample, &mut fitted)?;
        // A cluster's driver may lack the workers' device, so each worker calibrates the models itself.
        if self.context.cluster.is_none() {
            self.make_ready(&mut fitted)?;
        }
        Ok(fitted)
    }

    /// Draws the pairs on which to calibrate the external aligners that `fitted` has no calibration for.
    pub fn draw_probes(&self, sample: &dyn Sample, fitted: &mut Fitted) -> Result<()> {
        fitted.probes.clear();
        for (number, spec) in self.specs.iter().enumerate() {
            let is_new =
                |external: &ExternalSpec| !fitted.externals.calibrations.contains_key(&external.name());
            let is_needed = spec.priors().iter().any(is_new);
            fitted
                .probes
                .push(Probe::draw(sample, |part| is_needed && self.spec_of_part[part] == Some(number))?);
        }
        Ok(())
    }

    /// Restores the external linkers' saved state, and calibrates the priors on their probes.
    pub fn make_ready(&self, fitted: &mut Fitted) -> Result<()> {
        if let Some(name) = fitted.externals.linkers.keys().next()
            && self.uses_statistics()
            && !fitted.statistical.has_learned()
            && fitted.linkers.is_empty()
        {
            fail!(Config, "the saved aligner is that of {name} alone; name that one, and remove `link_rule`");
        }
        for external in self.externals().filter(|external| external.gives_links()) {
            let name = external.name();
            if !fitted.linkers.contains_key(&name) {
                let Some(learned) = fitted.externals.linkers.get(&name) else {
                    fail!(Config, "the saved aligner was fitted without {name}; fit one with it");
                };
                let unfitted = self.unfitted(external)?.into_linker();
                let linker = learned.as_ref().map(|learned| unfitted.with_learned(learned)).transpose()?;
                fitted.linkers.insert(name, linker.unwrap_or(unfitted));
            }
        }

        let (statistical, mut calibrated) = (self.configure(&fitted.statistical), Vec::new());
        for (spec, probe) in self.specs.iter().zip(std::mem::take(&mut fitted.probes)) {
            for external in spec.priors() {
                if !fitted.externals.calibrations.contains_key(&external.name()) {
                    calibrated.push((
                        external.name(),
                        calibrate(&self.ready(external, fitted)?, &statistical, &probe)?,
                    ));
                }
            }
        }
        for (name, calibrations) in calibrated {
            calibrations.iter().for_each(|calibration| self.report(&name, calibration, fitted.languages()));
            fitted.externals.calibrations.entry(name).or_default().extend(calibrations);
        }
        Ok(())
    }

    fn report(
        &self,
        name: &str,
        Calibration { languages, trust, examined, found, .. }: &Calibration,
        names: &[String],
    ) {
        let [first, second] = languages.map(|language| names.get(language).map_or("und", String::as_str));
        let reason = match examined {
            0 => "the corpus has too few consistent word links to test it on".to_owned(),
            _ => format!(
                "it finds {:.0}% of {examined} word pairs that the statistical aligner links consistently",
                100.0 * found
            ),
        };
        self.context
            .progress
            .note(format!("trust in {name} for {first} and {second}: {trust:.2} ({reason})"));
    }

    fn ready(&self, external: &ExternalSpec, fitted: &Fitted) -> Result<ExternalAligner> {
        match fitted.linkers.get(&external.name()) {
            Some(linker) if external.gives_links() => Ok(ExternalAligner::Links(linker.clone())),
            _ => self.unfitted(external),
        }
    }

    /// The linker of each part, or `None` for monolingual text.
    pub fn for_parts(&self, fitted: &Fitted) -> Result<Vec<Option<Arc<dyn Linker>>>> {
        let linkers: Vec<_> =
            self.specs.iter().map(|spec| self.build(spec, fitted)).collect::<Result<_>>()?;
        Ok(self.spec_of_part.iter().map(|spec| spec.map(|spec| linkers[spec].clone())).collect())
    }

    fn build(&self, spec: &LinkerSpec, fitted: &Fitted) -> Result<Arc<dyn Linker>> {
        let statistical = self.configure(&fitted.statistical);
        match &spec.externals[..] {
            [] => Ok(Arc::new(statistical)),
            [only] if !spec.uses_statistics => Ok(self.ready(only, fitted)?.into_linker()),
            priors => {
                let externals = priors.iter().map(|external| {
                    let calibrations = fitted.externals.calibrations.get(&external.name());
                    Ok((self.ready(external, fitted)?, calibrations.cloned().unwrap_or_default()))
                });
                Ok(Arc::new(JointLinker { statistical, externals: externals.collect::<Result<_>>()? }))
            }
        }
    }

    /// Identifies the linkers without paths or devices, so that the result is the same on every machine.
    pub fn identity(&self) -> Vec<String> {
        let mut names = Vec::new();
        for spec in &self.specs {
            names.extend(
                spec.uses_statistics.then(|| self.configure(&StatisticalLinker::default()).fingerprint()),
            );
            names.extend(spec.externals.iter().map(|external| match external {
                ExternalSpec::CallersAligner(aligner) => aligner.name() + &self.config.identity(),
                ExternalSpec::CallersLinker(linker) => linker.fingerprint(),
                ExternalSpec::Model(config) | ExternalSpec::LinkingPlugin(config) => config.identity(),
            }));
        }
        names
    }
}

//! Resolves a source's settings, and whatever the caller supplied, into the aligners that will link it.
//!
//! This is the only place where that is decided. The result is a [`LinkerSpec`], which `linkers.rs` then loads.

use std::sync::Arc;

use kintok_base::error::{Result, fail};
use kintok_base::texts::Part;

use super::Context;
use crate::aligners::{AlignerConfig, plugin};
use crate::linking::LinkRule;
use crate::registry;
use crate::traits::{Aligner, Linker};

/// An external aligner, which is any but the statistical one, before it is loaded.
pub enum ExternalSpec {
    CallersAligner(Arc<dyn Aligner>),
    CallersLinker(Arc<dyn Linker>),
    Model(Box<AlignerConfig>),
    LinkingPlugin(Box<AlignerConfig>),
}

impl ExternalSpec {
    /// The aligner's name in reports, and its key in a saved aligner.
    pub fn name(&self) -> String {
        match self {
            Self::CallersAligner(aligner) => aligner.name(),
            Self::CallersLinker(linker) => linker.name(),
            Self::Model(config) | Self::LinkingPlugin(config) => config.name(),
        }
    }

    /// Whether it returns links, and not vectors.
    pub fn gives_links(&self) -> bool {
        matches!(self, Self::CallersLinker(_) | Self::LinkingPlugin(_))
    }
}

/// The aligners of one source. If it has both kinds, the external ones are the statistical aligner's prior. Without
/// the statistical aligner there is exactly one external one.
pub struct LinkerSpec {
    pub uses_statistics: bool,
    pub externals: Vec<ExternalSpec>,
}

impl LinkerSpec {
    pub const STATISTICAL: Self = Self { uses_statistics: true, externals: Vec::new() };

    /// Resolves the `run`'s settings for `part`, and refuses those that its aligners cannot honour.
    pub fn resolve(run: &AlignerConfig, part: &Part, context: &Context) -> Result<Self> {
        if context.is_statistical {
            return Ok(Self::STATISTICAL);
        }
        let config = run.with_overrides(part.aligner.as_ref())?;
        let backend = registry::implied_backend(&config);

        // The first case that applies decides. Each also says whether its aligners stand alone by default.
        let (externals, stands_alone) = if let Some(linker) = &context.linker {
            (vec![ExternalSpec::CallersLinker(linker.clone())], true)
        } else if part.aligner.is_none()
            && let Some(aligner) = &context.aligner
        {
            // A threshold belongs to the cosine rule, so giving one selects that rule.
            (
                vec![ExternalSpec::CallersAligner(aligner.clone())],
                aligner.is_exact() || config.threshold.is_some(),
            )
        } else if plugin::gives_links(&config) {
            (vec![ExternalSpec::LinkingPlugin(Box::new(config.clone()))], true)
        } else if backend == Some("statistical")
            || config.model.as_deref() == Some("statistical")
            || !(config.classic || config.names_one())
        {
            return Self::statistical(&config);
        } else {
            let models = config.each_model();
            let selects_cosine =
                backend == Some("mock") || (config.is_external_backend() && config.threshold.is_some());
            let stands_alone = selects_cosine && models.len() == 1;
            (models.into_iter().map(|model| ExternalSpec::Model(Box::new(model))).collect(), stands_alone)
        };

        let uses_statistics = match config.link_rule {
            Some(rule) => rule == LinkRule::Joint,
            None => !config.classic && (!stands_alone || config.symmetrize.is_some()),
        };
        let spec = Self { uses_statistics, externals };
        spec.refuse_unused(&config)?;
        Ok(spec)
    }

    fn statistical(config: &AlignerConfig) -> Result<Self> {
        config.refuse_for_statistical(&["layer", "threshold", "link_rule", "precision", "plugin"])?;
        if config.backend.as_deref().is_some_and(|name| !matches!(name, "auto" | "statistical")) {
            config.refuse_for_statistical(&["backend"])?;
        }
        config.refuse_options()?;
        Ok(Self::STATISTICAL)
    }

    /// Fails on a setting that would have no effect on these external aligners.
    fn refuse_unused(&self, config: &AlignerConfig) -> Result<()> {
        let is_for_vectors =
            config.threshold.is_some() || config.link_rule.is_some_and(|rule| rule != LinkRule::Joint);
        if is_for_vectors && let Some(linker) = self.externals.iter().find(|external| external.gives_links())
        {
            let name = linker.name();
            fail!(
                Config,
                "{name} gives links and no vectors; remove `threshold`, and any `link_rule` but joint"
            );
        }
        if config.symmetrize.is_some() && !self.uses_statistics {
            fail!(
                Config,
                "`symmetrize` needs the statistical aligner or `link_rule` joint; remove `classic` and `link_rule`"
            );
        }
        if config.threshold.is_some() && self.uses_statistics {
            fail!(
                Config,
                "`threshold` does not apply to the joint rule; remove it, or set `link_rule` to softmax or cosine"
            );
        }
        if self.externals.len() > 1 && !self.uses_statistics {
            fail!(
                Config,
                "several models are joined only by `link_rule` joint; name one, or remove `classic` and `link_rule`"
            );
        }
        Ok(())
    }

    /// The external aligners that act as a prior, and so need a calibration.
    pub fn priors(&self) -> &[ExternalSpec] {
        if self.uses_statistics { &self.externals } else { &[] }
    }
}

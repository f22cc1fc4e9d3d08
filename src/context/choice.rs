//! What a source's settings say that it is linked with.

use std::sync::Arc;

use kintok_base::error::{Result, fail};
use kintok_base::texts::Part;

use super::Context;
use crate::aligners::{AlignerConfig, Method, MockAligner, plugin};
use crate::linking::LinkRule;
use crate::traits::{Aligner, Linker};

/// A model or an aligner besides the statistical one, before it is loaded.
pub enum Outsider {
    LentAligner(Arc<dyn Aligner>),
    LentLinker(Arc<dyn Linker>),
    Model(Box<AlignerConfig>),
    LinkingPlugin(Box<AlignerConfig>),
}

impl Outsider {
    /// What it goes by in reports, and in what is saved about it.
    pub fn name(&self) -> String {
        match self {
            Self::LentAligner(aligner) => aligner.name(),
            Self::LentLinker(linker) => linker.name(),
            Self::Model(config) | Self::LinkingPlugin(config) => config.name(),
        }
    }

    pub fn gives_links(&self) -> bool {
        matches!(self, Self::LentLinker(_) | Self::LinkingPlugin(_))
    }
}

pub enum Choice {
    Statistical,
    Alone(Outsider),
    /// The statistical aligner, with these as its advisers.
    Joint(Vec<Outsider>),
}

impl Choice {
    pub fn new(run: &AlignerConfig, part: &Part, context: &Context) -> Result<Self> {
        let config = run.with_overrides(part.aligner.as_ref())?;
        if let Some(linker) = &context.linker {
            return Self::of_linker(Outsider::LentLinker(linker.clone()), &config);
        }
        if let Some(aligner) = context.aligner.as_ref().filter(|_| part.aligner.is_none()) {
            let is_joint =
                config.is_joint(aligner.name() != MockAligner::NAME && config.threshold.is_none())?;
            return Ok(Self::of(Outsider::LentAligner(aligner.clone()), is_joint));
        }
        if plugin::gives_links(&config) {
            return Self::of_linker(Outsider::LinkingPlugin(Box::new(config.clone())), &config);
        }
        Ok(match config.method()? {
            Method::Statistical => Self::Statistical,
            Method::Vectors(model) => Self::Alone(Outsider::Model(model)),
            Method::Joint(models) => {
                Self::Joint(models.into_iter().map(Box::new).map(Outsider::Model).collect())
            }
        })
    }

    fn of(outsider: Outsider, is_joint: bool) -> Self {
        if is_joint { Self::Joint(vec![outsider]) } else { Self::Alone(outsider) }
    }

    fn of_linker(outsider: Outsider, config: &AlignerConfig) -> Result<Self> {
        if config.threshold.is_some() || config.link_rule.is_some_and(|rule| rule != LinkRule::Joint) {
            let name = outsider.name();
            fail!(
                Config,
                "{name} gives links and no vectors; remove `threshold`, and any `link_rule` but joint"
            );
        }
        Ok(Self::of(outsider, config.is_joint(false)?))
    }

    pub fn outsiders(&self) -> &[Outsider] {
        match self {
            Self::Statistical => &[],
            Self::Alone(outsider) => std::slice::from_ref(outsider),
            Self::Joint(all) => all,
        }
    }

    pub fn uses_statistics(&self) -> bool {
        !matches!(self, Self::Alone(_))
    }
}

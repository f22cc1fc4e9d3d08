//! Stands in for the native encoder in a build without the feature `candle`. It has no values, so no model loads.

use std::path::Path;

use anyhow::{Result, bail};

use crate::traits::runtime::EmbeddingOverrides;

pub enum NativeEncoder {}

impl NativeEncoder {
    pub fn load(_: &Path) -> Result<Self> {
        bail!("this build lacks the feature candle")
    }

    pub fn width(&self) -> usize {
        match *self {}
    }

    pub fn longest(&self) -> usize {
        match *self {}
    }

    pub fn hidden_states(&self, _: &[&[u32]], _: &EmbeddingOverrides) -> Result<Vec<f32>> {
        match *self {}
    }

    pub fn gradient(
        &self,
        _: &[&[u32]],
        _: &EmbeddingOverrides,
        _: impl FnOnce(&[f32]) -> Vec<f32>,
    ) -> Result<Vec<f32>> {
        match *self {}
    }
}

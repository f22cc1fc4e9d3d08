//! A plugin that gives vectors. This is unsafe because it calls foreign code and reads what that returns.
#![allow(unsafe_code)]

use std::ptr::{null, null_mut};

use anyhow::{Context, Result, ensure};
use kintok_base::progress::Progress;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::abi::{Output, Text};
use super::host::{Plugin, items};
use crate::traits::{Aligner, Backend, BatchLimits, Encoding};

#[derive(Serialize, Deserialize)]
struct PluginBackend {
    plugin: Option<String>,
    #[serde(flatten)]
    options: Map<String, Value>,
}

#[typetag::serde(name = "plugin")]
impl Backend for PluginBackend {
    fn build(&self, _: &Progress) -> Result<Box<dyn Aligner>> {
        let plugin = Plugin::start(self.plugin.as_deref(), &self.options)?;
        ensure!(plugin.grown.link.is_none(), "the {} gives links and no vectors", plugin.name());
        Ok(Box::new(EncodingPlugin { limits: own_limits(&plugin), plugin }))
    }
}

struct EncodingPlugin {
    plugin: Plugin,
    limits: BatchLimits,
}

fn own_limits(plugin: &Plugin) -> BatchLimits {
    let (mut limits, mut concurrent) = (BatchLimits::default(), 1);
    if let Some(batch_limits) = plugin.grown.batch_limits {
        // SAFETY: the aligner came from `create`, and the three places are valid for the call.
        unsafe {
            batch_limits(plugin.aligner, &raw mut limits.texts, &raw mut limits.tokens, &raw mut concurrent)
        };
    }
    BatchLimits { concurrent: concurrent != 0, ..limits }
}

fn copy(output: &Output, texts: &[&str]) -> Result<Encoding> {
    let &Output { batch, length, dim, vectors, spans, .. } = output;
    let values = batch.checked_mul(length).and_then(|positions| positions.checked_mul(dim));
    let values = if batch == texts.len() && dim > 0 { values } else { None };
    let values = values
        .with_context(|| format!("wrong shape: [{batch}, {length}, {dim}] for {} texts", texts.len()))?;
    // SAFETY: the plugin promises arrays of the shape that it states, until `free_output`.
    let (vectors, spans) = unsafe { (items(vectors, values)?, items(spans.cast(), values / dim)?) };
    Ok(Encoding::new(texts, length, dim, vectors, spans)?)
}

impl Aligner for EncodingPlugin {
    fn encode(&self, texts: &[&str]) -> Result<Encoding> {
        let plugin = &self.plugin;
        let (encode, free) =
            plugin.grown.table.encode.zip(plugin.grown.table.free_output).expect("checked when loading");
        let raw = Vec::from_iter(texts.iter().copied().map(Text::new));
        let mut output =
            Output { batch: 0, length: 0, dim: 0, vectors: null(), spans: null(), owner: null_mut() };

        let _turn = plugin.take_turn();
        // SAFETY: every pointer is valid for the length of the call.
        plugin.call(|error| unsafe {
            encode(plugin.aligner, raw.as_ptr(), raw.len(), &raw mut output, error)
        })?;
        let encoding = copy(&output, texts);
        // SAFETY: the output came from a call that worked, and is not used again.
        unsafe { free(&raw mut output) };
        encoding
    }

    fn name(&self) -> String {
        self.plugin.name()
    }

    fn fingerprint(&self) -> String {
        self.plugin.fingerprint.clone()
    }

    fn batch_limits(&self) -> BatchLimits {
        self.limits
    }
}

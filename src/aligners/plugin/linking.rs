//! A plugin that gives links. This is unsafe because it calls foreign code and reads what that returns.
#![allow(unsafe_code)]

use std::ptr::{null, null_mut};

use anyhow::{Result, ensure};
use kintok_base::error::Error;

use super::abi::{Learned, Links, PairFunction, Sentence, Text};
use super::host::{Plugin, items, table_of};
use crate::aligners::AlignerConfig;
use crate::traits::{Link, PairLinker, TokenPair};

/// Whether `config` names a plugin that returns links and not vectors. If it cannot be loaded, the error comes
/// when it is first used.
pub fn gives_links(config: &AlignerConfig) -> bool {
    config.plugin.as_deref().is_some_and(|name| table_of(name).is_ok_and(|grown| grown.link.is_some()))
}

/// Loads a plugin that returns links.
pub fn linker(config: &AlignerConfig) -> Result<Box<dyn PairLinker>, Error> {
    let mut options = config.backend_keys();
    options.retain(|key, _| key != "plugin" && key != "backend");
    let plugin = Plugin::start(config.plugin.as_deref(), &options);
    let plugin = plugin.map_err(|cause| Error::Aligner { name: config.name(), cause })?;
    if plugin.grown.link.is_none() {
        return Err(Error::Config(format!("the {} gives vectors and no links", plugin.name())));
    }
    Ok(Box::new(LinkingPlugin(plugin)))
}

struct LinkingPlugin(Plugin);

impl LinkingPlugin {
    /// Calls `function` on `pairs`, copies its `output`, and releases that with `free`.
    fn call<Output, Copied>(
        &self,
        (function, free): (PairFunction<Output>, unsafe extern "C" fn(*mut Output)),
        pairs: &[TokenPair<'_>],
        mut output: Output,
        copy: impl FnOnce(&Output) -> Result<Copied>,
    ) -> Result<Copied> {
        let tokens =
            Vec::from_iter(pairs.iter().flatten().flat_map(|side| &side.tokens).copied().map(Text::new));
        let mut start = 0;
        let raw = Vec::from_iter(pairs.iter().map(|pair| {
            pair.each_ref().map(|side| {
                let (first_token, count) = (tokens[start..].as_ptr(), side.tokens.len());
                start += count;
                Sentence { language: Text::new(side.language), tokens: first_token, count }
            })
        }));

        let _turn = self.0.take_turn();
        // SAFETY: every pointer is valid for the length of the call.
        self.0.call(|error| unsafe {
            function(self.0.aligner, raw.as_ptr(), raw.len(), &raw mut output, error)
        })?;
        let copied = copy(&output);
        // SAFETY: the output came from a call that worked, and is not used again.
        unsafe { free(&raw mut output) };
        copied
    }
}

fn copy_links(output: &Links, pairs: usize) -> Result<Vec<Vec<Link>>> {
    ensure!(
        output.pairs == pairs,
        "it gave links for {} pairs of {pairs}; give one count for each",
        output.pairs
    );
    // SAFETY: the plugin promises a count for each pair, until `free_links`.
    let counts = unsafe { items(output.counts, pairs) }?;
    let total = counts.iter().fold(0, |total: usize, &count| total.saturating_add(count));
    // SAFETY: it promises as many links as its counts add up to.
    let links = unsafe { items(output.links, total) }?;
    let mut links =
        links.iter().map(|link| Link::new(link.first as usize, link.second as usize, link.confidence));
    Ok(counts.iter().map(|&count| links.by_ref().take(count).collect()).collect())
}

impl PairLinker for LinkingPlugin {
    fn link(&self, pairs: &[TokenPair<'_>]) -> Result<Vec<Vec<Link>>> {
        let functions = self.0.grown.link.zip(self.0.grown.free_links).expect("checked when loading");
        let output = Links { pairs: 0, counts: null(), links: null(), owner: null_mut() };
        self.call(functions, pairs, output, |output| copy_links(output, pairs.len()))
    }

    fn fit(&mut self, pairs: &[TokenPair<'_>]) -> Result<Vec<u8>> {
        let Some(functions) = self.0.grown.fit.zip(self.0.grown.free_learned) else { return Ok(Vec::new()) };
        let output = Learned { bytes: null(), length: 0, owner: null_mut() };
        self.call(functions, pairs, output, |output| {
            // SAFETY: the plugin promises that many bytes, until `free_learned`.
            Ok(unsafe { items(output.bytes, output.length) }?.to_vec())
        })
    }

    fn load(&mut self, learned: &[u8]) -> Result<()> {
        let Some(load) = self.0.grown.load else {
            ensure!(learned.is_empty(), "it has no `load` for what was saved; fit it again");
            return Ok(());
        };
        // SAFETY: the bytes are valid for the length of the call, and no other call can run.
        self.0.call(|error| unsafe { load(self.0.aligner, learned.as_ptr(), learned.len(), error) })
    }

    fn name(&self) -> String {
        self.0.name()
    }

    fn fingerprint(&self) -> String {
        self.0.fingerprint.clone()
    }
}

//! The commands that link words.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use serde_json::{Value, json};

use super::options::{AlignerFlags, ReadFlags};
use super::output::{Html, Output};
use crate::eval::{AlignmentScore, Gold, read_links};
use crate::linking::StatisticalLinker;
use crate::report::Page;
use crate::train::AlignedPair;
use crate::{Error, Progress, Source, Trainer, files};

/// A page holds at most this many pairs.
const PAGE_PAIRS: usize = 2000;

#[derive(Args)]
struct Linking {
    /// Sentence pairs: FILE, FILE:A,B, PREFIX:en,fr, hf://datasets/OWNER/NAME, or - for standard input
    #[arg(long, value_name = "SOURCE", num_args = 1..)]
    pairs: Vec<Source>,
    /// Save the fitted statistical aligner to FILE
    #[arg(long, value_name = "FILE")]
    save_aligner: Option<PathBuf>,
    /// Use a saved statistical aligner, and fit none
    #[arg(long, value_name = "FILE", conflicts_with = "save_aligner")]
    load_aligner: Option<PathBuf>,
    #[command(flatten)]
    aligner: AlignerFlags,
    #[command(flatten)]
    read: ReadFlags,
}

impl Linking {
    fn for_each(&self, progress: &Progress, visit: impl FnMut(AlignedPair) -> Result<()>) -> Result<()> {
        let mut job = self.read.job(&self.pairs)?.require_pairs()?;
        job.texts.clear();
        self.aligner.apply(&mut job.settings);
        let mut config = job.config()?;
        config.aligner.classic |= config.classic;
        if (self.save_aligner.is_some() || self.load_aligner.is_some()) && !config.aligner.is_statistical()? {
            return Err(Error::Config(
                "--save-aligner and --load-aligner apply only to the statistical aligner".into(),
            )
            .into());
        }
        drop(self.save_aligner.as_deref().map(files::AtomicFile::create).transpose()?);
        let saved = self.load_aligner.as_ref().map(StatisticalLinker::load).transpose()?;
        let trainer = Trainer::new(config)?.with_progress(progress.clone());
        let corpus = job.read(&trainer, progress)?;
        let aligner = trainer.word_aligner(&corpus, saved)?;
        self.save_aligner
            .iter()
            .zip(aligner.statistical())
            .try_for_each(|(path, linker)| linker.save(path))?;
        aligner.for_each(visit)
    }
}

#[derive(Args)]
pub struct Align {
    #[command(flatten)]
    html: Html,
    #[command(flatten)]
    linking: Linking,
}

fn to_json(pair: &AlignedPair) -> Value {
    let words = pair.texts.each_ref().map(|text| Vec::from_iter(text.split_whitespace()));
    let link = |link: &crate::traits::Link| {
        let confidence = (f64::from(link.confidence) * 1e4).ceil() / 1e4;
        json!({"first": link.first, "second": link.second, "words": [words[0][link.first], words[1][link.second]], "confidence": confidence})
    };
    json!({"words": words, "links": Vec::from_iter(pair.links.iter().map(link))})
}

impl Align {
    pub fn run(self, output: &mut Output) -> Result<()> {
        let (mut shown, mut count) = (Vec::new(), 0);
        self.linking.for_each(&output.progress.clone(), |pair| {
            count += 1;
            match &self.html.html {
                Some(_) => shown.extend((count <= PAGE_PAIRS).then(|| to_json(&pair))),
                None if output.json => output.line(to_json(&pair))?,
                None => output.line(
                    Vec::from_iter(pair.links.iter().map(|link| format!("{}-{}", link.first, link.second)))
                        .join(" "),
                )?,
            }
            Ok(())
        })?;
        let Some(path) = &self.html.html else { return Ok(()) };
        if count > PAGE_PAIRS {
            output.progress.warn(format!("the page holds the first {PAGE_PAIRS} of {count} pairs"));
        }
        output.page(path, Page::Links, &shown)
    }
}

#[derive(Args)]
pub struct EvalAlignment {
    /// Gold links for the first pairs: i-j is sure, ipj possible
    #[arg(long, value_name = "FILE")]
    gold: PathBuf,
    /// Score the Pharaoh links in FILE (- is standard input), and align nothing
    #[arg(long, value_name = "FILE", required_unless_present_any = ["pairs", "config"], conflicts_with = "pairs")]
    links: Option<PathBuf>,
    #[command(flatten)]
    linking: Linking,
}

impl EvalAlignment {
    pub fn run(self, output: &mut Output) -> Result<()> {
        let (gold, mut found) = (Gold::read(&self.gold)?, Vec::new());
        match &self.links {
            Some(path) => found = read_links(path)?,
            None => self.linking.for_each(&output.progress, |pair| {
                found.extend(
                    (found.len() < gold.pairs())
                        .then(|| pair.links.iter().map(|link| [link.first, link.second]).collect()),
                );
                Ok(())
            })?,
        }
        let score @ AlignmentScore { aer, precision, recall, pairs } = gold.score(&found)?;
        output.report(
            &score,
            [format!("AER {aer:.1}  precision {precision:.1}  recall {recall:.1}  ({pairs} pairs)")],
        )
    }
}

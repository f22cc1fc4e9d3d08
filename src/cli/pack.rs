//! The command that makes a training run's arrays.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use super::flags::Need;
use super::output::{Output, tokenizer_files};
use super::reading::SourceFlags;
use crate::pack::{Layout, PackOptions, Packed, Weight, pack};
use crate::{GroupedTokenizer, Shard, Source};

#[derive(Args)]
pub struct Pack {
    /// A tokenizer: a folder or a Hub name
    dir: PathBuf,
    /// One document a line, or the "text" field of any format (FILE:FIELD names another)
    #[arg(value_name = "FILE", required = true)]
    files: Vec<Source>,
    /// Write PREFIX.json, and the layout's files
    #[arg(long, value_name = "PREFIX")]
    out: PathBuf,
    /// Which files hold the ids
    #[arg(long, default_value = "npy")]
    layout: Layout,
    /// Write PREFIX.groups.npy and PREFIX.members.npy too
    #[arg(long)]
    pairs_out: bool,
    /// The token after each document [default: the eos token]
    #[arg(long, value_name = "TOKEN")]
    end_token: Option<String>,
    /// The sources' shares of the tokens, in order or as FILE=SHARE; small sources are repeated
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    weights: Vec<Weight>,
    /// Give each source its share to the power ALPHA, from 0 (all alike) to 1 (as they are)
    #[arg(long, value_name = "ALPHA")]
    balance: Option<f64>,
    /// Write the documents in a random order
    #[arg(long)]
    shuffle: bool,
    /// Set this share of the documents aside, under PREFIX.validation
    #[arg(long, value_name = "SHARE")]
    validation: Option<f64>,
    /// Swap this share of the words that --lexicon lists for their translations
    #[arg(long, value_name = "RATE")]
    switch: Option<f64>,
    /// Words and their translations, the best first, as `kintok lexicon` prints them; repeat it for more languages
    #[arg(long, value_name = "FILE")]
    lexicon: Vec<Source>,
    /// Pack only this part of each source's documents
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    /// The seed for --shuffle, --validation and --switch
    #[arg(long, default_value = "0")]
    seed: u64,
    #[command(flatten)]
    read: SourceFlags,
}

fn total_line(verb: &str, packed: &Packed) -> String {
    let files = Vec::from_iter(packed.arrays.values().cloned()).join(", ");
    format!("{verb} {} documents as {} tokens: {files}", packed.documents, packed.tokens)
}

fn summary(packed: &Packed, options: &PackOptions) -> Vec<String> {
    let mut lines = vec![total_line("packed", packed)];
    for source in packed.sources.iter().filter(|_| packed.sources.len() > 1 || options.switch.is_some()) {
        let share = 100.0 * source.tokens as f64 / packed.tokens.max(1) as f64;
        let mut line = format!("  {}: {} tokens, {share:.1}%", source.source, source.tokens);
        if source.tokens != source.own_tokens {
            line += &format!(", used {:.2} times", source.tokens as f64 / source.own_tokens as f64);
        }
        if options.switch.is_some() {
            line += &format!(", {} words swapped", source.swapped_words);
        }
        lines.push(line);
    }
    lines.extend(packed.validation.iter().map(|validation| total_line("set aside", validation)));
    lines
}

impl Pack {
    pub fn run(mut self, output: &mut Output) -> Result<()> {
        let tokenizer = GroupedTokenizer::open(&self.dir, &output.progress)?;
        self.read.apply(&mut self.files, output);
        output.expect(Need::Chance, self.shuffle || self.validation.is_some() || self.switch.is_some());
        crate::output::refuse_input(&self.out.with_added_extension("json"), &tokenizer_files(&self.dir))?;
        let options = PackOptions {
            pairs: self.pairs_out,
            end_token: self.end_token,
            read: self.read.options(),
            layout: self.layout,
            weights: self.weights,
            balance: self.balance,
            shuffle: self.shuffle,
            validation: self.validation,
            switch: self.switch,
            lexicons: self.lexicon,
            shard: self.shard,
            seed: self.seed,
        };
        let packed = pack(&tokenizer, &self.files, &self.out, &options, &output.progress)?;
        output.report(&packed, summary(&packed, &options))
    }
}

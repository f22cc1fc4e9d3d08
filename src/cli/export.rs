//! The command that writes a model, or a tokenizer's parts, for other programs.

use std::path::PathBuf;

use anyhow::Result;
use clap::{ArgGroup, Args};
use kintok_base::output::check_file;
use serde_json::json;

use super::output::Output;
use crate::aligners::config::Precision;
use crate::jobs;
use crate::tokenizer::GroupedTokenizer;

#[derive(Args)]
#[command(group = ArgGroup::new("what").required(true))]
pub struct Export {
    /// A model or a tokenizer: a folder or a Hub name
    dir: PathBuf,
    /// Write an embedder's encoder as ONNX, for fastembed and ONNX Runtime
    #[arg(long, value_name = "FILE", group = "what")]
    onnx: Option<PathBuf>,
    /// The number format of the ONNX file's weights [default: f32]
    #[arg(long, conflicts_with_all = ["sharing", "tiktoken"])]
    precision: Option<Precision>,
    /// Write the weights by which translations share embeddings, as safetensors
    #[arg(long, value_name = "FILE", group = "what")]
    sharing: Option<PathBuf>,
    /// Write a rank file for tiktoken, and print its pattern and special tokens
    #[arg(long, value_name = "FILE", group = "what")]
    tiktoken: Option<PathBuf>,
}

impl Export {
    pub fn run(self, output: &mut Output) -> Result<()> {
        if let Some(path) = &self.onnx {
            let exported = jobs::export::run(
                &self.dir,
                path,
                self.precision.unwrap_or(Precision::F32),
                &output.progress,
            )?;
            let line = format!(
                "wrote {}; pool its output by {}, which gives {} dimensions",
                path.display(),
                exported.pooling.join(" and "),
                exported.dimensions
            );
            return output.report(&exported, [line]);
        }
        let tokenizer = GroupedTokenizer::open(&self.dir, &output.progress)?;
        let inputs = Vec::from_iter(
            GroupedTokenizer::file_names().map(|name| self.dir.join(name)).chain([self.dir.clone()]),
        );
        if let Some(path) = &self.sharing {
            check_file(path, &inputs)?;
            let sharing = tokenizer.sharing()?;
            sharing.save(path)?;
            let (weights, languages) = (sharing.weights.len(), sharing.languages.join(", "));
            let data = json!({"weights": weights, "languages": sharing.languages});
            output
                .report(&data, [format!("wrote {weights} weights for {languages} to {}", path.display())])?;
        }
        if let Some(path) = &self.tiktoken {
            check_file(path, &inputs)?;
            let file = tokenizer.tokenizer().to_rank_file()?;
            file.save(path)?;
            let lines = [
                format!("pattern: {}", file.pattern),
                format!("special tokens: {}", json!(file.special_tokens)),
            ];
            output.report(&file, lines)?;
        }
        Ok(())
    }
}

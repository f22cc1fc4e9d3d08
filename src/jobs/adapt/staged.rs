//! Writes the adapted checkpoint: a copy in which only the tokenizer, the vocabulary size and the embeddings
//! differ.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use kintok_base::error::{Error, Result, fail};
use kintok_base::output::{self, StagedFolder};
use kintok_base::progress::Progress;
use kintok_base::{files, settings};
use serde_json::{Map, Value, json};

use super::embeddings::{EmbeddingMatrix, Embeddings, INDEX_FILE, Role};
use super::init::EmbeddingInits;
use super::model::{CONFIG_FILE, Pretrained};
use super::report::Adapted;
use crate::tokenizer::GroupedTokenizer;

const RECORD_FILE: &str = "adaptation.json";
/// If the original matrix was padded for speed, the new one is padded to a multiple of this.
const PADDING: usize = 64;

/// Exports for other runtimes, which would still have the old embeddings.
const EXPORT_FOLDERS: [&str; 4] = ["onnx/", "openvino/", "coreml/", "original/"];
const EXPORT_SUFFIXES: [&str; 7] = [".onnx", ".onnx_data", ".gguf", ".tflite", ".mlmodel", ".engine", ".ot"];
/// Name prefixes of the weights and the vocabulary in other formats, which would be out of date too.
const OTHER_FORMATS: [&str; 13] = [
    "pytorch_model",
    "tf_model",
    "flax_model",
    "openvino_",
    "consolidated",
    "model.",
    "model-",
    "optimizer.",
    "vocab.",
    "merges.txt",
    "tokenizer.model",
    "spiece.model",
    "sentencepiece.",
];

fn would_go_stale(file: &str) -> bool {
    let is_code = file.ends_with(".py") || file.ends_with(".md");
    EXPORT_FOLDERS.iter().any(|folder| file.starts_with(folder))
        || EXPORT_SUFFIXES.iter().any(|suffix| file.ends_with(suffix))
        || (!is_code
            && !file.contains('/')
            && (file == "spm.model" || OTHER_FORMATS.iter().any(|start| file.starts_with(start))))
}

/// Checks that `out` is new, or holds only an earlier result of `adapt`.
pub fn check_out(out: &Path, model: &Path) -> Result<()> {
    if out.is_file() {
        return Err(Error::in_file(out, "is a file; give a folder as `out`"));
    }
    let nearest = std::path::absolute(out)
        .map_err(Error::io(out))?
        .ancestors()
        .find_map(|path| fs::canonicalize(path).ok());
    if let Some(nearest) = nearest
        && let Ok(model) = fs::canonicalize(model)
        && (nearest.starts_with(&model) || (out.exists() && model.starts_with(&nearest)))
    {
        return Err(Error::in_file(
            out,
            "is the model's own folder, or lies in it or around it; give another `out`",
        ));
    }

    let record: Value = files::read_json(&out.join(RECORD_FILE)).unwrap_or_default();
    let is_ours = |file: &String| {
        file == RECORD_FILE || record["files"].as_array().is_some_and(|ours| ours.contains(&json!(file)))
    };
    if let Some(other) = all_files(out).into_iter().find(|file| !is_ours(file)) {
        return Err(Error::in_file(
            out,
            format!("holds {other}, which adapt did not write; give a new folder as `out`"),
        ));
    }
    output::check_folder(out)
}

/// The files at any depth, and whatever is hidden at the top.
fn all_files(folder: &Path) -> Vec<String> {
    let top = fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.file_name().to_string_lossy().into_owned());
    let mut names = files::under(folder);
    names.extend(top.filter(|name| name.starts_with('.')));
    names.sort();
    names
}

/// The adapted checkpoint in a hidden folder, which is renamed to `out` once it is complete.
pub struct StagedCheckpoint {
    staged: StagedFolder,
    out: PathBuf,
    matrices: Vec<EmbeddingMatrix>,
    pub left_out: Vec<String>,
}

impl StagedCheckpoint {
    pub fn write(
        model: &Pretrained,
        tokenizer: &GroupedTokenizer,
        inits: &EmbeddingInits,
        source_embeddings: &Embeddings,
        out: &Path,
        progress: &Progress,
    ) -> Result<Self> {
        let mut staged = Self {
            staged: StagedFolder::create(out)?,
            out: out.to_owned(),
            matrices: Vec::new(),
            left_out: Vec::new(),
        };
        let old_rows = model.weights.input_matrix().rows;
        let rows = match tokenizer.vocab_size() {
            tokens if tokens <= old_rows => old_rows,
            tokens if old_rows > model.tokenizer.vocab_size() => tokens.next_multiple_of(PADDING),
            tokens => tokens,
        };

        let mut texts = tokenizer.snapshot();
        texts.push((CONFIG_FILE.into(), model.config.resized(old_rows, rows).into()));
        texts.extend(model.weights.resized_index(rows).map(|index| (INDEX_FILE.into(), index.into())));
        for (name, bytes) in texts {
            fs::write(staged.path().join(&name), bytes).map_err(Error::io(out.join(name)))?;
        }

        let step = progress.step("writing the model", "files", Some(model.weights.files.len() as u64));
        for file in model.weights.files.iter().filter(|file| !file.matrices.is_empty()) {
            let matrices = file.copy_to(&staged.place_for(&file.name)?, rows, |matrix| {
                let is_input = matrix.name == model.weights.input_matrix().name;
                let other = (!is_input).then(|| matrix.read(source_embeddings.ids())).transpose()?;
                let previous = matrix.read(inits.keys().copied().filter(|id| inits[id].kept > 0.0))?;
                Ok(Box::new(move |id| {
                    Some(
                        inits
                            .get(&id)?
                            .embedding(other.as_ref().unwrap_or(source_embeddings), || previous.get(id)),
                    )
                }))
            })?;
            staged.matrices.extend(matrices);
            step.advance(1)?;
        }
        staged.copy_the_rest(model)?;
        Ok(staged)
    }

    fn copy_the_rest(&mut self, model: &Pretrained) -> Result<()> {
        let hidden = all_files(&model.path)
            .into_iter()
            .filter(|name| name.starts_with('.') && model.path.join(name).is_file());
        for name in model.files.iter().cloned().chain(hidden) {
            if name == RECORD_FILE || self.path().join(&name).exists() {
                continue;
            }
            if would_go_stale(&name) && model.weights.files.iter().all(|file| file.name != name) {
                self.left_out.push(name);
                continue;
            }
            // Unlike `fs::copy`, this does not make the copy read-only where the original is.
            let source = model.folder.require(&[&name])?;
            let mut source = File::open(&source).map_err(Error::io(&source))?;
            let copied =
                File::create(self.place_for(&name)?).and_then(|mut copy| io::copy(&mut source, &mut copy));
            copied.map_err(Error::io(self.out.join(name)))?;
        }
        Ok(())
    }

    fn place_for(&self, name: &str) -> Result<PathBuf> {
        let path = self.path().join(name);
        fs::create_dir_all(path.with_file_name("")).map_err(Error::io(&self.out))?;
        Ok(path)
    }

    /// Overwrites the embeddings of `ids` with trained `values`, in every matrix of `model` that has this `role`.
    pub fn overwrite(&self, model: &Pretrained, role: Role, ids: &[u32], values: &[f32]) -> Result<()> {
        if values.iter().any(|value| !value.is_finite()) {
            fail!(Invalid, "training overflowed; convert the model to bfloat16 or float32, and run again");
        }
        // A checkpoint may keep a head that its class does not load, for which there are no values.
        let matches = |matrix: &&EmbeddingMatrix| {
            matrix.role(model.weights.input_matrix()) == role && matrix.width * ids.len() == values.len()
        };
        self.matrices.iter().filter(matches).try_for_each(|matrix| matrix.overwrite(ids, values))
    }

    pub fn path(&self) -> &Path {
        self.staged.path()
    }

    /// Adds `adaptation.json`, and renames the folder to `out`.
    pub fn commit(self, adapted: &Adapted, model: &Path) -> Result<()> {
        let mut record = Map::from_iter([("format_version".to_owned(), json!(1))]);
        record.extend(settings::fields(adapted));
        record.insert("files".into(), json!(all_files(self.path())));
        fs::write(self.path().join(RECORD_FILE), format!("{:#}\n", Value::from(record)))
            .map_err(Error::io(&self.out))?;
        // Check again, since the user may have put files there during the run.
        check_out(&self.out, model)?;
        self.staged.commit()
    }
}

//! The adapted model's folder: a copy in which only the tokenizer, the vocabulary's size and the tables differ.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use kintok_base::error::{Error, Result};
use kintok_base::output::{self, StagedFolder};
use kintok_base::progress::Progress;
use kintok_base::{files, settings};
use serde_json::{Map, Value, json};

use super::model::{CONFIG_FILE, Model};
use super::recipe::Recipes;
use super::report::Adapted;
use super::weights::{INDEX_FILE, Rows, Table};
use crate::tokenizer::GroupedTokenizer;

const RECORD_FILE: &str = "adaptation.json";
/// A table that was padded for speed stays so.
const PADDING: usize = 64;

/// Copies of the model for other runtimes, which would keep the old tables.
const EXPORT_FOLDERS: [&str; 4] = ["onnx/", "openvino/", "coreml/", "original/"];
const EXPORT_SUFFIXES: [&str; 7] = [".onnx", ".onnx_data", ".gguf", ".tflite", ".mlmodel", ".engine", ".ot"];
/// The same for the weights and the vocabulary in other formats, which stand beside `config.json`.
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

/// Only a folder that holds an earlier result, and nothing else, may be replaced.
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

/// The folder, before it has its name.
pub struct Draft {
    staged: StagedFolder,
    out: PathBuf,
    pub tables: Vec<Table>,
    pub left_out: Vec<String>,
}

impl Draft {
    pub fn write(
        model: &Model,
        tokenizer: &GroupedTokenizer,
        recipes: &Recipes,
        meanings: &Rows,
        out: &Path,
        progress: &Progress,
    ) -> Result<Self> {
        let mut draft = Self {
            staged: StagedFolder::create(out)?,
            out: out.to_owned(),
            tables: Vec::new(),
            left_out: Vec::new(),
        };
        let old_rows = model.weights.input_table().rows;
        let rows = match tokenizer.vocab_size() {
            tokens if tokens <= old_rows => old_rows,
            tokens if old_rows > model.tokenizer.vocab_size() => tokens.next_multiple_of(PADDING),
            tokens => tokens,
        };

        let mut texts = tokenizer.snapshot();
        texts.push((CONFIG_FILE.into(), model.config.resized(old_rows, rows).into()));
        texts.extend(model.weights.resized_index(rows).map(|index| (INDEX_FILE.into(), index.into())));
        for (name, bytes) in texts {
            fs::write(draft.path().join(&name), bytes).map_err(Error::io(out.join(name)))?;
        }

        let step = progress.step("writing the model", "files", Some(model.weights.files.len() as u64));
        for file in model.weights.files.iter().filter(|file| !file.tables.is_empty()) {
            let tables = file.copy_to(&draft.place_for(&file.name)?, rows, |table| {
                let is_input = table.name == model.weights.input_table().name;
                let other = (!is_input).then(|| table.read(meanings.ids())).transpose()?;
                let own = table.read(recipes.keys().copied().filter(|id| recipes[id].kept > 0.0))?;
                Ok(Box::new(move |id| {
                    Some(recipes.get(&id)?.row(other.as_ref().unwrap_or(meanings), || own.get(id)))
                }))
            })?;
            draft.tables.extend(tables);
            step.advance(1)?;
        }
        draft.copy_the_rest(model)?;
        Ok(draft)
    }

    fn copy_the_rest(&mut self, model: &Model) -> Result<()> {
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

    pub fn path(&self) -> &Path {
        self.staged.path()
    }

    /// Adds the record of the run, and gives the folder its name.
    pub fn commit(self, adapted: &Adapted, model: &Path) -> Result<()> {
        let mut record = Map::from_iter([("format_version".to_owned(), json!(1))]);
        record.extend(settings::fields(adapted));
        record.insert("files".into(), json!(all_files(self.path())));
        fs::write(self.path().join(RECORD_FILE), format!("{:#}\n", Value::from(record)))
            .map_err(Error::io(&self.out))?;
        // Files may have been put there meanwhile.
        check_out(&self.out, model)?;
        self.staged.commit()
    }
}

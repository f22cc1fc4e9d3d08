//! Writes the adapted checkpoint: a copy in which only the tokenizer, the vocabulary size and the embeddings
//! differ.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use kintok_base::error::{Error, Result, fail};
use kintok_base::output::StagedFolder;
use kintok_base::progress::Progress;
use kintok_base::settings;
use serde_json::{Map, Value, json};

use super::card::{CARD_FILE, model_card};
use super::embeddings::{EmbeddingMatrix, INDEX_FILE, Role};
use super::extension::Extension;
use super::folder::{RECORD_FILE, all_files, check_out, content_hashes, is_carried};
use super::model::{CONFIG_FILE, Pretrained};
use super::report::Adapted;
use crate::tokenizer::Snapshot;

/// If the original matrix was padded for speed, the new one is padded to a multiple of this.
const PADDING: usize = 64;

/// The adapted checkpoint in a hidden folder, which is renamed to `out` once it is complete.
pub struct StagedCheckpoint {
    staged: StagedFolder,
    out: PathBuf,
    matrices: Vec<EmbeddingMatrix>,
}

impl StagedCheckpoint {
    /// Writes the weights and `config.json`.
    pub fn write(model: &Pretrained, extension: &Extension, out: &Path, progress: &Progress) -> Result<Self> {
        let mut staged =
            Self { staged: StagedFolder::create(out)?, out: out.to_owned(), matrices: Vec::new() };
        let old_rows = model.weights.input_matrix().rows;
        let rows = match extension.tokenizer.vocab_size() {
            tokens if tokens <= old_rows => old_rows,
            tokens if old_rows > model.tokenizer.vocab_size() => tokens.next_multiple_of(PADDING),
            tokens => tokens,
        };
        staged.write_file(CONFIG_FILE, model.config.resized(old_rows, rows))?;
        if let Some(index) = model.weights.resized_index(rows) {
            staged.write_file(INDEX_FILE, index)?;
        }

        let step = progress.step("writing the model", "files", Some(model.weights.files.len() as u64));
        for file in &model.weights.files {
            if file.matrices.is_empty() {
                staged.copy_file(model, &file.name)?;
            } else {
                let matrices = file.copy_to(&staged.place_for(&file.name)?, rows, |matrix| {
                    let input = model.weights.input_matrix();
                    if matrix.role(input) == Role::Input && matrix.width == input.width {
                        return Ok(Box::new(|id| extension.input_embedding(id)));
                    }
                    let sources = matrix.read(extension.sources.ids())?;
                    Ok(Box::new(move |id| Some(extension.inits.get(&id)?.mean(&sources))))
                })?;
                staged.matrices.extend(matrices);
            }
            step.advance(1)?;
        }
        Ok(staged)
    }

    fn write_file(&self, name: &str, content: impl AsRef<[u8]>) -> Result<()> {
        fs::write(self.place_for(name)?, content).map_err(Error::io(self.out.join(name)))
    }

    /// Unlike `fs::copy`, this does not make the copy read-only where the original is.
    fn copy_file(&self, model: &Pretrained, name: &str) -> Result<()> {
        let source = model.folder.require(&[name])?;
        let mut source = File::open(&source).map_err(Error::io(&source))?;
        let copied =
            File::create(self.place_for(name)?).and_then(|mut copy| io::copy(&mut source, &mut copy));
        copied.map(drop).map_err(Error::io(self.out.join(name)))
    }

    /// Adds the tokenizer's `files`, and the other files that the model needs. Returns what is left out.
    pub fn complete(&self, model: &Pretrained, files: Snapshot) -> Result<Vec<String>> {
        files.into_iter().try_for_each(|(name, content)| self.write_file(&name, content))?;
        let mut left_out = Vec::new();
        let hidden = all_files(&model.path).into_iter().filter(|name| name.starts_with('.'));
        for name in model.files.iter().cloned().chain(hidden) {
            if [RECORD_FILE, CARD_FILE].contains(&name.as_str()) || self.path().join(&name).exists() {
                continue;
            }
            if is_carried(&name, &model.modules.folders) {
                self.copy_file(model, &name)?;
            } else {
                left_out.push(name.split_inclusive('/').next().unwrap_or_default().to_owned());
            }
        }
        left_out.dedup();
        Ok(left_out)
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

    /// Adds the model card and `adaptation.json`, and renames the folder to `out`. `name` is what the user called `model`.
    pub fn commit(self, adapted: &Adapted, model: &Pretrained, name: &Path) -> Result<()> {
        let mut public = adapted.clone();
        public.source_change.iter_mut().for_each(|change| change.worst.clear());
        let original_card = model
            .folder
            .optional(CARD_FILE)?
            .map(|path| fs::read(&path).map_err(Error::io(path)))
            .transpose()?;
        self.write_file(
            CARD_FILE,
            model_card(&public, &String::from_utf8_lossy(&original_card.unwrap_or_default())),
        )?;

        let mut record = Map::from_iter([("format_version".to_owned(), json!(1))]);
        record.extend(settings::fields(&public));
        record.insert("files".into(), json!(all_files(self.path())));
        record.insert("hashes".into(), json!(content_hashes(self.path())?));
        self.write_file(RECORD_FILE, format!("{:#}\n", Value::from(record)))?;
        // Check again, since the user may have put files there during the run.
        check_out(&self.out, name)?;
        self.staged.commit()
    }
}

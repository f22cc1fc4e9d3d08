//! One set of output files: the ids in some layout, and the metadata beside them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use kintok_base::error::{Error, Result};
use kintok_base::files;
use kintok_base::output::{self, OutputFile};
use kintok_corpus::Source;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::encoder::{DocumentEncoder, Facts};
use super::{FORMAT_VERSION, PackOptions, Packed, PackedSource, megatron, npy};

/// Which files hold the ids.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Layout {
    /// PREFIX.ids.npy and PREFIX.bounds.npy, for numpy.
    #[default]
    Npy,
    /// PREFIX.bin and PREFIX.idx, for Megatron and NeMo.
    Megatron,
}

pub(super) trait Writer: Send {
    fn write(&mut self, document: &[u32]) -> Result<()>;

    /// Completes the files, which the caller then commits.
    fn finish(self: Box<Self>) -> Result<Vec<OutputFile>>;
}

/// The open output files of a layout.
pub(super) struct Opened<'a> {
    pub writer: Box<dyn Writer + 'a>,
    pub arrays: BTreeMap<&'static str, PathBuf>,
    pub bounds: PathBuf,
}

/// The training documents, or those for validation.
pub(super) struct Split<'a> {
    pub packed: Packed,
    writer: Box<dyn Writer + 'a>,
    width: usize,
    metadata: PathBuf,
    earlier: Value,
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// The metadata of an earlier run with the same prefix, or null. Any other file at that path is an error, since
/// it may be the user's.
fn earlier_metadata(path: &Path) -> Result<Value> {
    if !path.is_file() {
        return Ok(Value::Null);
    }
    let is_small = path.metadata().is_ok_and(|file| file.len() < 16 << 20);
    let earlier = is_small.then(|| files::read_json::<Value>(path).ok()).flatten().unwrap_or_default();
    if earlier.get("arrays").is_none() || earlier.get("format_version").is_none() {
        return Err(Error::in_file(
            path,
            "was not written by pack and would be overwritten; choose another `out`",
        ));
    }
    Ok(earlier)
}

/// Every file that some layout writes beside the metadata.
fn possible_files(prefix: &Path) -> impl Iterator<Item = PathBuf> {
    npy::SUFFIXES.iter().chain(&megatron::SUFFIXES).map(|suffix| prefix.with_added_extension(suffix))
}

/// Whether `metadata` names the file at `path`.
fn lists(metadata: &Value, path: &Path) -> bool {
    let arrays = metadata["arrays"].as_object().into_iter().flat_map(|arrays| arrays.values());
    arrays.chain([&metadata["bounds"]]).any(|name| *name == file_name(path))
}

impl<'a> Split<'a> {
    pub fn create(
        prefix: &Path,
        encoder: &DocumentEncoder<'a>,
        sources: &[Source],
        options: &PackOptions,
        inputs: &[PathBuf],
    ) -> Result<Self> {
        let metadata = prefix.with_added_extension("json");
        output::refuse_input(&metadata, inputs)?;
        let Opened { writer, arrays, bounds } = match options.layout {
            Layout::Npy => npy::open(prefix, encoder.tokenizer, options.pairs_out)?,
            Layout::Megatron => megatron::open(prefix, encoder.tokenizer, options.pairs_out)?,
        };
        for path in arrays.values().chain([&bounds]) {
            output::refuse_input(path, inputs)?;
        }
        let (tokenizer, grouping) = (encoder.tokenizer.tokenizer(), encoder.tokenizer.grouping());
        let packed = Packed {
            format_version: FORMAT_VERSION,
            documents: 0,
            bytes: 0,
            tokens: 0,
            start_id: encoder.start_id,
            end_id: encoder.end_id,
            vocab_size: tokenizer.vocab_size(),
            vocab_hash: tokenizer.vocab_hash(),
            num_groups: grouping.num_groups(),
            max_group_size: grouping.max_group_size(),
            slot_sizes: tokenizer.slot_sizes().unwrap_or_default().to_vec(),
            layout: options.layout,
            arrays: arrays.iter().map(|(&name, path)| (name, file_name(path))).collect(),
            bounds: file_name(&bounds),
            sources: sources
                .iter()
                .map(|source| PackedSource { source: source.path.clone(), ..PackedSource::default() })
                .collect(),
            validation: None,
        };
        Ok(Self { packed, writer, width: encoder.width, earlier: earlier_metadata(&metadata)?, metadata })
    }

    /// Counts a document as it was read.
    pub fn count_original(&mut self, source: usize, facts: &Facts, document: &[u32]) {
        self.packed.bytes += facts.bytes;
        self.packed.sources[source].own_tokens += (document.len() / self.width) as u64;
        self.packed.sources[source].swapped_words += facts.swapped_words;
    }

    /// Counts one copy of a document that is going to be written.
    pub fn count(&mut self, source: usize, document: &[u32]) {
        let tokens = (document.len() / self.width) as u64;
        self.packed.documents += 1;
        self.packed.tokens += tokens;
        self.packed.sources[source].tokens += tokens;
    }

    pub fn write(&mut self, document: &[u32]) -> Result<()> {
        self.writer.write(document)
    }

    /// The validation files of an earlier run with the same prefix.
    pub fn earlier_validation_files(&self) -> Vec<PathBuf> {
        let Some(earlier) = self.earlier.get("validation") else { return Vec::new() };
        let prefix = self.metadata.with_extension("validation");
        possible_files(&prefix)
            .filter(|path| lists(earlier, path))
            .chain([prefix.with_added_extension("json")])
            .collect()
    }

    /// Adds the finished files to `files`, and to `stale` those of an earlier run that they do not replace.
    pub fn finish(self, files: &mut Vec<OutputFile>, stale: &mut Vec<PathBuf>) -> Result<Packed> {
        let (metadata, mut description) = (json!(self.packed), OutputFile::create(&self.metadata)?);
        description.write(format!("{metadata:#}\n").as_bytes())?;
        files.extend(self.writer.finish()?);
        files.push(description);
        let prefix = self.metadata.with_extension("");
        stale.extend(
            possible_files(&prefix).filter(|path| lists(&self.earlier, path) && !lists(&metadata, path)),
        );
        Ok(self.packed)
    }
}

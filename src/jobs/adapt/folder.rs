//! Which of a model's files are carried over, and whether a folder may be replaced.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

use kintok_base::error::{Error, Result};
use kintok_base::{files, output};
use serde_json::{Value, json};
use xxhash_rust::xxh3::Xxh3;

pub const RECORD_FILE: &str = "adaptation.json";

/// Weights and vocabularies in any format, which would be out of date.
const STALE_SUFFIXES: [&str; 17] = [
    ".safetensors",
    ".bin",
    ".pt",
    ".pth",
    ".ckpt",
    ".h5",
    ".msgpack",
    ".ot",
    ".onnx",
    ".onnx_data",
    ".gguf",
    ".tflite",
    ".mlmodel",
    ".engine",
    ".index.json",
    ".model",
    ".tiktoken",
];
/// Other files with the old vocabulary, and those of a training run or of its scores, by the start of their names.
const STALE_NAMES: [&str; 12] = [
    "vocab.",
    "merges.txt",
    "added_tokens.json",
    "tokenizer.model",
    "tekken",
    "openvino_",
    "trainer_state",
    "train_results",
    "eval_results",
    "all_results",
    "events.out",
    "mteb_",
];
const DOCUMENT_SUFFIXES: [&str; 6] = [".py", ".md", ".png", ".jpg", ".svg", ".jinja"];

/// Whether the model's `file` is copied. `modules` are the subfolders that `modules.json` names. In any other
/// subfolder, such as `onnx` or `checkpoint-500`, there is nothing that the model needs to run.
pub fn is_carried(file: &str, modules: &[String]) -> bool {
    match file.split_once('/') {
        _ if file.starts_with('.') => file == ".gitattributes",
        Some((folder, _)) if modules.iter().any(|module| module == folder) => true,
        Some((folder, _)) => {
            !folder.starts_with("checkpoint") && DOCUMENT_SUFFIXES.iter().any(|suffix| file.ends_with(suffix))
        }
        None => {
            !STALE_SUFFIXES.iter().any(|suffix| file.ends_with(suffix))
                && !STALE_NAMES.iter().any(|name| file.starts_with(name))
        }
    }
}

/// The files at any depth, and whatever is hidden at the top.
pub fn all_files(folder: &Path) -> Vec<String> {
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

fn content_hash(path: &Path) -> Result<String> {
    let (mut file, mut hash, mut buffer) =
        (File::open(path).map_err(Error::io(path))?, Xxh3::new(), vec![0; 1 << 18]);
    loop {
        match file.read(&mut buffer).map_err(Error::io(path))? {
            0 => return Ok(format!("{:016x}", hash.digest())),
            read => hash.update(&buffer[..read]),
        }
    }
}

/// The hash of each file in `folder`.
pub fn content_hashes(folder: &Path) -> Result<BTreeMap<String, String>> {
    all_files(folder).into_iter().map(|name| Ok((name.clone(), content_hash(&folder.join(name))?))).collect()
}

/// Whether `file` in `out` differs from what the run with this `record` wrote.
fn has_changed(out: &Path, file: &str, record: &Value) -> Result<bool> {
    if let Some(hash) = record["hashes"][file].as_str() {
        return Ok(content_hash(&out.join(file))? != hash);
    }
    // The first form of the record has no hashes. It was written last, so a file that is newer has changed.
    let modified = |name: &str| {
        fs::metadata(out.join(name)).and_then(|file| file.modified()).map_err(Error::io(out.join(name)))
    };
    Ok(modified(file)? > modified(RECORD_FILE)?)
}

#[cfg(unix)]
fn is_mount_point(folder: &Path) -> bool {
    use std::os::unix::fs::MetadataExt;
    let device = |path: &Path| fs::metadata(path).map(|metadata| metadata.dev());
    matches!((device(folder), device(&folder.join(".."))), (Ok(own), Ok(parent)) if own != parent)
}

/// Checks that `out` is new, or holds only an unchanged earlier result of `adapt`.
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
    #[cfg(unix)]
    if is_mount_point(out) {
        return Err(Error::in_file(
            out,
            "is a mount point, which cannot be replaced in one step; give a folder inside it as `out`",
        ));
    }

    let record: Value = files::read_json(&out.join(RECORD_FILE)).unwrap_or_default();
    for file in all_files(out).into_iter().filter(|file| file != RECORD_FILE) {
        if !record["files"].as_array().is_some_and(|ours| ours.contains(&json!(file))) {
            return Err(Error::in_file(
                out,
                format!("holds {file}, which adapt did not write; give a new folder as `out`"),
            ));
        }
        if has_changed(out, &file, &record)? {
            return Err(Error::in_file(
                out,
                format!("holds {file}, which has changed since adapt wrote it; give a new folder as `out`"),
            ));
        }
    }
    output::check_folder(out)
}

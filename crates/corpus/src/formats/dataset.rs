//! Hub datasets, through their Parquet files. Each is downloaded only when reading reaches it.

use std::collections::BTreeSet;

use kintok_base::error::{Error, Result};
use kintok_base::progress::Progress;

use super::{Opened, Record, Records};
use crate::View;
use crate::hub::Repo;
use crate::input::Input;
use crate::source::{Format, Source};

struct Dataset {
    repo: Repo,
    source: Source,
    view: View,
    progress: Progress,
    files: std::vec::IntoIter<String>,
    current: Option<Box<dyn Records>>,
}

pub fn open(source: &Source, view: View, progress: &Progress) -> Result<Opened> {
    let refuse = |message: String| Error::in_file(&source.path, message);
    let parts: Vec<&str> =
        source.path.strip_prefix("hf://datasets/").unwrap_or("").trim_end_matches('/').split('/').collect();
    let repo = if (2..=4).contains(&parts.len()) { Repo::dataset(&parts[..2].join("/")) } else { None };
    let repo = repo.ok_or_else(|| {
        refuse("is not a dataset's address; write hf://datasets/OWNER/NAME[/SUBSET[/SPLIT]]".into())
    })?;
    let mut files: Vec<String> = repo.list()?.into_iter().filter(|path| path.ends_with(".parquet")).collect();
    files.sort();

    let subset = parts.get(2).copied().or(source.subset.as_deref());
    let split = parts.get(3).copied().or(source.split.as_deref()).unwrap_or("train");
    let is_part_wanted = split.starts_with("partial-");
    let split = split.trim_start_matches("partial-");
    for (level, kind, wanted) in [(0, "subset", subset), (1, "split", Some(split))] {
        // The Hub converts only the start of a very large dataset, and marks the split so.
        let name = |path: &String| {
            let name = path.split('/').nth(level).unwrap_or("").trim_start_matches("partial-");
            name.rsplit_once("-part")
                .filter(|(_, part)| part.parse::<u32>().is_ok())
                .map_or(name, |(name, _)| name)
                .to_owned()
        };
        let present: BTreeSet<String> = files.iter().map(name).collect();
        let chosen = wanted.or_else(|| {
            if present.len() == 1 { present.first().map(String::as_str) } else { Some("default") }
        });
        files.retain(|path| Some(name(path).as_str()) == chosen);
        if files.is_empty() {
            let problem =
                wanted.map_or(format!("has no default {kind}"), |wanted| format!("has no {kind} {wanted}"));
            return Err(refuse(format!(
                "{problem}; choose with `{kind}` from: {}",
                Vec::from_iter(present).join(", ")
            )));
        }
    }
    if files[0].contains("/partial-") && !is_part_wanted {
        return Err(refuse(format!(
            "the Hub's Parquet files hold only the start of this split; to read just that, set `split` to partial-{split}"
        )));
    }
    let dataset = Dataset {
        repo,
        source: source.clone(),
        view,
        progress: progress.clone(),
        files: files.into_iter(),
        current: None,
    };
    Ok((Format::Parquet, Box::new(dataset)))
}

impl Records for Dataset {
    fn next_record(&mut self) -> Result<Option<Record>> {
        loop {
            if let Some(record) = self.current.as_mut().map(|file| file.next_record()).transpose()?.flatten()
            {
                return Ok(Some(record));
            }
            let Some(file) = self.files.next() else { return Ok(None) };
            let missing = || {
                Error::Hub(format!(
                    "{}: {file} is listed, but neither in the cache nor to be had from the Hub; try again online",
                    self.source.path
                ))
            };
            let path = self.repo.file(&file, &self.progress)?.ok_or_else(missing)?;
            self.current =
                Some(super::open_input(Input::open(path)?, &self.source, self.view, &self.progress)?.1);
        }
    }
}

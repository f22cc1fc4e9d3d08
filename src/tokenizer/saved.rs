//! A grouped tokenizer's folder.

use std::path::Path;

use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::transformers::{CARRIED_FILES, CONFIG_FILE, TransformersFiles};
use super::{Counts, GroupedTokenizer};
use crate::grouping::{GROUPS_FILE, GroupsFile};
use crate::hub::Location;
use crate::vocab::{Tokenizer, location};
use crate::{Error, Progress, Result, files, output};

const TOKENIZER_FILE: &str = "tokenizer.json";
const COUNTS_FILE: &str = "link-counts.json";
const NEW_TOKENS_FILE: &str = "new-tokens.json";
/// What only some kinds of tokenizer write. One that an earlier save lists is removed once it is stale.
const OWN_FILES: [&str; 6] =
    [COUNTS_FILE, "vocab.txt", "tokenizer.model", "modifiers.json", "regex_pattern.txt", NEW_TOKENS_FILE];

/// The name and content of each file of a saved tokenizer.
pub type Snapshot = Vec<(String, Vec<u8>)>;

/// Every name that a save may write.
pub(crate) fn saved_names() -> impl Iterator<Item = &'static str> {
    [TOKENIZER_FILE, CONFIG_FILE, GROUPS_FILE].into_iter().chain(OWN_FILES).chain(CARRIED_FILES)
}

/// The keys of `groups.json` besides the groups.
struct Fields<'a>(Map<String, Value>, &'a Path);

impl Fields<'_> {
    fn take<T: DeserializeOwned>(&mut self, key: &str) -> Result<Option<T>> {
        serde_json::from_value(self.0.remove(key).unwrap_or_default())
            .map_err(|error| files::damaged(self.1, format!("{key}: {error}")))
    }
}

/// The additional tokens of a folder that kintok saved.
pub(super) fn additional_tokens(location: &Location) -> Vec<String> {
    let saved = location.local(GROUPS_FILE).and_then(|path| files::read_json::<Value>(&path).ok());
    serde_json::from_value(saved.unwrap_or_default()["additional_tokens"].take()).unwrap_or_default()
}

impl GroupedTokenizer {
    /// Loads a saved folder, grouptok's too, or a Hub model that has the same files.
    pub fn from_pretrained(name: impl AsRef<Path>) -> Result<Self> {
        let (name, progress) = (name.as_ref(), Progress::default());
        let is_unowned = name.components().count() == 1 && !name.exists();
        if is_unowned || location(name)?.first_of(&[GROUPS_FILE], &progress)?.is_none() {
            return Err(Error::missing(
                name.join(GROUPS_FILE),
                "no such file; name a folder that train wrote",
            ));
        }
        Self::open(name, &progress)
    }

    /// Loads any tokenizer, from a folder, a file or the Hub. Without `groups.json` each token is its own group.
    pub fn open(name: impl AsRef<Path>, progress: &Progress) -> Result<Self> {
        let (name, location) = (name.as_ref(), location(name.as_ref())?);
        let mut grouped = Self::bare(Tokenizer::load(name, progress)?);
        // The files beside a lone `.model` or `vocab.txt` may belong to something else.
        let is_whole = !name.is_file() || name.ends_with(TOKENIZER_FILE);
        if is_whole {
            grouped.transformers = TransformersFiles::read(&location, progress)?;
        }
        grouped.special_tokens = grouped.transformers.special_tokens(&grouped.tokenizer);
        if is_whole {
            match location.optional(GROUPS_FILE, progress)? {
                Some(path) => grouped.read_groups(&path, &location)?,
                None if location.local(COUNTS_FILE).is_some() => {
                    let advice = format!(
                        "restore it, or move {COUNTS_FILE} away and give it to `kintok regroup --counts`"
                    );
                    return Err(Error::missing(
                        name.join(GROUPS_FILE),
                        format!("is missing beside {COUNTS_FILE}; {advice}"),
                    ));
                }
                None => {}
            }
        }
        grouped.ordinary = grouped.recognised_as_ordinary();
        Ok(grouped)
    }

    fn read_groups(&mut self, path: &Path, location: &Location) -> Result<()> {
        let (grouping, fields) = GroupsFile::read(path)?;
        let mut fields = Fields(fields, path);
        let hash: Option<String> = fields.take("vocab_hash")?;
        if grouping.vocab_size() != self.vocab_size()
            || hash.is_some_and(|hash| hash != self.tokenizer.vocab_hash())
        {
            let sizes = format!("{} tokens against {}", grouping.vocab_size(), self.vocab_size());
            let advice = "restore the matching files, or train again";
            return Err(Error::in_file(
                path,
                format!("belongs to another vocabulary than {TOKENIZER_FILE} ({sizes}); {advice}"),
            ));
        }
        self.grouping = grouping;

        if let Some(special) = fields.take("special_tokens")? {
            self.special_tokens = special;
        }
        if !matches!(self.special_tokens.len(), 0 | 3)
            || self.special_tokens.iter().any(|token| self.token_to_id(token).is_none())
        {
            return Err(files::damaged(
                path,
                "special_tokens must be three tokens of the vocabulary, or none",
            ));
        }
        // grouptok does not list them: they are the other reserved tokens.
        self.additional_tokens = fields.take("additional_tokens")?.unwrap_or_else(|| {
            let added = self.tokenizer.added_tokens().iter().map(|token| token.content.clone());
            added.filter(|token| !self.special_tokens.contains(token)).collect()
        });

        self.token_language = fields.take("token_language")?.unwrap_or_default();
        self.modifier_translations = fields.take("modifier_translations")?.unwrap_or_default();
        self.settings = fields.take::<Map<_, _>>("settings")?.map_or(Value::Null, Value::Object);
        // A file of counts that this save does not list is left over from another.
        let saved_files: Vec<String> = fields.take("files")?.unwrap_or_default();
        if let Some(counts) =
            location.local(COUNTS_FILE).filter(|_| saved_files.iter().any(|name| name == COUNTS_FILE))
        {
            self.counts = Counts::Saved(std::path::absolute(&counts).map_err(Error::io(&counts))?);
        }
        Ok(())
    }

    /// The files that [`save_pretrained`](Self::save_pretrained) writes, with or without the link counts.
    pub fn snapshot(&self, with_counts: bool) -> Result<Snapshot> {
        let mut saved: Snapshot = vec![
            (TOKENIZER_FILE.into(), self.tokenizer.to_json().into()),
            self.transformers.config_file(&self.tokenizer, &self.special_tokens),
        ];
        match &self.counts {
            Counts::Held(counts) if with_counts => saved.push((COUNTS_FILE.into(), counts.to_json().into())),
            Counts::Saved(path) if with_counts && path.exists() => {
                saved.push((COUNTS_FILE.into(), std::fs::read(path).map_err(Error::io(path))?))
            }
            _ => {}
        }
        saved.extend(self.transformers.carried_files());
        for (name, bytes) in self.tokenizer.companion_files() {
            if saved.iter().all(|(carried, _)| *carried != name) {
                saved.push((name, bytes));
            }
        }
        saved.extend(self.new_tokens.clone().map(|list| (NEW_TOKENS_FILE.into(), list.into())));
        saved.push((GROUPS_FILE.into(), self.groups_json(&saved).into()));
        Ok(saved)
    }

    fn groups_json(&self, other_files: &Snapshot) -> String {
        let mut readable = Map::new();
        for (group, members) in
            self.grouping.groups().iter().enumerate().filter(|(_, members)| members.len() > 1)
        {
            readable.insert(group.to_string(), members.iter().map(|&id| self.id_to_token(id)).collect());
        }
        let fields = [
            ("special_tokens", json!(self.special_tokens)),
            ("additional_tokens", json!(self.additional_tokens)),
            ("vocab_hash", json!(self.tokenizer.vocab_hash())),
            ("settings", self.settings.clone()),
            ("files", other_files.iter().map(|(name, _)| name.as_str()).collect()),
            ("token_language", (0..self.vocab_size() as u32).map(|id| self.token_language(id)).collect()),
            ("modifier_translations", json!(self.modifier_translations)),
            ("groups", readable.into()),
        ];
        GroupsFile::to_json(
            &self.grouping,
            fields.into_iter().map(|(key, value)| (key.to_owned(), value)).collect(),
        )
    }

    /// Loads what [`snapshot`](Self::snapshot) gave, without the link counts.
    pub fn from_snapshot(snapshot: &Snapshot) -> Result<Self> {
        let folder = tempfile::tempdir().map_err(Error::io(std::env::temp_dir()))?;
        for (name, bytes) in snapshot.iter().filter(|(name, _)| name != COUNTS_FILE) {
            let path = folder.path().join(Path::new(name).file_name().unwrap_or_default());
            std::fs::write(&path, bytes).map_err(Error::io(&path))?;
        }
        Self::from_pretrained(folder.path())
    }

    /// Saves into `folder` as one step: a failed or killed save leaves the old files whole.
    pub fn save_pretrained(&self, folder: impl AsRef<Path>) -> Result<()> {
        let (folder, saved) = (folder.as_ref(), self.snapshot(true)?);
        let earlier: Value = files::read_json(&output::saved_file(folder, GROUPS_FILE)).unwrap_or_default();
        let listed = earlier["files"].as_array().into_iter().flatten().filter_map(Value::as_str);
        let mut stale: Vec<&str> =
            listed.filter(|name| OWN_FILES.contains(name) || CARRIED_FILES.contains(name)).collect();
        stale.retain(|name| saved.iter().all(|(own, _)| own != name));
        // The list of new tokens stays true for as long as the vocabulary does.
        stale.retain(|&name| name != NEW_TOKENS_FILE || earlier["vocab_hash"] != self.tokenizer.vocab_hash());
        output::save_together(folder, &saved, &stale)
    }
}

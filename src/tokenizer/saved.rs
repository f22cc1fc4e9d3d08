//! A grouped tokenizer's folder.

use std::path::Path;

use kintok_base::error::{Error, Result};
use kintok_base::folder::Folder;
use kintok_base::progress::Progress;
use kintok_base::{files, output};
use kintok_vocab::Tokenizer;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::GroupedTokenizer;
use super::transformers::{CARRIED_FILES, CONFIG_FILE, TransformersFiles};
use crate::grouping::{GROUPS_FILE, GroupsFile};

const TOKENIZER_FILE: &str = "tokenizer.json";
pub(super) const COUNTS_FILE: &str = "link-counts.json";
pub(super) const NEW_TOKENS_FILE: &str = "new-tokens.json";
/// The files that only some kinds of tokenizer write. A save removes any that the previous save listed and that
/// it does not write again.
const OWN_FILES: [&str; 6] =
    [COUNTS_FILE, "vocab.txt", "tokenizer.model", "modifiers.json", "regex_pattern.txt", NEW_TOKENS_FILE];

/// The name and content of each file of a saved tokenizer.
pub type Snapshot = Vec<(String, Vec<u8>)>;

/// The keys of `groups.json` besides the groups.
struct Fields<'a>(Map<String, Value>, &'a Path);

impl Fields<'_> {
    fn take<T: DeserializeOwned>(&mut self, key: &str) -> Result<Option<T>> {
        serde_json::from_value(self.0.remove(key).unwrap_or_default())
            .map_err(|error| files::damaged(self.1, format!("{key}: {error}")))
    }
}

fn find_folder(name: &Path, progress: &Progress) -> Result<Box<dyn Folder>> {
    #[cfg(feature = "train")]
    return kintok_corpus::hub::find(name, progress);
    #[cfg(not(feature = "train"))]
    {
        let _ = progress;
        Ok(Box::new(kintok_base::folder::LocalFolder::at(name)?))
    }
}

/// Whether `name` refers to a whole folder. The files beside a lone `.model` or `vocab.txt` may be unrelated to
/// it.
fn is_whole(name: &Path) -> bool {
    !name.is_file() || name.ends_with(TOKENIZER_FILE)
}

impl GroupedTokenizer {
    /// Every name that a save may write.
    pub fn file_names() -> impl Iterator<Item = &'static str> {
        [TOKENIZER_FILE, CONFIG_FILE, GROUPS_FILE].into_iter().chain(OWN_FILES).chain(CARRIED_FILES)
    }

    /// Loads a saved folder, grouptok's too, or a Hub model that has the same files.
    pub fn from_pretrained(name: impl AsRef<Path>) -> Result<Self> {
        let name = name.as_ref();
        let progress = Progress::default();
        // No Hub model without an owner has groups, so such a name must be a mistyped folder.
        let is_unowned = name.components().count() == 1 && !name.exists();
        if is_unowned || find_folder(name, &progress)?.optional(GROUPS_FILE)?.is_none() {
            return Err(Error::missing(
                name.join(GROUPS_FILE),
                "no such file; name a folder that train wrote",
            ));
        }
        Self::open(name, &progress)
    }

    /// Loads any tokenizer, from a folder, a file or the Hub. Without `groups.json` each token is its own group.
    pub fn open(name: impl AsRef<Path>, progress: &Progress) -> Result<Self> {
        let name = name.as_ref();
        let folder = find_folder(name, progress)?;
        let mut grouped = Self::new(Tokenizer::load(name, folder.as_ref())?);
        grouped.read_settings(name, folder.as_ref())?;
        if !is_whole(name) {
            return Ok(grouped);
        }

        match folder.optional(GROUPS_FILE)? {
            Some(path) => grouped.read_groups(&path, folder.as_ref())?,
            None if folder.local(COUNTS_FILE).is_some() => {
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
        Ok(grouped)
    }

    /// Wraps `tokenizer` without groups, taking the transformers settings from the folder of `name`.
    pub fn with_settings_of(tokenizer: Tokenizer, name: &Path, progress: &Progress) -> Result<Self> {
        let folder = find_folder(name, progress)?;
        let mut grouped = Self::new(tokenizer);
        grouped.read_settings(name, folder.as_ref())?;
        if let Some(path) = folder.local(GROUPS_FILE) {
            // The groups are not wanted, so a damaged file is no obstacle.
            let mut saved: Value = files::read_json(&path).unwrap_or_default();
            grouped.additional_tokens =
                serde_json::from_value(saved["additional_tokens"].take()).unwrap_or_default();
        }
        Ok(grouped)
    }

    fn read_settings(&mut self, name: &Path, folder: &dyn Folder) -> Result<()> {
        if is_whole(name) {
            self.transformers = TransformersFiles::read(folder)?;
        }
        self.special_tokens = self.transformers.special_tokens(&self.tokenizer);
        self.ordinary = self.recognised_as_ordinary();
        Ok(())
    }

    fn read_groups(&mut self, path: &Path, folder: &dyn Folder) -> Result<()> {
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
        self.ordinary = self.recognised_as_ordinary();

        // A file that `groups.json` does not list is left over from an earlier save, and is ignored.
        let listed: Vec<String> = fields.take("files")?.unwrap_or_default();
        for (name, text) in [(COUNTS_FILE, &mut self.counts), (NEW_TOKENS_FILE, &mut self.new_tokens)] {
            if listed.iter().any(|listed| listed == name)
                && let Some(path) = folder.optional(name)?
            {
                *text = Some(files::read_text(&path)?.into());
            }
        }
        Ok(())
    }

    /// The files that [`save_pretrained`](Self::save_pretrained) writes.
    pub fn snapshot(&self) -> Snapshot {
        let mut saved: Snapshot = vec![
            (TOKENIZER_FILE.into(), self.tokenizer.to_json().into()),
            self.transformers.config_file(&self.tokenizer, &self.special_tokens),
        ];
        saved.extend(self.counts.as_ref().map(|counts| (COUNTS_FILE.into(), counts.as_bytes().into())));
        saved.extend(self.transformers.carried_files());
        for (name, bytes) in self.tokenizer.companion_files() {
            if saved.iter().all(|(carried, _)| *carried != name) {
                saved.push((name, bytes));
            }
        }
        saved.extend(self.new_tokens.as_ref().map(|list| (NEW_TOKENS_FILE.into(), list.as_bytes().into())));
        saved.push((GROUPS_FILE.into(), self.groups_json(&saved).into()));
        saved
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

    /// Loads what [`snapshot`](Self::snapshot) gave.
    pub fn from_snapshot(snapshot: &Snapshot) -> Result<Self> {
        let folder = tempfile::tempdir().map_err(Error::io(std::env::temp_dir()))?;
        for (name, bytes) in snapshot {
            let path = folder.path().join(Path::new(name).file_name().unwrap_or_default());
            std::fs::write(&path, bytes).map_err(Error::io(&path))?;
        }
        Self::from_pretrained(folder.path())
    }

    /// Saves into `folder` as one step: a failed or killed save leaves the old files whole.
    pub fn save_pretrained(&self, folder: impl AsRef<Path>) -> Result<()> {
        let folder = folder.as_ref();
        let model: Value = files::read_json(&folder.join("config.json")).unwrap_or_default();
        if model["model_type"] == "qwen2" && !self.tokenizer.has_split("qwen") {
            let advice = "save it in a folder of its own, or train it with `pretokenizer` qwen, or extend it with `keep_split`";
            return Err(Error::in_file(
                folder,
                format!(
                    "holds a qwen2 model, beside which transformers would give this tokenizer Qwen's split; {advice}"
                ),
            ));
        }
        let saved = self.snapshot();
        let earlier: Value = files::read_json(&output::saved_file(folder, GROUPS_FILE)).unwrap_or_default();
        let listed = earlier["files"].as_array().into_iter().flatten().filter_map(Value::as_str);
        let mut stale: Vec<&str> =
            listed.filter(|name| OWN_FILES.contains(name) || CARRIED_FILES.contains(name)).collect();
        stale.retain(|name| saved.iter().all(|(written, _)| written != name));

        output::save_together(folder, &saved, &stale)
    }
}

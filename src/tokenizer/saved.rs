//! A grouped tokenizer's folder.

use std::path::Path;

use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::{Counts, GroupedTokenizer};
use crate::grouping::{GROUPS_FILE, GroupsFile};
use crate::hub::Location;
use crate::{Error, Progress, Result, Tokenizer, files};

const TOKENIZER_FILE: &str = "tokenizer.json";
const CONFIG_FILE: &str = "tokenizer_config.json";
const COUNTS_FILE: &str = "link-counts.json";
const ROLES: [&str; 3] = ["pad_token", "bos_token", "eos_token"];
pub const VOCABULARY_FILES: [&str; 2] = ["vocab.json", "merges.txt"];
/// What an existing tokenizer brings along unchanged.
const CARRIED_FILES: [&str; 4] =
    ["special_tokens_map.json", "chat_template.jinja", VOCABULARY_FILES[0], VOCABULARY_FILES[1]];
/// What only some kinds of tokenizer write. One that an earlier save lists is removed once it is stale.
const OWN_FILES: [&str; 6] =
    [COUNTS_FILE, "vocab.txt", "tokenizer.model", "modifiers.json", "regex_pattern.txt", "new-tokens.json"];

/// The name and content of each file of a saved tokenizer.
pub type Snapshot = Vec<(String, Vec<u8>)>;

pub fn location(name: &Path) -> Result<Location> {
    if name.is_file() { Ok(Location::Folder(name.with_file_name(""))) } else { Location::find(name) }
}

fn field<T: DeserializeOwned>(fields: &mut Map<String, Value>, key: &str, path: &Path) -> Result<Option<T>> {
    serde_json::from_value(fields.remove(key).unwrap_or_default())
        .map_err(|error| files::damaged(path, format!("{key}: {error}")))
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
        let is_whole = !name.is_file() || name.ends_with(TOKENIZER_FILE);
        if is_whole {
            grouped.adopt_files(&location, false, progress)?;
        }
        if grouped.special_tokens.is_empty() {
            grouped.guess_roles();
        }
        if let Some(path) = location.optional(GROUPS_FILE, progress).filter(|_| is_whole) {
            grouped.read_groups(&path, &location)?;
        }
        Ok(grouped)
    }

    fn read_groups(&mut self, path: &Path, location: &Location) -> Result<()> {
        let (grouping, mut fields) = GroupsFile::read(path)?;
        let hash: Option<String> = field(&mut fields, "vocab_hash", path)?;
        if grouping.vocab_size() != self.vocab_size()
            || hash.is_some_and(|hash| hash != self.tokenizer.vocab_hash())
        {
            let sizes = format!("{} tokens against {}", grouping.vocab_size(), self.vocab_size());
            return Err(Error::in_file(
                path,
                format!(
                    "belongs to another vocabulary than {TOKENIZER_FILE} ({sizes}); restore the matching files, or train again"
                ),
            ));
        }
        self.grouping = grouping;
        if let Some(special) = field(&mut fields, "special_tokens", path)? {
            self.special_tokens = special;
        }
        let others = || {
            self.tokenizer
                .reserved()
                .filter_map(|(id, _)| self.id_to_token(id))
                .map(String::from)
                .filter(|token| !self.special_tokens.contains(token))
                .collect()
        };
        self.additional_tokens = field(&mut fields, "additional_tokens", path)?.unwrap_or_else(others);
        if !matches!(self.special_tokens.len(), 0 | 3)
            || self.special_tokens.iter().any(|token| self.token_to_id(token).is_none())
        {
            return Err(files::damaged(
                path,
                "special_tokens must be three tokens of the vocabulary, or none",
            ));
        }
        self.token_language = field(&mut fields, "token_language", path)?.unwrap_or_default();
        self.modifier_translations = field(&mut fields, "modifier_translations", path)?.unwrap_or_default();
        self.settings = field::<Map<_, _>>(&mut fields, "settings", path)?.map_or(Value::Null, Value::Object);
        if field::<Vec<String>>(&mut fields, "files", path)?
            .is_some_and(|names| names.iter().any(|name| name == COUNTS_FILE))
        {
            self.counts = location
                .local(COUNTS_FILE)
                .and_then(|path| std::path::absolute(path).ok())
                .map_or(Counts::None, Counts::Saved);
        }
        Ok(())
    }

    /// Takes over an existing tokenizer's settings for transformers, and its special tokens.
    pub(super) fn adopt_files(
        &mut self,
        location: &Location,
        guesses: bool,
        progress: &Progress,
    ) -> Result<()> {
        if let Some(path) = location.optional(CONFIG_FILE, progress) {
            self.hf_config = files::read_json(&path)?;
        }
        if matches!(location, Location::Folder(_)) {
            let read = |name: &&str| {
                Some(files::read_text(&location.local(name)?).map(|text| ((*name).to_owned(), text)))
            };
            self.carried = CARRIED_FILES.iter().filter_map(read).collect::<Result<_>>()?;
        }
        let named = |role: &str| {
            let token = self.hf_config.get(role)?;
            token.as_str().or(token["content"].as_str()).filter(|token| self.token_to_id(token).is_some())
        };
        match named("eos_token") {
            Some(end) => self.special_tokens = ROLES.map(|role| named(role).unwrap_or(end).to_owned()).into(),
            None if guesses => self.guess_roles(),
            None => {}
        }
        Ok(())
    }

    /// Older Hub models leave their special tokens to their class in transformers, but name them by custom.
    fn guess_roles(&mut self) {
        let find = |names: &[&'static str]| {
            names
                .iter()
                .copied()
                .find(|name| self.token_to_id(name).is_some_and(|id| self.tokenizer.is_reserved(id)))
        };
        if let Some(end) = find(&["</s>", "[SEP]", "<|im_end|>", "<|endoftext|>"]) {
            let (pad, start) =
                (find(&["<pad>", "[PAD]", "<|endoftext|>"]), find(&["<s>", "[CLS]", "<|im_start|>"]));
            self.special_tokens = [pad.unwrap_or(end), start.unwrap_or(end), end].map(String::from).into();
        }
    }

    pub(super) fn name_roles(&mut self) {
        self.hf_config.extend(
            ROLES.iter().zip(&self.special_tokens).map(|(role, token)| ((*role).to_owned(), json!(token))),
        );
    }

    fn config_json(&self) -> String {
        let mut config = self.hf_config.clone();
        let defaults = [
            ("tokenizer_class", json!("PreTrainedTokenizerFast")),
            ("clean_up_tokenization_spaces", json!(false)),
            ("added_tokens_decoder", self.tokenizer.added_tokens_json()),
        ];
        let roles = ROLES.into_iter().zip(self.special_tokens.iter().map(|token| json!(token)));
        for (key, value) in defaults.into_iter().chain(roles) {
            config.entry(key).or_insert(value);
        }
        format!("{:#}\n", Value::Object(config))
    }

    /// The files that [`save_pretrained`](Self::save_pretrained) writes, with or without the link counts.
    pub fn snapshot(&self, with_counts: bool) -> Result<Snapshot> {
        self.snapshot_with(with_counts, Snapshot::new())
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

    fn snapshot_with(&self, with_counts: bool, more: Snapshot) -> Result<Snapshot> {
        let mut saved: Snapshot = vec![
            (TOKENIZER_FILE.into(), self.tokenizer.to_json().into()),
            (CONFIG_FILE.into(), self.config_json().into()),
        ];
        let counts = match &self.counts {
            Counts::Held(counts) if with_counts => Some(counts.to_json().into_bytes()),
            Counts::Saved(path) if with_counts && path.exists() => {
                Some(std::fs::read(path).map_err(Error::io(path))?)
            }
            _ => None,
        };
        let carried = self.carried.iter().map(|(name, text)| (name.clone(), text.clone().into_bytes()));
        for (name, bytes) in counts
            .map(|counts| (COUNTS_FILE.to_owned(), counts))
            .into_iter()
            .chain(carried)
            .chain(self.tokenizer.companion_files())
            .chain(more)
        {
            if saved.iter().all(|(earlier, _)| *earlier != name) {
                saved.push((name, bytes));
            }
        }
        let tokens =
            |members: &Vec<u32>| json!(Vec::from_iter(members.iter().map(|&id| self.id_to_token(id))));
        let groups = self.grouping.groups().iter().enumerate().filter(|(_, members)| members.len() > 1);
        let extra = [
            ("special_tokens", json!(self.special_tokens)),
            ("additional_tokens", json!(self.additional_tokens)),
            ("vocab_hash", json!(self.tokenizer.vocab_hash())),
            ("settings", self.settings.clone()),
            ("files", json!(Vec::from_iter(saved.iter().map(|(name, _)| name)))),
            (
                "token_language",
                json!(Vec::from_iter((0..self.vocab_size() as u32).map(|id| self.token_language(id)))),
            ),
            ("modifier_translations", json!(self.modifier_translations)),
            (
                "groups",
                Value::Object(groups.map(|(group, members)| (group.to_string(), tokens(members))).collect()),
            ),
        ];
        let extra = extra.into_iter().map(|(key, value)| (key.to_owned(), value)).collect();
        saved.push((GROUPS_FILE.into(), GroupsFile::to_json(&self.grouping, extra).into()));
        Ok(saved)
    }

    /// Saves into `folder` as one step: a failed or killed save leaves the old files whole.
    pub fn save_pretrained(&self, folder: impl AsRef<Path>) -> Result<()> {
        self.save_with(folder.as_ref(), Snapshot::new())
    }

    pub(crate) fn save_with(&self, folder: &Path, more: Snapshot) -> Result<()> {
        let saved = self.snapshot_with(true, more)?;
        let earlier: Value = files::read_json(&files::saved_file(folder, GROUPS_FILE)).unwrap_or_default();
        files::save_together(folder, &saved)?;
        // The list of new tokens stays true for as long as the vocabulary does.
        let is_current = |name: &str| {
            saved.iter().any(|(own, _)| own == name)
                || (name == "new-tokens.json" && earlier["vocab_hash"] == self.tokenizer.vocab_hash())
        };
        let listed = earlier["files"].as_array().into_iter().flatten().filter_map(Value::as_str);
        for stale in listed
            .filter(|name| (OWN_FILES.contains(name) || CARRIED_FILES.contains(name)) && !is_current(name))
        {
            // The user may have removed it already.
            let _ = std::fs::remove_file(folder.join(stale));
        }
        Ok(())
    }
}

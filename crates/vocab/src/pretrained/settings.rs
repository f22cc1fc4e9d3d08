//! Applies a folder's settings to its `tokenizer.json`, as transformers does when it loads the folder.

use kintok_base::error::Result;
use kintok_base::folder::Folder;
use serde_json::{Map, Value, json};

use super::classes::{Template, TokenizerClass};
use crate::algorithms::byte_bpe::Split;
use crate::file::{self, AddedToken};
use crate::tokenizer::Tokenizer;

pub struct Settings {
    /// `tokenizer_config.json`, with the roles of `special_tokens_map.json` where transformers would read that.
    pub config: Value,
    pub class_name: Option<String>,
    class: Option<&'static TokenizerClass>,
    /// The tokens that the folder lists beside its vocabulary, in order of id.
    listed: Vec<AddedToken>,
}

/// A special token is given as a string or as an `AddedToken` object.
fn content(token: &Value) -> Option<&str> {
    token.as_str().or(token["content"].as_str())
}

impl Settings {
    pub fn read(folder: &dyn Folder) -> Result<Self> {
        let mut config =
            Value::Object(serde_json::from_value(folder.json("tokenizer_config.json")?).unwrap_or_default());
        let mut listed = Vec::new();
        if let Some(tokens) = config["added_tokens_decoder"].as_object() {
            let token = |(id, token): (&String, &Value)| {
                Some(AddedToken { id: id.parse().ok()?, ..serde_json::from_value(token.clone()).ok()? })
            };
            listed.extend(tokens.iter().filter_map(token));
        } else {
            for (role, token) in folder.json("special_tokens_map.json")?.as_object().into_iter().flatten() {
                config[role] = token.clone();
            }
            let roles = config
                .as_object()
                .into_iter()
                .flatten()
                .filter(|(key, _)| key.ends_with("_token"))
                .map(|(_, token)| token);
            let special = Vec::from_iter(
                roles
                    .chain(config["additional_special_tokens"].as_array().into_iter().flatten())
                    .filter_map(content),
            );
            for (token, id) in folder.json("added_tokens.json")?.as_object().into_iter().flatten() {
                let special = special.contains(&token.as_str());
                listed.extend(id.as_u64().map(|id| AddedToken {
                    normalized: !special,
                    ..AddedToken::new(id as u32, token, special)
                }));
            }
        }
        listed.sort_by_key(|token| token.id);
        let model =
            if config["tokenizer_class"].is_string() { Value::Null } else { folder.json("config.json")? };
        let class_name = TokenizerClass::name_for(&config, &model);
        Ok(Self { class: class_name.as_deref().and_then(TokenizerClass::named), class_name, config, listed })
    }

    pub fn family(&self) -> &str {
        self.class.map_or("", TokenizerClass::family)
    }

    fn flag(&self, name: &str, default: bool) -> bool {
        self.config[name].as_bool().unwrap_or(default)
    }

    /// The token of a role such as `cls_token`.
    fn role(&self, role: &str) -> Option<&str> {
        let default = self
            .class
            .and_then(|class| class.roles.iter().find(|(name, _)| *name == role))
            .map(|(_, token)| *token);
        self.config.get(role).map_or(default, content)
    }

    fn template(&self) -> Template {
        self.class.map_or(Template::Ends { adds_bos: false }, |class| class.template)
    }

    /// The class's post-processor, where `id_of` looks a token up.
    fn post_processor(&self, id_of: &dyn Fn(&str) -> Option<u32>) -> Value {
        let (before, after, between): (&[&str], &[&str], &[&str]) = match self.template() {
            Template::Bert => (&["cls_token"], &["sep_token"], &[]),
            Template::Roberta => (&["cls_token"], &["sep_token"], &["sep_token"]),
            Template::T5 => (&[], &["eos_token"], &[]),
            Template::Ends { adds_bos } => {
                let before: &[&str] = if self.flag("add_bos_token", adds_bos) { &["bos_token"] } else { &[] };
                (before, if self.flag("add_eos_token", false) { &["eos_token"] } else { &[] }, before)
            }
            Template::Other => return Value::Null,
        };
        let mut special = Map::new();
        let mut marks = |roles: &[&str], type_id: u32| {
            let customary = |role: &str| {
                Some(if role == "bos_token" { "<s>" } else { "</s>" }).filter(|_| self.class.is_none())
            };
            let tokens = roles
                .iter()
                .filter_map(|role| self.role(role).or(customary(role)))
                .filter_map(|token| Some((token, id_of(token)?)));
            let marks = tokens.map(|(token, id)| {
                special.insert(token.into(), json!({"id": token, "ids": [id], "tokens": [token]}));
                json!({"SpecialToken": {"id": token, "type_id": type_id}})
            });
            Vec::from_iter(marks)
        };
        let text = |name: &str, type_id: u32| vec![json!({"Sequence": {"id": name, "type_id": type_id}})];
        let second = u32::from(matches!(self.template(), Template::Bert | Template::Ends { .. }));
        let single = [marks(before, 0), text("A", 0), marks(after, 0)].concat();
        let pair = [single.clone(), marks(between, second), text("B", second), marks(after, second)].concat();
        if special.is_empty() {
            return Value::Null;
        }
        json!({"type": "TemplateProcessing", "single": single, "pair": pair, "special_tokens": special})
    }

    /// The normalizers that the class puts before SentencePiece's own.
    fn first_normalizers(&self) -> Vec<Value> {
        let (is_albert, named) = (self.family() == "Albert", |name: &str| json!({"type": name}));
        let mut steps = Vec::new();
        if is_albert {
            steps.extend([file::replace("``", "\""), file::replace("''", "\"")]);
            steps.extend(
                ["NFKD", "StripAccents"].map(named).into_iter().filter(|_| !self.flag("keep_accents", false)),
            );
        }
        let lowercases = (is_albert || self.family() == "DebertaV2") && self.flag("do_lower_case", is_albert);
        steps.extend(lowercases.then(|| named("Lowercase")));
        steps
    }

    /// Adds to `json`, which was converted from a folder's older files, what those leave to the class.
    pub fn complete(&self, json: &str) -> anyhow::Result<String> {
        let (mut file, tokens): (Value, _) =
            (serde_json::from_str(json)?, serde_json::from_str::<file::File>(json)?.tokens()?);
        let mut added: Vec<AddedToken> = serde_json::from_value(file["added_tokens"].take())?;
        let mut size = tokens.len() as u32;
        if self.family() == "T5" {
            let sentinels = (0..self.config["extra_ids"].as_u64().unwrap_or(100))
                .rev()
                .map(|number| format!("<extra_id_{number}>"));
            for sentinel in sentinels.filter(|sentinel| {
                tokens.id(sentinel).is_none() && self.listed.iter().all(|token| token.content != *sentinel)
            }) {
                added.push(AddedToken::new(size, &sentinel, true));
                size += 1;
            }
        }
        for token in &self.listed {
            added.retain(|other| other.content != token.content);
            added.push(token.clone());
            size = size.max(token.id + 1);
        }
        for token in
            self.class.into_iter().flat_map(|class| class.roles).filter_map(|(role, _)| self.role(role))
        {
            if added.iter().all(|other| other.content != token) {
                let id = tokens.id(token).unwrap_or(size);
                size = size.max(id + 1);
                added.push(AddedToken { lstrip: token == "<mask>", ..AddedToken::new(id, token, true) });
            }
        }
        added.sort_by_key(|token| token.id);
        file["post_processor"] = self.post_processor(&|token| {
            added.iter().find(|other| other.content == token).map(|other| other.id).or(tokens.id(token))
        });
        file["added_tokens"] = json!(added);

        if self.family() == "Qwen2" {
            (file["normalizer"], file["pre_tokenizer"]) =
                (json!({"type": "NFC"}), Split::named("qwen").expect("it is built in").to_json());
        }
        let first = self.first_normalizers();
        if let Some(steps) = file.pointer_mut("/normalizer/normalizers").and_then(Value::as_array_mut) {
            steps.splice(..0, first);
        }
        Ok(file.to_string())
    }

    /// The `tokenizer.json` of `tokenizer` with the settings that overrule it, or `None` if they agree with it.
    pub fn overrule(&self, tokenizer: &Tokenizer) -> Option<String> {
        let mut changes = Vec::new();
        let missing =
            Vec::from_iter(self.listed.iter().filter(|token| {
                !token.content.is_empty() && tokenizer.token_to_id(&token.content).is_none()
            }));
        if !missing.is_empty() {
            changes.push((
                "added_tokens",
                json!(Vec::from_iter(tokenizer.added_tokens().iter().chain(missing))),
            ));
        }
        match self.family() {
            "Bert" | "DistilBert" | "MPNet"
                if self.config.get("do_lower_case").or(self.config.get("strip_accents")).is_some() =>
            {
                let saved = tokenizer.file().normalizer;
                let mut wanted = saved.clone();
                for (setting, field) in [
                    ("do_lower_case", "lowercase"),
                    ("strip_accents", "strip_accents"),
                    ("tokenize_chinese_chars", "handle_chinese_chars"),
                ] {
                    if let Some(value) =
                        self.config[setting].as_bool().filter(|_| saved["type"] == "BertNormalizer")
                    {
                        wanted[field] = value.into();
                    }
                }
                changes.extend((wanted != saved).then_some(("normalizer", wanted)));
            }
            "GPT2" | "GPTNeoX" | "Roberta" | "Deberta" if self.flag("add_prefix_space", false) => {
                let mut split = tokenizer.file().pre_tokenizer;
                if split["type"] == "ByteLevel" && split["add_prefix_space"].take() != true {
                    split["add_prefix_space"] = true.into();
                    changes.push(("pre_tokenizer", split));
                }
            }
            _ => {}
        }
        if changes.is_empty() {
            return None;
        }
        let mut file: Value = serde_json::from_str(tokenizer.to_json()).ok()?;
        changes.into_iter().for_each(|(key, value)| file[key] = value);
        Some(format!("{file:#}"))
    }
}

//! The files by which transformers configures a tokenizer. A published tokenizer must behave the same in
//! transformers after kintok has saved it.

use kintok_base::error::Result;
use kintok_base::files;
use kintok_base::folder::Folder;
use kintok_vocab::{Tokenizer, TokenizerClass};
use serde_json::{Map, Value, json};

const DEFAULT_MAX_LENGTH: u64 = 131_072;
pub(super) const CONFIG_FILE: &str = "tokenizer_config.json";
const ROLES_FILE: &str = "special_tokens_map.json";
const TEMPLATE_FILE: &str = "chat_template.jinja";
const VOCABULARY_FILES: [&str; 2] = ["vocab.json", "merges.txt"];
/// The files of an existing tokenizer that are copied unchanged.
pub(super) const CARRIED_FILES: [&str; 4] =
    [ROLES_FILE, TEMPLATE_FILE, VOCABULARY_FILES[0], VOCABULARY_FILES[1]];
const ROLES: [&str; 3] = ["pad_token", "bos_token", "eos_token"];

const NAMED_TEMPLATES: &str = "additional_chat_templates/";
#[cfg(feature = "train")]
const GENERIC_CLASSES: [&str; 3] = ["PreTrainedTokenizerFast", "PreTrainedTokenizer", "TokenizersBackend"];

/// The conventional spellings of special tokens other than pad, bos and eos, for a tokenizer whose config names
/// none.
const CUSTOMARY_ROLES: [(&str, &[&str]); 4] = [
    ("unk_token", &["<unk>", "[UNK]"]),
    ("mask_token", &["<mask>", "[MASK]"]),
    ("cls_token", &["[CLS]"]),
    ("sep_token", &["[SEP]"]),
];

#[derive(Debug, Clone, Default)]
pub(super) struct TransformersFiles {
    config: Map<String, Value>,
    carried: Vec<(String, String)>,
    /// Whether the tokenizer was converted from older files.
    is_converted: bool,
}

/// Reads a special token, which the config gives as a string or as an `AddedToken` object.
fn content(token: &Value) -> Option<&str> {
    token.as_str().or(token["content"].as_str())
}

/// The model's inputs. Without this setting, transformers 4 gives every model `token_type_ids`.
fn input_names(has_type_ids: bool) -> Value {
    ["input_ids", "token_type_ids", "attention_mask"]
        .into_iter()
        .filter(|name| has_type_ids || *name != "token_type_ids")
        .collect()
}

fn first_reserved<'a>(tokenizer: &Tokenizer, names: &[&'a str]) -> Option<&'a str> {
    names.iter().copied().find(|name| tokenizer.token_to_id(name).is_some_and(|id| tokenizer.is_reserved(id)))
}

impl TransformersFiles {
    pub fn read(folder: &dyn Folder) -> Result<Self> {
        let mut read = Self::default();
        if let Some(path) = folder.optional(CONFIG_FILE)? {
            read.config = files::read_json(&path)?;
        }
        // `tokenizer.json` holds the vocabulary too, so those files are not worth a download.

        for name in
            CARRIED_FILES.into_iter().filter(|name| !folder.is_remote() || !VOCABULARY_FILES.contains(name))
        {
            if let Some(path) = folder.optional(name)? {
                read.carried.push((name.to_owned(), files::read_text(&path)?));
            }
        }
        // transformers reads `special_tokens_map.json` only if the config has no `added_tokens_decoder`, and a
        // saved config has one.
        if !read.config.contains_key("added_tokens_decoder") {
            let roles =
                read.carried(ROLES_FILE).and_then(|text| serde_json::from_str::<Map<_, _>>(text).ok());
            for (role, tokens) in roles.unwrap_or_default() {
                let listed =
                    tokens.as_array().map(|tokens| json!(Vec::from_iter(tokens.iter().map(content))));
                read.config.insert(role, listed.unwrap_or_else(|| json!(content(&tokens))));
            }
        }
        // Older models name no class, and transformers then looks at `config.json`, which a tokenizer's folder lacks.
        if !read.config.contains_key("tokenizer_class")
            && let Some(class) = TokenizerClass::name_for(&Value::Null, &folder.json("config.json")?)
        {
            read.config.insert("tokenizer_class".into(), class.into());
        }
        read.is_converted = folder.local("tokenizer.json").is_none();
        read.gather_templates(folder)?;
        Ok(read)
    }

    /// Moves a folder's named chat templates into the config, which holds them as a list. transformers reads both forms.
    fn gather_templates(&mut self, folder: &dyn Folder) -> Result<()> {
        let Some(default) = self.carried(TEMPLATE_FILE) else { return Ok(()) };
        let mut templates = vec![json!({"name": "default", "template": default})];
        // Offline, the list of a Hub model's files may be missing, and then no named template was downloaded either.
        for file in folder.list().unwrap_or_default() {
            if let Some(name) =
                file.strip_prefix(NAMED_TEMPLATES).and_then(|name| name.strip_suffix(".jinja"))
            {
                templates
                    .push(json!({"name": name, "template": files::read_text(&folder.require(&[&file])?)?}));
            }
        }
        if templates.len() > 1 {
            self.carried.retain(|(name, _)| name != TEMPLATE_FILE);
            self.config.insert("chat_template".into(), templates.into());
        }
        Ok(())
    }

    #[cfg(feature = "train")]
    fn class_name(&self) -> Option<&str> {
        self.config.get("tokenizer_class")?.as_str().filter(|name| !GENERIC_CLASSES.contains(name))
    }

    /// The name of the class, if that builds a tokenizer from the folder's older files in a way that kintok cannot.
    #[cfg(feature = "train")]
    pub fn unknown_class(&self) -> Option<&str> {
        self.class_name().filter(|name| {
            self.is_converted && !TokenizerClass::named(name).is_some_and(TokenizerClass::is_rebuilt)
        })
    }

    fn carried(&self, name: &str) -> Option<&str> {
        self.carried.iter().find(|(file, _)| file == name).map(|(_, text)| text.as_str())
    }

    /// The pad, bos and eos tokens, or none. The eos token stands in for one that is missing.
    pub fn special_tokens(&self, tokenizer: &Tokenizer) -> Vec<String> {
        let named = ROLES.map(|role| {
            content(self.config.get(role)?).filter(|token| tokenizer.token_to_id(token).is_some())
        });
        // Older models leave their special tokens to the class, so fall back on the conventional spellings.
        let customary = [
            first_reserved(tokenizer, &["<pad>", "[PAD]", "<|endoftext|>"]),
            first_reserved(tokenizer, &["<s>", "[CLS]", "<|im_start|>", "<|begin_of_text|>"]),
            first_reserved(tokenizer, &["</s>", "[SEP]", "<|im_end|>", "<|endoftext|>", "<|end_of_text|>"]),
        ];
        match (named, customary) {
            (tokens @ [.., Some(end)], _) | (_, tokens @ [.., Some(end)]) => {
                tokens.map(|token| token.unwrap_or(end).to_owned()).into()
            }
            _ => Vec::new(),
        }
    }

    /// Whether the second of `special` starts a sequence, and is not just the eos token standing in.
    pub fn has_bos(&self, special: &[String]) -> bool {
        let [_, start, end] = special else { return false };
        match self.config.get("bos_token") {
            Some(token) => !token.is_null(),
            // GPT-2's one special token has both roles.
            None => start != end || start == "<|endoftext|>",
        }
    }

    pub fn name_roles(&mut self, special: &[String]) {
        for (role, token) in ROLES.into_iter().zip(special) {
            self.config.insert(role.into(), json!(token));
        }
    }

    pub fn chat_template(&self) -> Option<&str> {
        self.carried(TEMPLATE_FILE).or_else(|| {
            let template = self.config.get("chat_template")?;
            let default = template.as_array().into_iter().flatten().find(|named| named["name"] == "default");
            default.map_or(template, |default| &default["template"]).as_str()
        })
    }

    pub fn set_chat_template(&mut self, template: Option<&str>) {
        if template != self.chat_template() {
            self.carried.retain(|(name, _)| name != TEMPLATE_FILE);
            self.config.insert("chat_template".into(), json!(template));
        }
    }

    pub fn max_length(&self) -> u64 {
        self.config.get("model_max_length").and_then(Value::as_u64).unwrap_or(DEFAULT_MAX_LENGTH)
    }

    pub fn set_max_length(&mut self, length: u64) {
        self.config.insert("model_max_length".into(), length.into());
    }

    /// Drops files such as `vocab.txt`, which are out of date once the vocabulary has grown.
    #[cfg(feature = "train")]
    pub fn drop_vocabulary_files(&mut self) {
        self.carried.retain(|(name, _)| !VOCABULARY_FILES.contains(&name.as_str()));
    }

    /// Switches to the generic tokenizer class, after the normalizer or the pre-tokenizer has changed. A model's own
    /// class would rebuild the old one whatever `tokenizer.json` says. What the class implied is written out.
    #[cfg(feature = "train")]
    pub fn drop_class(&mut self, tokenizer: &Tokenizer, special: &[String]) {
        let Some(name) = self.class_name() else { return };
        let class = TokenizerClass::named(name);
        let mut implied = match class {
            Some(class) => {
                let present = class.roles.iter().filter(|(_, token)| tokenizer.token_to_id(token).is_some());
                present.map(|(role, token)| (*role, json!(token))).collect()
            }
            None => self.customary_roles(tokenizer, special),
        };
        // Of the classes that kintok does not know, those of BERT's kind give the model type ids.
        let is_like_bert =
            || tokenizer.start_id().is_some_and(|id| tokenizer.token_to_id("[CLS]") == Some(id));
        let has_type_ids = class.map_or_else(|| Some(is_like_bert()), |class| class.has_type_ids);
        implied.extend(has_type_ids.map(|has_type_ids| ("model_input_names", input_names(has_type_ids))));
        let sentinels = (0..)
            .map(|number| format!("<extra_id_{number}>"))
            .take_while(|token| tokenizer.token_to_id(token).is_some());
        let sentinels = Some(Vec::from_iter(sentinels))
            .filter(|tokens| !tokens.is_empty() && !self.config.contains_key("extra_special_tokens"));
        implied.extend(sentinels.map(|tokens| ("additional_special_tokens", json!(tokens))));
        implied.extend(class.is_some_and(|class| class.pads_left).then(|| ("padding_side", json!("left"))));
        for (key, value) in implied {
            self.config.entry(key).or_insert(value);
        }
        self.config.insert("tokenizer_class".into(), "PreTrainedTokenizerFast".into());
        // The generic class would apply these to the new pipeline, which has them built in already.
        self.config.retain(|key, _| !["add_prefix_space", "auto_map"].contains(&key.as_str()));
    }

    fn customary_roles(&self, tokenizer: &Tokenizer, special: &[String]) -> Vec<(&'static str, Value)> {
        let named =
            ROLES.into_iter().zip(special).filter(|(role, _)| *role != "bos_token" || self.has_bos(special));
        let mut roles = Vec::from_iter(named.map(|(role, token)| (role, json!(token))));
        for (role, names) in CUSTOMARY_ROLES {
            roles.extend(first_reserved(tokenizer, names).map(|token| (role, json!(token))));
        }
        roles
    }

    pub fn config_file(&self, tokenizer: &Tokenizer, special: &[String]) -> (String, Vec<u8>) {
        let mut config = self.config.clone();
        let mut defaults = Vec::new();
        // A tokenizer class defines its special tokens itself, including which ones it lacks.
        if !config.contains_key("tokenizer_class") {
            defaults.push(("tokenizer_class", json!("PreTrainedTokenizerFast")));
            defaults.push(("clean_up_tokenization_spaces", json!(false)));
            defaults.push(("model_input_names", input_names(false)));
            defaults.push(("model_max_length", json!(DEFAULT_MAX_LENGTH)));
        }
        defaults.push(("added_tokens_decoder", tokenizer.added_tokens_json()));
        if !config.contains_key("tokenizer_class") && !config.contains_key("eos_token") && !special.is_empty()
        {
            defaults.extend(self.customary_roles(tokenizer, special));
        }
        for (key, value) in defaults {
            config.entry(key).or_insert(value);
        }
        (CONFIG_FILE.into(), format!("{:#}\n", Value::Object(config)).into())
    }

    pub fn carried_files(&self) -> impl Iterator<Item = (String, Vec<u8>)> {
        self.carried.iter().map(|(name, text)| (name.clone(), text.clone().into_bytes()))
    }
}

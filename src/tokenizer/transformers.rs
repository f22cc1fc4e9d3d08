//! The files by which transformers configures a tokenizer. A published tokenizer must behave the same in
//! transformers after kintok has saved it.

use kintok_base::error::Result;
use kintok_base::files;
use kintok_base::folder::Folder;
use kintok_vocab::Tokenizer;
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

/// The tokenizer class for each `model_type`. Older models name no class, and transformers then looks at
/// `config.json`, which a tokenizer's folder lacks. The class determines the special tokens and the model's
/// inputs.
const CLASSES: [(&str, &[&str]); 10] = [
    ("AlbertTokenizer", &["albert"]),
    ("BertTokenizer", &["bert", "electra"]),
    ("CamembertTokenizer", &["camembert"]),
    ("DistilBertTokenizer", &["distilbert"]),
    ("GPT2Tokenizer", &["gpt2", "gpt_neo", "gptj"]),
    ("MBartTokenizer", &["mbart"]),
    ("RobertaTokenizer", &["roberta", "bart", "longformer"]),
    ("T5Tokenizer", &["t5", "mt5"]),
    ("XLMRobertaTokenizer", &["xlm-roberta", "xlm-roberta-xl"]),
    ("XLNetTokenizer", &["xlnet"]),
];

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
}

/// Reads a special token, which the config gives as a string or as an `AddedToken` object.
fn content(token: &Value) -> Option<&str> {
    token.as_str().or(token["content"].as_str())
}

fn first_reserved<'a>(tokenizer: &Tokenizer, names: &[&'a str]) -> Option<&'a str> {
    names.iter().copied().find(|name| tokenizer.token_to_id(name).is_some_and(|id| tokenizer.is_reserved(id)))
}

fn class_of(model: &Value) -> Option<&str> {
    let by_family =
        CLASSES.iter().find(|(_, families)| families.iter().any(|family| model["model_type"] == *family));
    model["tokenizer_class"].as_str().or(by_family.map(|(class, _)| *class))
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
        if !read.config.contains_key("tokenizer_class")
            && let Some(class) = class_of(&folder.json("config.json")?)
        {
            read.config.insert("tokenizer_class".into(), class.into());
        }
        Ok(read)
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
        self.carried(TEMPLATE_FILE).or_else(|| self.config.get("chat_template")?.as_str())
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

    /// Switches to the generic tokenizer class, after the pre-tokenizer has changed. A model's own class would
    /// rebuild the old pre-tokenizer whatever `tokenizer.json` says. The special tokens that the class implied
    /// are written out.
    #[cfg(feature = "train")]
    pub fn drop_class(&mut self, tokenizer: &Tokenizer, special: &[String]) {
        self.config.insert("tokenizer_class".into(), "PreTrainedTokenizerFast".into());
        for (role, token) in self.customary_roles(tokenizer, special) {
            self.config.entry(role).or_insert(token);
        }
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

//! What transformers' tokenizer classes add to a vocabulary: special tokens, a template and the model's inputs.
//!
//! A folder with only `vocab.txt`, `vocab.json` or a SentencePiece model leaves all that to its class. And once kintok
//! changes a normalizer, it must save the generic class, which implies none of it. In both cases it is written out.

use serde_json::Value;

/// A family of tokenizer classes, such as `BertTokenizer` and `BertTokenizerFast`.
#[derive(Debug, PartialEq)]
#[non_exhaustive]
pub struct TokenizerClass {
    /// The names of the classes, without `Tokenizer`, separated by spaces.
    names: &'static str,
    /// The values of `model_type` for which transformers takes the first of those, if a folder names none.
    model_types: &'static str,
    /// Each role with its default token, in the order in which transformers adds the missing ones.
    pub roles: &'static [(&'static str, &'static str)],
    pub(super) template: Template,
    /// Whether the model is given `token_type_ids`. It is `None` if transformers 4 gives them and 5 does not, as the
    /// generic class does too.
    pub has_type_ids: Option<bool>,
    /// Whether a batch is padded on the left.
    pub pads_left: bool,
}

/// The special tokens around one text A, and around a pair A and B.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Template {
    /// `cls A sep` and `cls A sep B sep`.
    Bert,
    /// `cls A sep` and `cls A sep sep B sep`.
    Roberta,
    /// `A eos` and `A eos B eos`.
    T5,
    /// `bos` before each text and `eos` after it, as `add_bos_token` and `add_eos_token` say. This is the default of the
    /// first.
    Ends { adds_bos: bool },
    /// It depends on settings that kintok does not read, so only a `tokenizer.json` will do.
    Other,
}

const BERT: &[(&str, &str)] = &[
    ("unk_token", "[UNK]"),
    ("sep_token", "[SEP]"),
    ("pad_token", "[PAD]"),
    ("cls_token", "[CLS]"),
    ("mask_token", "[MASK]"),
];
const DEBERTA: &[(&str, &str)] = &[
    ("bos_token", "[CLS]"),
    ("eos_token", "[SEP]"),
    ("unk_token", "[UNK]"),
    ("sep_token", "[SEP]"),
    ("pad_token", "[PAD]"),
    ("cls_token", "[CLS]"),
    ("mask_token", "[MASK]"),
];
const ALBERT: &[(&str, &str)] = &[
    ("bos_token", "[CLS]"),
    ("eos_token", "[SEP]"),
    ("unk_token", "<unk>"),
    ("sep_token", "[SEP]"),
    ("pad_token", "<pad>"),
    ("cls_token", "[CLS]"),
    ("mask_token", "[MASK]"),
];
const ROBERTA: &[(&str, &str)] = &[
    ("bos_token", "<s>"),
    ("eos_token", "</s>"),
    ("unk_token", "<unk>"),
    ("sep_token", "</s>"),
    ("pad_token", "<pad>"),
    ("cls_token", "<s>"),
    ("mask_token", "<mask>"),
];
const MPNET: &[(&str, &str)] = &[
    ("bos_token", "<s>"),
    ("eos_token", "</s>"),
    ("unk_token", "[UNK]"),
    ("sep_token", "</s>"),
    ("pad_token", "<pad>"),
    ("cls_token", "<s>"),
    ("mask_token", "<mask>"),
];
const XLNET: &[(&str, &str)] = &[
    ("bos_token", "<s>"),
    ("eos_token", "</s>"),
    ("unk_token", "<unk>"),
    ("sep_token", "<sep>"),
    ("pad_token", "<pad>"),
    ("cls_token", "<cls>"),
    ("mask_token", "<mask>"),
];
const T5: &[(&str, &str)] = &[("eos_token", "</s>"), ("unk_token", "<unk>"), ("pad_token", "<pad>")];
const END_OF_TEXT: &str = "<|endoftext|>";
const GPT2: &[(&str, &str)] =
    &[("bos_token", END_OF_TEXT), ("eos_token", END_OF_TEXT), ("unk_token", END_OF_TEXT)];
const QWEN: &[(&str, &str)] =
    &[("eos_token", END_OF_TEXT), ("unk_token", END_OF_TEXT), ("pad_token", END_OF_TEXT)];
const LLAMA: &[(&str, &str)] = &[("bos_token", "<s>"), ("eos_token", "</s>"), ("unk_token", "<unk>")];
const GEMMA: &[(&str, &str)] =
    &[("bos_token", "<bos>"), ("eos_token", "<eos>"), ("unk_token", "<unk>"), ("pad_token", "<pad>")];

const fn class(
    names: &'static str,
    model_types: &'static str,
    roles: &'static [(&'static str, &'static str)],
    template: Template,
) -> TokenizerClass {
    TokenizerClass {
        names,
        model_types,
        roles,
        template,
        has_type_ids: Some(matches!(template, Template::Bert)),
        pads_left: false,
    }
}

static CLASSES: [TokenizerClass; 17] = [
    class(
        "Bert Electra ConvBert MobileBert SqueezeBert",
        "bert electra convbert mobilebert squeezebert",
        BERT,
        Template::Bert,
    ),
    TokenizerClass { has_type_ids: Some(false), ..class("DistilBert", "distilbert", BERT, Template::Bert) },
    class("MPNet", "mpnet", MPNET, Template::Roberta),
    TokenizerClass { has_type_ids: None, ..class("Albert", "albert", ALBERT, Template::Bert) },
    class("DebertaV2", "deberta-v2", DEBERTA, Template::Bert),
    class("Deberta", "deberta", DEBERTA, Template::Bert),
    class("Roberta Bart Longformer LED", "roberta bart longformer led", ROBERTA, Template::Roberta),
    class("XLMRoberta", "xlm-roberta xlm-roberta-xl", ROBERTA, Template::Roberta),
    class("Camembert", "camembert", ROBERTA, Template::Other),
    class("MBart", "mbart", ROBERTA, Template::Other),
    TokenizerClass {
        has_type_ids: Some(true),
        pads_left: true,
        ..class("XLNet", "xlnet", XLNET, Template::Other)
    },
    class("T5 MT5", "t5 mt5", T5, Template::T5),
    class("GPT2", "gpt2 gpt_neo gptj", GPT2, Template::Ends { adds_bos: false }),
    class("GPTNeoX", "gpt_neox", GPT2, Template::Ends { adds_bos: false }),
    class("Qwen2", "qwen2 qwen3", QWEN, Template::Ends { adds_bos: false }),
    TokenizerClass {
        pads_left: true,
        ..class("Llama", "llama mistral", LLAMA, Template::Ends { adds_bos: true })
    },
    TokenizerClass {
        pads_left: true,
        ..class("Gemma", "gemma gemma2 gemma3_text", GEMMA, Template::Ends { adds_bos: true })
    },
];

impl TokenizerClass {
    /// The class's name for a folder with this `tokenizer_config.json` and this `config.json`.
    pub fn name_for(settings: &Value, model: &Value) -> Option<String> {
        let by_type = CLASSES
            .iter()
            .find(|class| class.model_types.split(' ').any(|listed| model["model_type"] == listed));
        let named =
            settings["tokenizer_class"].as_str().or(model["tokenizer_class"].as_str()).map(String::from);
        named.or(by_type.map(|class| format!("{}Tokenizer", class.family())))
    }

    /// The class of this name, such as `BertTokenizerFast`, if kintok knows it.
    pub fn named(name: &str) -> Option<&'static Self> {
        let name = name.trim_end_matches("Fast").strip_suffix("Tokenizer")?;
        CLASSES.iter().find(|class| class.names.split(' ').any(|listed| listed == name))
    }

    /// Whether kintok can build the class's tokenizer from its older files, without a `tokenizer.json`.
    pub fn is_rebuilt(&self) -> bool {
        self.template != Template::Other
    }

    /// The first of its names, such as `Bert`.
    pub(super) fn family(&self) -> &'static str {
        self.names.split(' ').next().unwrap_or_default()
    }
}

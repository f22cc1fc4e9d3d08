//! The pre-tokenizers, which split text into the words that merges stay inside. Each is defined by a regular
//! expression, which a saved file stores, and which `scanner.rs` implements without a regex engine.

use std::ops::RangeInclusive;

use serde_json::{Value, json};

use crate::file::{digits_pattern, isolate};

pub const NAMES: &str = "gpt2, gpt2-marks, cl100k, o200k, qwen or multilingual";

const CONTRACTIONS: &str = "'s|'t|'re|'ve|'m|'ll|'d";
const SYMBOLS: &str = r" ?[^\s\p{L}\p{N}]+";
const SPACES: &str = r"\s+(?!\S)|\s+";
/// The optional leading character of a word in cl100k and o200k.
const LEAD: &str = r"[^\r\n\p{L}\p{N}]?";
const UPPER: &str = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]";
const LOWER: &str = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]";
/// The start of the pattern for a word whose later characters may also be marks.
const LETTERS_AND: &str = r"\p{L}[\p{L}";

/// A family of pre-tokenizers that treat spaces, symbols and contractions alike.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Family {
    Gpt2,
    /// GPT-2's without English contractions, and with an apostrophe between letters inside the word.
    Multilingual,
    /// Also Llama 3's and Qwen's.
    Cl100k,
    /// GPT-4o's, which starts a new word at a capital.
    O200k,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Digits {
    /// A number is one word, with the space before it.
    Together,
    FromRight(u8),
    FromLeft(u8),
    /// SmolLM's rule: each digit is isolated first, so the text before it is split as if it ended there.
    CutOut,
}

/// The combining marks and joiners that stay with their letters.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Marks {
    None,
    All,
    /// Only the marks of the scripts that `extend` has added to the pattern.
    Only(Vec<RangeInclusive<char>>),
}

impl Marks {
    pub fn keeps(&self, mark: char) -> bool {
        match self {
            Self::None => false,
            Self::All => true,
            Self::Only(ranges) => ranges.iter().any(|range| range.contains(&mark)),
        }
    }

    /// The pattern of a run of letters.
    fn letters(&self) -> String {
        let listed = match self {
            Self::None => return r"\p{L}+".into(),
            Self::All => r"\p{M}\x{200C}\x{200D}".into(),
            Self::Only(ranges) => String::from_iter(ranges.iter().map(|range| {
                format!(r"\x{{{:04X}}}-\x{{{:04X}}}", u32::from(*range.start()), u32::from(*range.end()))
            })),
        };
        format!("{LETTERS_AND}{listed}]*")
    }

    /// The marks that `pattern` lists, if it has them as [`letters`](Self::letters) writes them.
    fn listed_in(pattern: &str) -> Option<Self> {
        let class = pattern.split_once(LETTERS_AND)?.1.split_once(']')?.0;
        let codes =
            class.split(r"\x{").skip(1).map(|code| u32::from_str_radix(code.split_once('}')?.0, 16).ok());
        let ends: Vec<char> = codes.map(|code| char::from_u32(code?)).collect::<Option<_>>()?;
        let ranges = Vec::from_iter(ends.chunks_exact(2).map(|ends| ends[0]..=ends[1]));
        ranges.iter().cloned().flatten().all(kintok_base::text::is_letter).then_some(Self::Only(ranges))
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Split {
    pub family: Family,
    pub digits: Digits,
    pub marks: Marks,
}

/// The last stage of a `pre_tokenizer`, which writes bytes as characters. It can also split as GPT-2 does.
pub fn byte_level(splits: bool) -> Value {
    json!({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true, "use_regex": splits})
}

/// The stages of a `pre_tokenizer`, without the settings that do not change its words.
fn stages(json: &Value) -> Vec<Value> {
    let listed = json["pretokenizers"].as_array().map_or(std::slice::from_ref(json), Vec::as_slice);
    let essence = |stage: &Value| match stage["type"].as_str() {
        Some("ByteLevel") if stage["add_prefix_space"] == false => byte_level(stage["use_regex"] != false),
        // Keeping the matches alone is the same as isolating them, since our patterns match all text.
        Some("Split") if stage["behavior"] == "Removed" && stage["invert"] == true => {
            isolate(stage["pattern"]["Regex"].as_str().unwrap_or_default())
        }
        _ => stage.clone(),
    };
    listed.iter().map(essence).collect()
}

/// Whether a `pre_tokenizer` is the one with this name.
pub fn is_split(json: &Value, name: &str) -> bool {
    Split::from_json(json).is_some_and(|split| Some(split) == Split::named(name))
}

impl Split {
    pub const GPT2: Self = Self { family: Family::Gpt2, digits: Digits::Together, marks: Marks::None };

    pub fn named(name: &str) -> Option<Self> {
        let (family, digits, marks) = match name.to_lowercase().as_str() {
            "gpt2" | "r50k" | "p50k" => return Some(Self::GPT2),
            "gpt2-marks" => (Family::Gpt2, Digits::Together, Marks::All),
            "cl100k" => (Family::Cl100k, Digits::FromLeft(3), Marks::None),
            "qwen" => (Family::Cl100k, Digits::FromLeft(1), Marks::None),
            "o200k" => (Family::O200k, Digits::FromLeft(3), Marks::All),
            "multilingual" => (Family::Multilingual, Digits::Together, Marks::All),
            _ => return None,
        };
        Some(Self { family, digits, marks })
    }

    /// The regular expression whose matches are the words.
    pub fn pattern(&self) -> String {
        let (letters, any_case) = (self.marks.letters(), format!("(?i:{CONTRACTIONS})"));
        let number = match self.digits {
            Digits::Together | Digits::CutOut => r" ?\p{N}+",
            Digits::FromLeft(3) => r"\p{N}{1,3}",
            Digits::FromLeft(digits) | Digits::FromRight(digits) => digits_pattern(digits),
        };
        match self.family {
            Family::Gpt2 => format!("{CONTRACTIONS}| ?{letters}|{number}|{SYMBOLS}|{SPACES}"),
            Family::Multilingual => format!(" ?{letters}(?:['’]{letters})*|{number}|{SYMBOLS}|{SPACES}"),
            Family::Cl100k => {
                format!(r"{any_case}|{LEAD}{letters}|{number}|{SYMBOLS}[\r\n]*|\s*[\r\n]+|{SPACES}")
            }
            Family::O200k => {
                let word = format!("{LEAD}{UPPER}*{LOWER}+{any_case}?|{LEAD}{UPPER}+{LOWER}*{any_case}?");
                format!(r"{word}|{number}|{SYMBOLS}[\r\n/]*|\s*[\r\n]+|{SPACES}")
            }
        }
    }

    /// The `pre_tokenizer` of a `tokenizer.json`.
    pub fn to_json(&self) -> Value {
        let mut stages = Vec::new();
        if self.digits == Digits::CutOut {
            stages.push(json!({"type": "Digits", "individual_digits": true}));
        }
        if self.pattern() == Self::GPT2.pattern() {
            stages.push(byte_level(true));
        } else {
            stages.extend([isolate(&self.pattern()), byte_level(false)]);
        }
        if stages.len() == 1 {
            stages.remove(0)
        } else {
            json!({"type": "Sequence", "pretokenizers": stages})
        }
    }

    /// The pattern of a byte-level `pre_tokenizer` that splits by just one.
    pub fn single_pattern(json: &Value) -> Option<String> {
        match &stages(json)[..] {
            [only] if *only == byte_level(true) => Some(Self::GPT2.pattern()),
            [split, last] if *last == byte_level(false) => {
                split["pattern"]["Regex"].as_str().map(String::from)
            }
            _ => None,
        }
    }

    /// Parses a `pre_tokenizer`, if it is one that the scanner implements.
    pub fn from_json(json: &Value) -> Option<Self> {
        use Digits::{CutOut, FromLeft, FromRight, Together};
        let wanted = stages(json);
        let pattern = wanted.iter().find_map(|stage| stage["pattern"]["Regex"].as_str()).unwrap_or_default();
        let families = [
            (Family::Gpt2, &[Together, FromRight(1), FromRight(3), CutOut][..]),
            (Family::Multilingual, &[Together, FromRight(1), FromRight(3)]),
            (Family::Cl100k, &[FromLeft(3), FromLeft(1), FromRight(3)]),
            (Family::O200k, &[FromLeft(3), FromLeft(1), FromRight(3)]),
        ];
        // o200k's pattern always keeps marks, so that is tried first.
        for marks in [Marks::All, Marks::None].into_iter().chain(Marks::listed_in(pattern)) {
            for (family, ways) in families {
                let mut splits = ways.iter().map(|&digits| Self { family, digits, marks: marks.clone() });
                if let Some(split) = splits.find(|split| stages(&split.to_json()) == wanted) {
                    return Some(split);
                }
            }
        }
        None
    }
}

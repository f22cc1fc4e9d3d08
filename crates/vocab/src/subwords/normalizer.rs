//! Runs the normalizers of the `tokenizers` crate on plain strings, without the alignments that make them slow.

use std::borrow::Cow;

use serde_json::Value;
use tokenizers::normalizers::Replace;
use tokenizers::pre_tokenizers::metaspace::PrependScheme;
use tokenizers::{Decoder, NormalizerWrapper};
use unicode_normalization_alignments::{self as unicode, IsNormalized, UnicodeNormalization};

use super::characters::CharacterMap;
use super::splitter::{Splitter, Words};
use crate::notation::SPACE_MARK;

enum Step {
    Characters(Box<CharacterMap>),
    /// A Unicode normal form: whether it composes, and whether it replaces compatibility characters.
    Form {
        composes: bool,
        is_compatible: bool,
    },
    /// Turns each run of spaces into one.
    Collapse,
    /// Removes one space from each end.
    TrimSpace,
    /// Removes the white space from the start, from the end, or from both.
    Strip([bool; 2]),
    Prepend(String),
    Substitute {
        from: String,
        to: String,
    },
    Regex(Replace),
}

pub struct Normalizer(Vec<Step>);

/// The normalizers in the order in which they run, each with its JSON.
fn flattened<'a>(
    normalizer: &'a NormalizerWrapper,
    json: &'a Value,
) -> Vec<(&'a NormalizerWrapper, &'a Value)> {
    match normalizer {
        NormalizerWrapper::Sequence(steps) => steps
            .as_ref()
            .iter()
            .enumerate()
            .flat_map(|(index, step)| flattened(step, &json["normalizers"][index]))
            .collect(),
        _ => vec![(normalizer, json)],
    }
}

/// Whether a step writes `▁` for spaces. Here a space stands for `▁` already, so it needs no `▁` written.
fn is_marking(json: &Value) -> bool {
    json["content"] == "▁"
        && (json["pattern"]["String"] == " "
            || [" ", r"\x20"].iter().any(|space| json["pattern"]["Regex"] == *space))
}

impl Step {
    /// The step for a normalizer that is not applied character by character.
    fn new(normalizer: &NormalizerWrapper, json: &Value) -> Option<Self> {
        use NormalizerWrapper as Kind;
        Some(match normalizer {
            Kind::NFC(_) => Self::Form { composes: true, is_compatible: false },
            Kind::NFKC(_) => Self::Form { composes: true, is_compatible: true },
            Kind::NFD(_) => Self::Form { composes: false, is_compatible: false },
            Kind::NFKD(_) => Self::Form { composes: false, is_compatible: true },
            Kind::StripNormalizer(strip) => Self::Strip([strip.strip_left, strip.strip_right]),
            Kind::Prepend(step) => Self::Prepend(step.prepend.replace(SPACE_MARK, " ")),
            Kind::Replace(step) => match (
                json["pattern"]["String"].as_str(),
                json["pattern"]["Regex"].as_str(),
                step.content.as_str(),
            ) {
                (_, Some(" {2,}"), " " | "▁") => Self::Collapse,
                (_, Some(r"\A | \z"), "") => Self::TrimSpace,
                (_, _, content) if content.contains(SPACE_MARK) => return None,
                (Some(from), _, to) if !from.is_empty() => {
                    Self::Substitute { from: from.into(), to: to.into() }
                }
                _ => Self::Regex(step.clone()),
            },
            _ => return None,
        })
    }

    fn apply<'a>(&self, text: Cow<'a, str>) -> Option<Cow<'a, str>> {
        let part = |part: &str| (part.len() < text.len()).then(|| part.to_owned());
        let changed = match self {
            _ if text.is_empty() => None,
            Self::Characters(map) => return map.apply(text),
            Self::Form { .. } if text.is_ascii() => None,
            Self::Form { composes, is_compatible } => {
                let plain = |characters: &mut dyn Iterator<Item = (char, isize)>| {
                    characters.map(|(character, _)| character).collect()
                };
                match (composes, is_compatible) {
                    (true, false) => (unicode::is_nfc_quick(text.chars()) != IsNormalized::Yes)
                        .then(|| plain(&mut text.nfc())),
                    (true, true) => (unicode::is_nfkc_quick(text.chars()) != IsNormalized::Yes)
                        .then(|| plain(&mut text.nfkc())),
                    (false, false) => Some(plain(&mut text.nfd())),
                    (false, true) => Some(plain(&mut text.nfkd())),
                }
            }
            Self::Collapse => text.contains("  ").then(|| {
                let mut previous = '\0';
                text.chars()
                    .filter(|&character| {
                        std::mem::replace(&mut previous, character) != ' ' || character != ' '
                    })
                    .collect()
            }),
            Self::TrimSpace => {
                let rest = text.strip_prefix(' ').unwrap_or(&text);
                part(rest.strip_suffix(' ').unwrap_or(rest))
            }
            Self::Strip([start, end]) => {
                let rest = if *start { text.trim_start() } else { &text };
                part(if *end { rest.trim_end() } else { rest })
            }
            Self::Prepend(prefix) => Some([prefix, &*text].concat()),
            Self::Substitute { from, to } => {
                text.contains(from.as_str()).then(|| text.replace(from.as_str(), to))
            }
            // As a decoder, `Replace` does the same on plain strings.
            Self::Regex(step) => step.decode_chain(vec![text.to_string()]).ok()?.pop(),
        };
        Some(changed.map_or(text, Cow::Owned))
    }
}

impl Normalizer {
    /// Returns `None` unless the result has a space exactly where the model would see a `▁`, or is for BERT's splitter.
    pub fn new(normalizer: Option<&NormalizerWrapper>, json: &Value, splitter: &Splitter) -> Option<Self> {
        use NormalizerWrapper as Kind;
        let (mut steps, mut by_character) = (Vec::new(), Vec::new());
        let end_map = |steps: &mut Vec<Step>, normalizers: Vec<Kind>| {
            steps.extend(
                (!normalizers.is_empty())
                    .then(|| Step::Characters(CharacterMap::new(normalizers, Words::None).into())),
            );
        };
        let (mut marks_spaces, mut has_marks) = (splitter.metaspace.is_some(), false);
        for (normalizer, json) in normalizer.map(|normalizer| flattened(normalizer, json)).unwrap_or_default()
        {
            // Any other step would tell a space from the `▁` that an earlier one wrote.
            if has_marks && !is_marking(json) && json["prepend"] != "▁" {
                return None;
            }
            has_marks |= json["content"] == "▁"
                || json["prepend"].as_str().is_some_and(|prefix| prefix.contains(SPACE_MARK));
            match normalizer {
                _ if is_marking(json) => marks_spaces = true,
                Kind::BertNormalizer(_) | Kind::Lowercase(_) | Kind::StripAccents(_) | Kind::Nmt(_) => {
                    by_character.push(normalizer.clone())
                }
                Kind::Precompiled(_) => {
                    end_map(&mut steps, std::mem::replace(&mut by_character, vec![normalizer.clone()]))
                }
                _ => {
                    end_map(&mut steps, std::mem::take(&mut by_character));
                    steps.push(Step::new(normalizer, json)?);
                }
            }
        }
        if matches!(splitter.words, Words::Bert | Words::AtWhiteSpace) {
            steps.push(Step::Characters(CharacterMap::new(by_character, splitter.words).into()));
            return (!has_marks).then_some(Self(steps));
        }
        end_map(&mut steps, by_character);
        // The scheme `first` asks whether a piece starts at the original text's start, which only alignments tell.
        (marks_spaces && (steps.is_empty() || splitter.metaspace != Some(PrependScheme::First)))
            .then_some(Self(steps))
    }

    /// Returns `None` if only the crate can normalise this text.
    #[inline]
    pub fn apply<'a>(&self, text: &'a str) -> Option<Cow<'a, str>> {
        self.0.iter().try_fold(Cow::Borrowed(text), |text, step| step.apply(text))
    }
}

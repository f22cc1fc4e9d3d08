//! Any `tokenizer.json`, run by the `tokenizers` crate.

use std::ops::Range;
use std::sync::OnceLock;

use kintok_base::error::{Error, Result};
use tokenizers::{
    AddedVocabulary, Model as _, NormalizedString, Normalizer, OffsetReferential, OffsetType,
    PreTokenizedString, PreTokenizer,
};

use super::Tokenizer;
use super::bert_words::{BertWords, Found};
use super::encode::Recognise;
use super::model::{Saved, Token, TokenizerModel, Word};
use super::quick::QuickEncoder;
use crate::file::{self, Pipeline};
use crate::notation::{spell_bytes, spell_marked, spell_wordpiece};

/// The crate needs over a hundred bytes of memory per byte of text, so a long text is encoded in parts of about
/// this size.
const STRETCH_BYTES: usize = 32 << 10;
/// The number of split points that are tried before a part is allowed to grow.
const CUTS_TRIED: usize = 256;
/// The context on each side of a split point that is assumed to determine its pre-tokenization.
const CONTEXT_BYTES: usize = 128;

fn failed(cause: tokenizers::Error) -> Error {
    Error::Invalid(format!("the tokenizer cannot handle this text: {cause}"))
}

/// The crate's tokenizer for `json`, with padding, truncation and dropout off.
pub fn parse_with_crate(json: &str) -> anyhow::Result<tokenizers::Tokenizer> {
    // The crate panics on some malformed files.
    let parsed = std::panic::catch_unwind(|| json.parse::<tokenizers::Tokenizer>());
    let mut tokenizer =
        parsed.unwrap_or_else(|_| Err("it is malformed".into())).map_err(anyhow::Error::from_boxed)?;
    tokenizer.with_padding(None).with_truncation(None).map_err(anyhow::Error::from_boxed)?;
    if let tokenizers::ModelWrapper::BPE(model) = tokenizer.get_model()
        && model.dropout.is_some()
    {
        let mut model = model.clone();
        model.dropout = None;
        tokenizer.with_model(model);
    }
    Ok(tokenizer)
}

/// Cuts a long text where `can_cut` says that encoding the two sides apart changes nothing.
pub(crate) fn stretches(text: &str, can_cut: impl Fn(usize) -> bool) -> Vec<Range<usize>> {
    let (mut stretches, mut start) = (Vec::new(), 0);
    for near in (STRETCH_BYTES..text.len()).step_by(STRETCH_BYTES) {
        let places = (near..text.len()).filter(|&at| text.is_char_boundary(at)).take(CUTS_TRIED);
        // Avoid splitting inside a run of digits or spaces, whose pre-tokenization can depend on its far end.
        let mut places = places
            .filter(|&at| !text[..at].ends_with(|last: char| last.is_numeric() || last.is_whitespace()));
        if let Some(cut) = places.find(|&at| can_cut(at)) {
            stretches.push(start..cut);
            start = cut;
        }
    }
    stretches.push(start..text.len());
    stretches
}

/// The crate's pipeline, one stage at a time.
pub(crate) struct Standard {
    inner: tokenizers::Tokenizer,
    /// The matcher for added tokens that ignores the special ones.
    added_words: OnceLock<AddedVocabulary>,
    bert_words: Option<BertWords>,
    /// Whether the normalizer has a gate, which reads whole sentences.
    reads_sentences: bool,
    pub(super) quick: QuickEncoder,
}

impl Standard {
    pub fn new(json: &str) -> anyhow::Result<Self> {
        let inner = parse_with_crate(json)?;
        Ok(Self {
            bert_words: BertWords::of(&inner),
            inner,
            added_words: OnceLock::new(),
            reads_sentences: false,
            quick: QuickEncoder::default(),
        })
    }

    pub(super) fn normalizer(&self) -> Option<&tokenizers::NormalizerWrapper> {
        self.inner.get_normalizer()
    }

    /// A pipeline with no model, which only pre-tokenizes, for training.
    pub fn splitter(pipeline: &Pipeline) -> Self {
        Self::new(&pipeline.to_json(&[], &file::bpe_json("BPE", &[], &[])))
            .expect("kintok's pipelines are valid")
    }

    fn added_words(&self) -> &AddedVocabulary {
        self.added_words.get_or_init(|| {
            let mut added = self.inner.get_added_vocabulary().clone();
            added.set_encode_special_tokens(true);
            added
        })
    }

    fn split(&self, text: &str, recognise: Recognise) -> tokenizers::Result<PreTokenizedString> {
        let normalizer = self.inner.get_normalizer();
        let mut words = match recognise {
            Recognise::All => self.inner.get_added_vocabulary().extract_and_normalize(normalizer, text),
            Recognise::Words => self.added_words().extract_and_normalize(normalizer, text),
            Recognise::None => {
                let mut text = NormalizedString::from(text);
                if let Some(normalizer) = normalizer {
                    normalizer.normalize(&mut text)?;
                }
                text.into()
            }
        };
        if let Some(splitter) = self.inner.get_pre_tokenizer() {
            splitter.pre_tokenize(&mut words)?;
        }
        Ok(words)
    }

    fn words(&self, text: &str, recognise: Recognise) -> Option<Vec<String>> {
        let words = self.split(text, recognise).ok()?;
        let splits = words.get_splits(OffsetReferential::Normalized, OffsetType::None);
        Some(splits.into_iter().map(|(word, ..)| word.to_owned()).collect())
    }

    /// Whether the text around `at` gives the same words if it is cut there.
    fn is_word_boundary(&self, text: &str, at: usize, recognise: Recognise) -> bool {
        if self.reads_sentences && !text[..at].ends_with(['.', '!', '?']) {
            return false;
        }
        let start = text.floor_char_boundary(at.saturating_sub(CONTEXT_BYTES));
        let end = text.ceil_char_boundary(at + CONTEXT_BYTES);
        match [start..at, at..end, start..end].map(|span| self.words(&text[span], recognise)) {
            [Some(left), Some(right), Some(whole)] => [left, right].concat() == whole,
            _ => false,
        }
    }

    /// Visits the pre-tokens that the fast path finds, and the rest of `text` in parts small enough for the
    /// crate.
    fn scan(
        &self,
        text: &str,
        recognise: Recognise,
        mut visit: impl FnMut(Found<'_>) -> Result<()>,
    ) -> Result<()> {
        let mut in_stretches = |found: Found<'_>| {
            let Found::Other(span) = found else { return visit(found) };
            let part = &text[span.clone()];
            stretches(part, |at| self.is_word_boundary(part, at, recognise)).into_iter().try_for_each(
                |stretch| visit(Found::Other(span.start + stretch.start..span.start + stretch.end)),
            )
        };
        // An added token may hold spaces and punctuation, so only the crate can look for those.
        match self.bert_words {
            Some(words) if recognise == Recognise::None => words.scan(text, in_stretches),
            _ => in_stretches(Found::Other(0..text.len())),
        }
    }

    /// Visits the normalised words that the model would see.
    pub fn for_each_word(&self, text: &str, mut visit: impl FnMut(&str)) -> Result<()> {
        self.scan(text, Recognise::None, |found| {
            match found {
                Found::Word(word, _) => visit(word),
                Found::Other(stretch) => {
                    let words = self.split(&text[stretch], Recognise::None).map_err(failed)?;
                    for (word, ..) in words.get_splits(OffsetReferential::Normalized, OffsetType::None) {
                        visit(word);
                    }
                }
            }
            Ok(())
        })
    }

    pub fn visit(
        &self,
        tokenizer: &Tokenizer,
        text: &str,
        recognise: Recognise,
        visit: &mut dyn FnMut(Token),
    ) -> Result<()> {
        let mut tokens = Vec::new();
        self.scan(text, recognise, |found| {
            let mut place =
                |id, offset, (start, end)| visit(Token { id, span: offset + start..offset + end });
            match found {
                Found::Word(word, start) => {
                    let is_barred = |id| tokenizer.is_barred(id, recognise);
                    self.tokenize(word, 0..word.len(), &is_barred, &mut tokens).map_err(failed)?;
                    tokens.drain(..).for_each(|token| place(token.id, start, token.offsets));
                }
                Found::Other(stretch) => {
                    let encoding =
                        self.encode(tokenizer, &text[stretch.clone()], recognise).map_err(failed)?;
                    for (&id, &offsets) in encoding.get_ids().iter().zip(encoding.get_offsets()) {
                        place(id, stretch.start, offsets);
                    }
                }
            }
            Ok(())
        })
    }

    fn encode(
        &self,
        tokenizer: &Tokenizer,
        text: &str,
        recognise: Recognise,
    ) -> tokenizers::Result<tokenizers::Encoding> {
        let mut words = self.split(text, recognise)?;
        words.tokenize(|word| {
            let mut tokens = Vec::new();
            self.tokenize(word.get(), 0..word.len(), &|id| tokenizer.is_barred(id, recognise), &mut tokens)?;
            Ok(tokens)
        })?;
        words.into_encoding(None, 0, OffsetType::Byte)
    }

    fn tokenize(
        &self,
        word: &str,
        part: Range<usize>,
        is_barred: &dyn Fn(u32) -> bool,
        tokens: &mut Vec<tokenizers::Token>,
    ) -> tokenizers::Result<()> {
        for mut token in self.inner.get_model().tokenize(&word[part.clone()])? {
            let (start, end) = (part.start + token.offsets.0, part.start + token.offsets.1);
            let middle = word.ceil_char_boundary(start + 1);
            // The model's own vocabulary may match a special token in ordinary text. Splitting off its first
            // character prevents that.
            if is_barred(token.id) && middle < end && word.get(start..end) == Some(&token.value) {
                self.tokenize(word, start..middle, is_barred, tokens)?;
                self.tokenize(word, middle..end, is_barred, tokens)?;
            } else {
                token.offsets = (start, end);
                tokens.push(token);
            }
        }
        Ok(())
    }
}

/// How a foreign vocabulary writes its tokens.
#[derive(Clone, Copy, PartialEq)]
enum Notation {
    ByteLevel,
    WordPiece,
    SpaceMark { byte_fallback: bool },
}

/// A tokenizer that is run by the `tokenizers` crate, because none of kintok's own encoders supports it.
pub(crate) struct Foreign {
    standard: Standard,
    notation: Notation,
}

impl Foreign {
    pub fn load(Saved { json, file, .. }: &Saved<'_>) -> anyhow::Result<Self> {
        let notation = match file.model.kind() {
            _ if [&file.decoder, &file.decoder["decoders"][0]]
                .iter()
                .any(|step| step["type"] == "ByteLevel") =>
            {
                Notation::ByteLevel
            }
            "WordPiece" => Notation::WordPiece,
            _ => Notation::SpaceMark { byte_fallback: file.model.byte_fallback },
        };
        let standard =
            Standard { reads_sentences: crate::gate::Markers::of(file).is_some(), ..Standard::new(json)? };
        Ok(Self { standard, notation })
    }
}

impl TokenizerModel for Foreign {
    fn spell(&self, token: &str) -> Vec<u8> {
        match self.notation {
            Notation::ByteLevel => spell_bytes(token),
            Notation::WordPiece => spell_wordpiece(token),
            Notation::SpaceMark { byte_fallback } => spell_marked(token, byte_fallback),
        }
    }

    fn visit_plain(&self, tokenizer: &Tokenizer, text: &str, visit: &mut dyn FnMut(Token)) -> Result<()> {
        self.standard.visit(tokenizer, text, Recognise::None, visit)
    }

    /// The crate finds the reserved tokens itself, because some strip spaces or match normalised text.
    fn visit(
        &self,
        tokenizer: &Tokenizer,
        text: &str,
        recognise: Recognise,
        visit: &mut dyn FnMut(Token),
    ) -> Result<()> {
        self.standard.visit(tokenizer, text, recognise, visit)
    }

    fn encode(
        &self,
        tokenizer: &Tokenizer,
        text: &str,
        recognise: Recognise,
        ids: &mut Vec<u32>,
    ) -> Result<()> {
        self.standard.encode_all(tokenizer, &[text], recognise, ids, &mut Vec::new())
    }

    fn encode_all(
        &self,
        tokenizer: &Tokenizer,
        texts: &[&str],
        recognise: Recognise,
        ids: &mut Vec<u32>,
        ends: &mut Vec<usize>,
    ) -> Result<()> {
        self.standard.encode_all(tokenizer, texts, recognise, ids, ends)
    }

    fn decode(&self, tokenizer: &Tokenizer, ids: &[u32]) -> Result<String> {
        if self.notation == Notation::ByteLevel {
            return Ok(tokenizer.spell_out(ids));
        }
        self.standard.inner.decode(ids, false).map_err(failed)
    }

    fn visit_words(&self, text: &str, visit: &mut dyn FnMut(Word<'_>)) -> Result<()> {
        self.standard.for_each_word(text, |word| visit(Word::Spelled(word)))
    }

    fn companion_files(&self, tokenizer: &Tokenizer) -> Vec<(String, Vec<u8>)> {
        // A loader that took `vocab.txt` would run without the gate, and never find a target token.
        Vec::from_iter(
            (self.notation == Notation::WordPiece && !tokenizer.has_gate()).then(|| vocab_txt(tokenizer)),
        )
    }
}

/// The name and content of BERT's file, with one token a line.
fn vocab_txt(tokenizer: &Tokenizer) -> (String, Vec<u8>) {
    ("vocab.txt".into(), (Vec::from_iter(tokenizer.0.tokens.iter()).join("\n") + "\n").into())
}

#[cfg(test)]
mod tests {
    use kintok_base::random::Random;
    use serde_json::json;

    use super::*;

    #[test]
    fn the_words_and_tokens_of_berts_split_are_the_crates() {
        let pieces = [
            " ", " ", "a", "B", "ab", "7", "_", ".", "$", "~", "É", "\u{301}", "\n", "\u{7f}", "\0", "中",
            "’",
        ];
        let vocab = json!({"[UNK]": 0, "a": 1, "b": 2, "##a": 3, "##b": 4, "ab": 5, "##7": 6, ".": 7, "##B": 8, "e": 9});
        let normalizer = |lowercase: bool| json!({"type": "BertNormalizer", "clean_text": true, "handle_chinese_chars": true, "lowercase": lowercase});
        let mut random = Random::new(1);
        for normalizer in [json!(null), normalizer(false), normalizer(true)] {
            let model = json!({"type": "WordPiece", "unk_token": "[UNK]", "continuing_subword_prefix": "##", "max_input_chars_per_word": 4, "vocab": vocab});
            let pipeline = Pipeline {
                normalizer,
                pre_tokenizer: json!({"type": "BertPreTokenizer"}),
                decoder: json!(null),
            };
            let json = pipeline.to_json(&[], &model);
            let (tokenizer, quick) =
                (Tokenizer::from_json(json.clone()).unwrap(), Standard::new(&json).unwrap());
            let plain = Standard { bert_words: None, ..Standard::new(&json).unwrap() };
            assert!(quick.bert_words.is_some());
            for _ in 0..2000 {
                let text = String::from_iter((0..10).map(|_| pieces[random.bits() as usize % pieces.len()]));
                let [quick, plain] = [&quick, &plain].map(|standard| {
                    let (mut words, mut tokens) = (Vec::new(), Vec::new());
                    standard.for_each_word(&text, |word| words.push(word.to_owned())).unwrap();
                    standard
                        .visit(&tokenizer, &text, Recognise::None, &mut |token| {
                            tokens.push((token.id, token.span))
                        })
                        .unwrap();
                    (words, tokens)
                });
                assert_eq!(quick, plain, "{text:?}");
            }
        }
    }
}

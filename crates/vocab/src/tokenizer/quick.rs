//! Encodes with the fast [`SubwordEncoder`] where that can, and with the `tokenizers` crate where it cannot.

use std::borrow::Cow;
use std::sync::OnceLock;

use kintok_base::error::Result;
use kintok_base::memory;
use smallvec::SmallVec;

use super::{Recognise, Segment, Standard, Tokenizer};
use crate::subwords::SubwordEncoder;

/// It is built when the first text is encoded, and is `None` if it does not support the pipeline.
#[derive(Default)]
pub(super) struct QuickEncoder(OnceLock<Option<SubwordEncoder>>);

enum Part<'a> {
    Reserved(u32),
    Normalised(Cow<'a, str>),
}

/// Cuts `text` at its added tokens, and normalises the rest. Returns `None` if the text needs the crate.
#[inline]
fn parts<'a>(
    encoder: &SubwordEncoder,
    tokenizer: &Tokenizer,
    text: &'a str,
    recognise: Recognise,
) -> Option<SmallVec<[Part<'a>; 1]>> {
    let mut found =
        tokenizer.0.added_matcher.find_iter(if recognise == Recognise::None { "" } else { text }).peekable();
    if found.peek().is_none() {
        return Some([Part::Normalised(encoder.normalise(text, true)?)].into());
    }
    if found
        .map(|found| &tokenizer.0.added[found.pattern()])
        .any(|token| token.lstrip || token.rstrip || token.single_word || token.normalized)
    {
        return None;
    }
    let part = |Segment { span, reserved }| match reserved {
        Some(id) => Some(Part::Reserved(id)),
        None => encoder.normalise(&text[span.clone()], span.start == 0).map(Part::Normalised),
    };
    tokenizer.segments(text, recognise).map(part).collect()
}

impl Standard {
    /// Encodes several texts. Token ids go to `ids`, and each text's end offset to `ends`.
    pub fn encode_all(
        &self,
        tokenizer: &Tokenizer,
        texts: &[&str],
        recognise: Recognise,
        ids: &mut Vec<u32>,
        ends: &mut Vec<usize>,
    ) -> Result<()> {
        let slowly = |text: &str, ids: &mut Vec<u32>| {
            tokenizer.0.model.visit(tokenizer, text, recognise, &mut |token| ids.push(token.id))
        };
        let build = || SubwordEncoder::new(&tokenizer.file(), &tokenizer.0.tokens, self.normalizer());
        let Some(encoder) = self.quick.0.get_or_init(build) else {
            return texts.iter().try_for_each(|text| slowly(text, ids).map(|()| ends.push(ids.len())));
        };
        encoder.words.encode(ids, ends, |writer| {
            for (index, text) in texts.iter().enumerate() {
                // The texts are separate allocations, so the hardware prefetcher cannot predict the next one.
                texts.get(index + 1).into_iter().for_each(|next| memory::prefetch_start(next.as_bytes()));
                match parts(encoder, tokenizer, text, recognise) {
                    Some(parts) => parts.iter().for_each(|part| match part {
                        Part::Reserved(id) => writer.reserved(*id),
                        Part::Normalised(text) => encoder.write(text, writer),
                    }),
                    None => slowly(text, writer.uncached().0)?,
                }
                writer.end_text();
            }
            Ok(())
        })
    }
}

#[cfg(test)]
mod tests {
    use kintok_base::random::Random;
    use serde_json::{Value, json};

    use super::*;
    use crate::file::{self, AddedToken, Pipeline};
    use crate::merging::Merge;
    use crate::notation::fallback_token;

    const PIECES: &str =
        " , , , ,a,a,b,b,ab,B,7,12,.,;,’,É,e\u{301},\n,\t,\u{a0},中,क्,ि,한,ﬁ,▁,<x>,[y],¤,\u{200d}";

    fn text(random: &mut Random, longest: usize) -> String {
        let pieces = Vec::from_iter(PIECES.split(','));
        // Half of the texts are without the last pieces, which the crate has to handle.
        let used = pieces.len() - 5 * (random.bits() as usize % 2);
        (0..random.bits() as usize % longest).map(|_| pieces[random.bits() as usize % used]).collect()
    }

    /// A random vocabulary. Its merges are in order of creation unless `is_shuffled`.
    fn model(kind: &str, has_bytes: bool, is_shuffled: bool, random: &mut Random) -> Value {
        let mut tokens = Vec::from_iter(["<unk>", "<x>", "[y]"].map(String::from));
        tokens.extend((0..=255).filter(|_| has_bytes).map(fallback_token));
        let first = tokens.len();
        tokens.extend("▁ab.7;B12efi’É中क".chars().map(String::from));
        let mut merges = Vec::new();
        while merges.len() < 60 {
            let [left, right] = [(); 2].map(|()| match random.bits() as usize {
                bits if bits % 2 == 0 => first + bits / 2 % 5,
                bits => first + bits / 2 % (tokens.len() - first),
            });
            let joined = [&*tokens[left], &tokens[right]].concat();
            if !tokens.contains(&joined) && (has_bytes || !joined.trim_start_matches('▁').contains('▁')) {
                merges.push(Merge { left: left as u32, right: right as u32, result: tokens.len() as u32 });
                tokens.push(joined);
            }
        }
        merges.sort_by_cached_key(|_| if is_shuffled { random.bits() } else { 0 });
        let mut model = match kind {
            "BPE" => file::bpe_json("BPE", &tokens, &merges),
            "Unigram" => {
                json!({"type": kind, "unk_id": 0, "vocab": Vec::from_iter(tokens.iter().map(|token| (token, -0.1 * (1 + random.bits() % 40) as f64)))})
            }
            _ => {
                tokens.extend(Vec::from_iter(tokens[first + 1..].iter().map(|token| format!("##{token}"))));
                json!({"type": kind, "continuing_subword_prefix": "##", "max_input_chars_per_word": 6, "vocab": file::vocab_json(&tokens)})
            }
        };
        (model["unk_token"], model["fuse_unk"], model["byte_fallback"]) =
            ("<unk>".into(), is_shuffled.into(), has_bytes.into());
        model
    }

    fn pipelines(kind: &str) -> Vec<(Value, Value)> {
        let sequence = |steps: &[Value]| json!({"type": "Sequence", "normalizers": steps});
        let named = |name: &str| json!({"type": name});
        let digits = |first: Value, size| json!({"type": "Sequence", "pretokenizers": [first, file::isolate(file::digits_pattern(size))]});
        if kind == "WordPiece" {
            let bert = |lowercase: bool| json!({"type": "BertNormalizer", "clean_text": true, "handle_chinese_chars": true, "lowercase": lowercase});
            let others = sequence(&[
                named("NFD"),
                file::replace(r"a\K(?=b)", "7"),
                named("StripAccents"),
                named("Lowercase"),
            ]);
            let plain = [Value::Null, bert(false), bert(true), others]
                .map(|normalizer| (normalizer, named("BertPreTokenizer")));
            return [&plain[..], &[(Value::Null, digits(named("BertPreTokenizer"), 3))]].concat();
        }
        let metaspace = |scheme: &str, split: bool| json!({"type": "Metaspace", "replacement": "▁", "prepend_scheme": scheme, "split": split});
        let (prepend, mark) = (json!({"type": "Prepend", "prepend": "▁"}), file::replace(" ", "▁"));
        let strip = json!({"type": "Strip", "strip_left": false, "strip_right": true});
        vec![
            (
                named("NFKC"),
                json!({"type": "Sequence", "pretokenizers": [named("WhitespaceSplit"), metaspace("always", true)]}),
            ),
            (sequence(&[named("NFKD"), strip, file::replace(" {2,}", "▁")]), metaspace("always", true)),
            (
                sequence(&[
                    file::replace(" {2,}", " "),
                    file::replace(r"\A | \z", ""),
                    prepend.clone(),
                    mark.clone(),
                ]),
                Value::Null,
            ),
            (sequence(&[prepend, mark.clone()]), Value::Null),
            (Value::Null, metaspace("first", false)),
            (mark.clone(), digits(metaspace("never", true), 1)),
            (mark, file::isolate(file::digits_pattern(3))),
        ]
    }

    #[test]
    fn the_ids_are_the_crates_for_random_vocabularies_and_texts() {
        let mut random = Random::new(1);
        for kind in ["WordPiece", "Unigram", "BPE"] {
            for ((normalizer, pre_tokenizer), variant) in pipelines(kind)
                .into_iter()
                .flat_map(|pipeline| (0..4).map(move |variant| (pipeline.clone(), variant)))
            {
                let added = [
                    AddedToken::new(1, "<x>", true),
                    AddedToken { lstrip: true, normalized: true, ..AddedToken::new(2, "[y]", false) },
                ];
                let model = model(kind, variant % 2 == 0, variant >= 2, &mut random);
                let json =
                    Pipeline { normalizer, pre_tokenizer, decoder: Value::Null }.to_json(&added, &model);
                let (tokenizer, standard) =
                    (Tokenizer::from_json(json.clone()).unwrap(), Standard::new(&json).unwrap());
                let oracle = crate::parse_with_crate(&json).unwrap();
                for text in (0..300).map(|round| text(&mut random, if round % 50 == 0 { 900 } else { 14 })) {
                    let mut ids = Vec::new();
                    standard
                        .encode_all(&tokenizer, &[&text], Recognise::All, &mut ids, &mut Vec::new())
                        .unwrap();
                    assert_eq!(
                        ids,
                        oracle.encode(&*text, false).unwrap().get_ids(),
                        "{text:?} {kind} {variant} {:?}",
                        tokenizer.file().pre_tokenizer
                    );
                }
                assert!(standard.quick.0.get().unwrap().is_some(), "{json}");
            }
        }
    }
}

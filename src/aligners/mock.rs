//! An aligner with no model, for tests.

use std::collections::BTreeMap;
use std::ops::Range;

use kintok_base::progress::Progress;
use kintok_base::random::Random;
use kintok_base::text::is_letter;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::traits::{Aligner, Backend, Encoding};

const DIM: usize = 256;

/// English, French and German words that mean the same. Model-written.
const LEXICON: &str = "king roi könig,queen reine königin,house maison haus,water eau wasser,bread pain brot,dog chien hund,\
    cat chat katze,book livre buch,child enfant kind,children enfants kinder,man homme mann,woman femme frau,day jour tag,\
    night nuit nacht,city ville stadt,friend ami freund,mother mère mutter,father père vater,sister sœur schwester,\
    brother frère bruder,garden jardin garten,door porte tür,window fenêtre fenster,school école schule,train zug,\
    river rivière fluss,tree arbre baum,sun soleil sonne,sea mer meer,letter lettre brief,morning matin morgen,\
    evening soir abend,god dieu gott,earth terre erde,people peuple volk,and et und,with avec mit,we nous wir,is est ist";

/// An aligner for tests, which is deterministic, needs no model and finds some real translations.
///
/// Each word is one piece. Words in the same entry of its lexicon get the same vector, as do words with the same
/// spelling. All other vectors are nearly orthogonal.
#[derive(Debug, Clone)]
pub struct MockAligner {
    meanings: BTreeMap<String, u64>,
}

impl Default for MockAligner {
    fn default() -> Self {
        Self::with_lexicon(LEXICON.split(',').map(|entry| entry.split(' ')))
    }
}

impl MockAligner {
    /// Knows some forty common words in English, French and German.
    pub fn new() -> Self {
        Self::default()
    }

    /// Knows only `entries`, each a list of words that translate each other.
    pub fn with_lexicon(
        entries: impl IntoIterator<Item = impl IntoIterator<Item = impl AsRef<str>>>,
    ) -> Self {
        let entries = (0..).zip(entries).flat_map(|(meaning, words)| {
            words.into_iter().map(move |word| (word.as_ref().to_lowercase(), meaning))
        });
        Self { meanings: entries.collect() }
    }

    fn pieces(&self, text: &str) -> Vec<(Range<usize>, Vec<f32>)> {
        let characters: Vec<char> = text.chars().collect();
        let (mut pieces, mut start) = (Vec::new(), 0);
        for word in characters.chunk_by(|&a, &b| is_in_word(a) && is_in_word(b)) {
            if !word[0].is_whitespace() {
                pieces
                    .push((start..start + word.len(), self.vector(&String::from_iter(word).to_lowercase())));
            }
            start += word.len();
        }
        pieces
    }

    fn vector(&self, word: &str) -> Vec<f32> {
        let mut random =
            Random::new(self.meanings.get(word).copied().unwrap_or_else(|| xxh3_64(word.as_bytes())));
        (0..DIM).map(|_| if random.unit() < 0.5 { -0.5 } else { 0.5 }).collect()
    }
}

fn is_in_word(character: char) -> bool {
    is_letter(character) || character.is_numeric()
}

impl Aligner for MockAligner {
    fn encode(&self, texts: &[&str]) -> anyhow::Result<Encoding> {
        Ok(Encoding::from_pieces(texts, DIM, texts.iter().map(|text| self.pieces(text)))?)
    }

    fn name(&self) -> String {
        "mock".into()
    }

    fn is_exact(&self) -> bool {
        true
    }

    fn fingerprint(&self) -> String {
        format!("mock {:?}", self.meanings)
    }
}

#[derive(Serialize, Deserialize)]
struct MockBackend {
    lexicon: Option<Vec<Vec<String>>>,
}

#[typetag::serde(name = "mock")]
impl Backend for MockBackend {
    fn build(&self, _: &Progress) -> anyhow::Result<Box<dyn Aligner>> {
        Ok(Box::new(self.lexicon.as_ref().map_or_else(MockAligner::new, MockAligner::with_lexicon)))
    }

    fn devices(&self) -> anyhow::Result<Vec<super::Device>> {
        Ok(vec![super::Device::Cpu])
    }
}

//! Adapts a [`PairLinker`], such as a plugin or a Python object, to the [`Linker`] trait.

use std::borrow::Cow;
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};

use base64::prelude::{BASE64_STANDARD, Engine};
use indexmap::IndexSet;
use kintok_base::error::{Error, Result};
use kintok_base::files;
use kintok_base::progress::Progress;
use rustc_hash::FxBuildHasher;

use crate::traits::{
    Batch, Linked, Linker, PairLinker, Sample, Sentence, Side, TokenPair, link_pairs_checked,
};

/// A [`Linker`] over any [`PairLinker`].
#[derive(Clone)]
pub struct PairLinking {
    linker: Arc<RwLock<Box<dyn PairLinker>>>,
    /// The names that sentences' languages index.
    languages: Vec<String>,
    learned: Arc<[u8]>,
}

/// Pairs in the form that a [`PairLinker`] receives, with each distinct token's text stored once.
#[derive(Default)]
struct InternedPairs {
    texts: IndexSet<String, FxBuildHasher>,
    /// Each side's language and tokens.
    pairs: Vec<[(usize, Vec<u32>); 2]>,
}

impl InternedPairs {
    fn add(&mut self, sentences: [&Sentence<'_>; 2], languages: [usize; 2]) {
        let pair = [0, 1].map(|side| {
            let Sentence { text, tokens, .. } = sentences[side];
            let numbers = tokens.iter().map(|token| {
                let escaped = || Cow::Owned(text.as_bytes()[token.span.clone()].escape_ascii().to_string());
                let token_text = text.get(token.span.clone()).map_or_else(escaped, Cow::Borrowed);
                self.texts
                    .get_index_of(&*token_text)
                    .unwrap_or_else(|| self.texts.insert_full(token_text.into_owned()).0)
                    as u32
            });
            (languages[side], numbers.collect())
        });
        self.pairs.push(pair);
    }

    fn add_batch(&mut self, batch: &Batch<'_>) {
        for sentences in batch.pairs.iter().map(|pair| batch.sides(pair)) {
            self.add(sentences, sentences.map(|sentence| sentence.language));
        }
    }

    fn pairs<'a>(&'a self, languages: &'a [String]) -> Vec<TokenPair<'a>> {
        let side = |(language, tokens): &(usize, Vec<u32>)| Side {
            language: languages.get(*language).map_or("und", String::as_str),
            tokens: tokens.iter().map(|&number| self.texts[number as usize].as_str()).collect(),
        };
        self.pairs.iter().map(|pair| pair.each_ref().map(side)).collect()
    }
}

impl PairLinking {
    /// Wraps `linker`, which is fitted later by the job that uses it.
    pub fn new(linker: Box<dyn PairLinker>) -> Self {
        Self { linker: Arc::new(RwLock::new(linker)), languages: Vec::new(), learned: Arc::default() }
    }

    fn linker(&self) -> RwLockReadGuard<'_, Box<dyn PairLinker>> {
        self.linker.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// Calls `update` to fit or load the inner linker, and returns a linker that remembers the state which
    /// `update` returned.
    fn updated(
        &self,
        languages: Vec<String>,
        update: impl FnOnce(&mut dyn PairLinker) -> anyhow::Result<Vec<u8>>,
    ) -> Result<Arc<dyn Linker>> {
        let mut linker = self.linker.write().unwrap_or_else(PoisonError::into_inner);
        let learned =
            update(linker.as_mut()).map_err(|cause| Error::Aligner { name: linker.name(), cause })?;
        Ok(Arc::new(Self { linker: self.linker.clone(), languages, learned: learned.into() }))
    }
}

impl Linker for PairLinking {
    fn link(&self, batch: &Batch<'_>) -> Result<Linked> {
        let mut interned = InternedPairs::default();
        interned.add_batch(batch);
        link_pairs_checked(self.linker().as_ref(), &interned.pairs(&self.languages)).map(Linked::from)
    }

    fn name(&self) -> String {
        self.linker().name()
    }

    fn fingerprint(&self) -> String {
        format!("{} {}", self.linker().fingerprint(), files::hash(&self.learned))
    }

    fn fit(&self, sample: &dyn Sample, _: &Progress) -> Result<Option<Arc<dyn Linker>>> {
        let mut interned = InternedPairs::default();
        for index in 0..sample.batch_count() {
            sample.visit_batch(index, &mut |batch| interned.add_batch(batch))?;
        }
        for glossary in sample.glossaries()? {
            // A dictionary that names no languages is used only if the corpus has a single language pair.
            let languages = glossary.languages.or((sample.languages().len() == 2).then_some([0, 1]));
            for (entry, languages) in glossary.entries.iter().zip(std::iter::from_fn(|| languages)) {
                interned.add(entry.each_ref(), languages);
            }
        }
        self.updated(sample.languages().to_vec(), |linker| linker.fit(&interned.pairs(sample.languages())))
            .map(Some)
    }

    fn learned(&self) -> Option<String> {
        Some(files::to_json(&(&self.languages, BASE64_STANDARD.encode(&self.learned))))
    }

    fn with_learned(&self, learned: &str) -> Result<Arc<dyn Linker>> {
        let (languages, bytes): (_, String) =
            serde_json::from_str(learned).map_err(|error| Error::Invalid(error.to_string()))?;
        self.updated(languages, |linker| {
            let bytes = BASE64_STANDARD.decode(bytes)?;
            linker.load(&bytes).map(|()| bytes)
        })
    }
}

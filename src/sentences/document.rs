//! A document as the aligner sees it: its sentences, with their lengths and words.

use std::ops::Range;

use kintok_corpus::Paragraph;

use super::split;
use super::vocabulary::Vocabulary;

pub struct Document {
    pub name: String,
    pub paragraphs: Vec<Paragraph>,
    /// Each sentence's paragraph, and its bytes there.
    pub sentences: Vec<(usize, Range<usize>)>,
    /// The number of characters, without white space, before each sentence and after the last.
    pub offsets: Vec<u32>,
    /// The ids of all words, and the number of them before each sentence and after the last.
    pub words: Vec<u32>,
    pub word_offsets: Vec<u32>,
}

/// Some consecutive sentences of a document. Indices count from the first of them.
#[derive(Clone, Copy)]
pub struct Passage<'a> {
    pub document: &'a Document,
    pub start: usize,
    pub len: usize,
}

impl Document {
    /// Cuts `paragraphs` into sentences, unless each `is_sentence` already or has a key. The words are not read yet.
    pub fn new(name: String, paragraphs: Vec<Paragraph>, is_sentence: bool) -> Self {
        let (mut sentences, mut offsets) = (Vec::new(), vec![0]);
        for (index, Paragraph { text, key, .. }) in paragraphs.iter().enumerate() {
            let whole = std::iter::once(0..text.len());
            for span in if is_sentence || key.is_some() { whole.collect() } else { split::sentences(text) } {
                let characters =
                    text[span.clone()].chars().filter(|character| !character.is_whitespace()).count();
                offsets.push(offsets[sentences.len()] + characters.max(1) as u32);
                sentences.push((index, span));
            }
        }
        Self { name, paragraphs, sentences, offsets, words: Vec::new(), word_offsets: vec![0] }
    }

    pub fn read_words(&mut self, vocabulary: &mut Vocabulary, side: usize) {
        for (paragraph, span) in &self.sentences {
            vocabulary.push_words(&self.paragraphs[*paragraph].text[span.clone()], side, &mut self.words);
            self.word_offsets.push(self.words.len() as u32);
        }
    }

    pub fn len(&self) -> usize {
        self.sentences.len()
    }

    pub fn characters(&self, sentences: Range<usize>) -> f32 {
        (self.offsets[sentences.end] - self.offsets[sentences.start]) as f32
    }

    pub fn words_of(&self, sentences: Range<usize>) -> &[u32] {
        &self.words[self.word_offsets[sentences.start] as usize..self.word_offsets[sentences.end] as usize]
    }

    pub fn paragraph_of(&self, sentence: usize) -> &Paragraph {
        &self.paragraphs[self.sentences[sentence].0]
    }

    /// The text of `sentences`, as it is written within a paragraph and with a space between two.
    pub fn text(&self, sentences: Range<usize>) -> String {
        let paragraphs = self.sentences[sentences].chunk_by(|a, b| a.0 == b.0);
        let texts =
            paragraphs.map(|run| &self.paragraphs[run[0].0].text[run[0].1.start..run[run.len() - 1].1.end]);
        Vec::from_iter(texts).join(" ")
    }

    /// When a subtitle's sentence is shown, if its text is spoken at an even pace.
    pub fn time(&self, sentence: usize) -> Option<[f32; 2]> {
        let (Paragraph { text, time, .. }, span) = (self.paragraph_of(sentence), &self.sentences[sentence].1);
        time.as_ref().map(|time| {
            [span.start, span.end]
                .map(|at| time.start + (time.end - time.start) * at as f32 / text.len() as f32)
        })
    }

    pub fn whole(&self) -> Passage<'_> {
        Passage { document: self, start: 0, len: self.len() }
    }
}

impl<'a> Passage<'a> {
    pub fn range(&self) -> Range<usize> {
        self.start..self.start + self.len
    }

    pub fn offsets(&self) -> &'a [u32] {
        &self.document.offsets[self.start..=self.start + self.len]
    }

    pub fn words_of(&self, sentences: Range<usize>) -> &'a [u32] {
        self.document.words_of(self.start + sentences.start..self.start + sentences.end)
    }

    /// The number of words in the passage before each sentence, and after the last.
    pub fn word_offsets(&self) -> Vec<usize> {
        let offsets = &self.document.word_offsets[self.start..=self.start + self.len];
        offsets.iter().map(|offset| (offset - offsets[0]) as usize).collect()
    }
}

//! Turns words into ids, with a cache for each thread. Words are processed in runs, which may span several texts.
//! All words of a run are looked up, then the cache misses are merged, and then the ids are written.

use std::cell::{RefCell, RefMut};
use std::sync::atomic::{AtomicUsize, Ordering};

use kintok_base::cpu::widest;
use thread_local::ThreadLocal;

use super::cache::WordCache;
use super::merger::{Buffers, Merger};
use super::scanner::RUN;
use super::split::Split;
use crate::file::{AddedToken, Tokens};
use crate::merging::Merge;
use crate::word_table::Lookup;

/// A run ends once it has this many words, or a few more.
const ENOUGH_WORDS: usize = 1536;
/// A cache starts with room for at most so many words, which is 8 MiB.
const MOST_EXPECTED: usize = 150_000;

pub(crate) struct WordEncoder {
    merger: Merger,
    /// The number of words to preallocate for. Only the first thread does so, so that a small batch on many
    /// threads takes little memory.
    expected_words: AtomicUsize,

    workspaces: ThreadLocal<RefCell<Workspace>>,
}

/// An event between two words of a run: a special token, or the end of a text.
enum Mark {
    Reserved(u32),
    EndOfText,
}

/// A thread's cache and buffers, which are kept between calls.
#[derive(Default)]
struct Workspace {
    cache: WordCache,
    run: Vec<Lookup>,
    /// The run's marks, each with the number of words before it.
    marks: Vec<(usize, Mark)>,
    buffers: Buffers,
}

impl WordEncoder {
    /// With `kept_whole`, a word that is a token is encoded as that token whatever the merges say, unless it is
    /// one of these added tokens.
    pub fn new(tokens: &Tokens, merges: &[Merge], kept_whole: Option<&[AddedToken]>) -> Self {
        Self {
            merger: Merger::new(tokens, merges, kept_whole),
            expected_words: (2 * tokens.len()).min(MOST_EXPECTED).into(),
            workspaces: ThreadLocal::new(),
        }
    }

    pub fn lacks_bytes(&self) -> bool {
        self.merger.lacks_bytes
    }

    fn workspace(&self) -> &RefCell<Workspace> {
        self.workspaces.get_or(|| {
            // A large text has at least about as many distinct words as its vocabulary has tokens.
            let mut workspace = Workspace::default();
            workspace.cache.make_room(self.expected_words.swap(0, Ordering::Relaxed));
            RefCell::new(workspace)
        })
    }

    /// Encodes the texts that `write` produces. Token ids go to `ids`, and each text's end offset to `ends`.
    pub(super) fn encode(
        &self,
        ids: &mut Vec<u32>,
        ends: &mut Vec<usize>,
        write: impl FnOnce(&mut Writer<'_>),
    ) {
        let mut writer = Writer { merger: &self.merger, workspace: self.workspace().borrow_mut(), ids, ends };
        write(&mut writer);
        writer.finish_run();
    }

    pub fn encode_word(&self, word: &[u8], ids: &mut Vec<u32>) {
        if !word.is_empty() {
            self.encode(ids, &mut Vec::new(), |writer| writer.words(word, 0, &[word.len()]));
        }
    }

    pub(crate) fn encode_text(&self, split: &Split, text: &str, ids: &mut Vec<u32>) {
        self.encode(ids, &mut Vec::new(), |writer| writer.text(split, text));
    }
}

pub(super) struct Writer<'a> {
    merger: &'a Merger,
    workspace: RefMut<'a, Workspace>,
    ids: &'a mut Vec<u32>,
    ends: &'a mut Vec<usize>,
}

impl Writer<'_> {
    pub fn text(&mut self, split: &Split, text: &str) {
        split.for_each_run(text, |start, ends| self.words(text.as_bytes(), start, ends));
    }

    pub fn reserved(&mut self, id: u32) {
        self.mark(Mark::Reserved(id));
    }

    pub fn end_text(&mut self) {
        self.mark(Mark::EndOfText);
    }

    fn mark(&mut self, mark: Mark) {
        let words = self.workspace.run.len();
        self.workspace.marks.push((words, mark));
    }

    /// Adds the consecutive words of `text` that start at `start` and end at `ends`.
    #[inline(never)]
    fn words(&mut self, text: &[u8], mut start: usize, ends: &[usize]) {
        let Workspace { cache, run, .. } = &mut *self.workspace;
        if run.is_empty() {
            cache.make_room(ENOUGH_WORDS + RUN);
        }
        run.extend(
            ends.iter().map(move |&end| cache.words.start(text, std::mem::replace(&mut start, end)..end)),
        );
        if run.len() >= ENOUGH_WORDS {
            self.finish_run();
        }
    }

    #[inline(never)]
    fn finish_run(&mut self) {
        let Workspace { cache, run, buffers, .. } = &mut *self.workspace;
        cache.words.finish(run);
        if !cache.words.new.is_empty() {
            self.merger.learn(cache, buffers);
        }
        widest(
            #[inline(always)]
            || self.write_run(),
        );
    }

    #[inline(always)]
    fn write_run(&mut self) {
        let Workspace { cache, run, marks, .. } = &mut *self.workspace;
        let mut written = 0;
        for (words, mark) in marks.drain(..) {
            cache.append(&run[written..words], self.ids);
            written = words;
            match mark {
                Mark::Reserved(id) => self.ids.push(id),
                Mark::EndOfText => self.ends.push(self.ids.len()),
            }
        }
        cache.append(&run[written..], self.ids);
        run.clear();
    }
}

#[cfg(test)]
mod tests {
    use kintok_base::random::Random;

    use super::*;
    use crate::merging::Merges;
    use crate::notation::to_token;

    /// Compares every shortcut with plain BPE over bytes, also for merge orders that no trainer would produce.
    #[test]
    fn the_ids_are_those_of_plain_merging() {
        let letters = ["a", "b", " ", "é", "è", "क", "ख", "ก", "👩"];
        let mut random = Random::new(1);
        for round in 0..300 {
            let mut draw = |count: usize| random.bits() as usize % count;
            let words = Vec::from_iter((0..60).map(|at| {
                let length = if at < 3 { 40 + draw(200) } else { 1 + draw(6) };
                String::from_iter((0..length).map(|_| letters[draw(2 + round % 8)]))
            }));
            let mut spellings = Vec::from_iter((0..=255).map(|byte| vec![byte]));
            let mut list: Vec<Merge> = Vec::new();
            let plain = |word: &[u8], merges: &Merges| {
                let mut symbols = Vec::from_iter(word.iter().map(|&byte| u32::from(byte)));
                merges.apply_while(&mut symbols, |_| true);
                symbols
            };
            for _ in 0..40 {
                // Choosing pairs after only some of the merges creates tokens that BPE can never reach.
                let merges = Merges::new(&list[..list.len() - draw(list.len() + 1) * draw(2)]);
                let symbols = plain(words[draw(words.len())].as_bytes(), &merges);
                let Some(&[left, right]) = symbols.get(draw(symbols.len())..).and_then(<[_]>::first_chunk)
                else {
                    continue;
                };
                let joined = [left, right].map(|id| spellings[id as usize].clone()).concat();
                let known = spellings.iter().position(|spelling| *spelling == joined);
                if known.is_none() || round % 3 == 1 {
                    list.push(Merge { left, right, result: known.unwrap_or(spellings.len()) as u32 });
                    spellings.extend(known.is_none().then_some(joined));
                }
            }
            if round % 3 == 2 {
                list.sort_by_cached_key(|_| draw(1000));
            }

            let mut tokens = Tokens::with_capacity(spellings.len());
            (0..).zip(&spellings).for_each(|(id, bytes)| tokens.insert(&to_token(bytes), id).unwrap());
            let (encoder, merges) = (WordEncoder::new(&tokens, &list, None), Merges::new(&list));
            for word in words.iter().map(String::as_bytes).chain(spellings.iter().map(Vec::as_slice)) {
                let mut ids = Vec::new();
                encoder.encode_word(word, &mut ids);
                assert_eq!(ids, plain(word, &merges), "{word:?} {list:?}");
            }
        }
    }
}

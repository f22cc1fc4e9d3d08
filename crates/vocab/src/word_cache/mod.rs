//! Turns words into ids, with a cache for each thread. Every fast encoder is this with its own [`WordModel`].
//!
//! Words are processed in runs, which may span several texts. All words of a run are looked up, then the model encodes
//! the cache misses, and then the ids are written.

pub mod block;
mod entries;

use std::cell::{RefCell, RefMut};
use std::sync::atomic::{AtomicUsize, Ordering};

use kintok_base::cpu::widest;
use thread_local::ThreadLocal;

use crate::word_table::Lookup;

pub use entries::WordCache;

/// The most words that [`Writer::words`] takes at once.
pub const RUN: usize = 256;
/// A run ends once it has this many words, or a few more.
const ENOUGH_WORDS: usize = 1536;
/// A cache starts with room for at most so many words, which is 8 MiB.
const MOST_EXPECTED: usize = 150_000;

/// Computes the ids of single words.
pub trait WordModel {
    /// A thread's scratch space.
    type Buffers: Default + Send;

    /// Sets the ids of the words in `cache.words.new`, and empties that list.
    fn learn(&self, cache: &mut WordCache, buffers: &mut Self::Buffers);
}

pub(crate) struct CachedEncoder<Model: WordModel> {
    pub model: Model,
    /// The number of words to preallocate for. Only the first thread does so, so that a small batch on many
    /// threads takes little memory.
    expected_words: AtomicUsize,
    workspaces: ThreadLocal<RefCell<Workspace<Model::Buffers>>>,
}

/// An event between two words of a run: a special token, or the end of a text.
enum Mark {
    Reserved(u32),
    EndOfText,
}

/// A thread's cache and buffers, which are kept between calls.
#[derive(Default)]
struct Workspace<Buffers> {
    cache: WordCache,
    run: Vec<Lookup>,
    /// The run's marks, each with the number of words before it.
    marks: Vec<(usize, Mark)>,
    buffers: Buffers,
}

impl<Model: WordModel> CachedEncoder<Model> {
    pub fn with_model(model: Model, vocab_size: usize) -> Self {
        Self {
            model,
            expected_words: (2 * vocab_size).min(MOST_EXPECTED).into(),
            workspaces: ThreadLocal::new(),
        }
    }

    fn workspace(&self) -> &RefCell<Workspace<Model::Buffers>> {
        self.workspaces.get_or(|| {
            // A large text has at least about as many distinct words as its vocabulary has tokens.
            let mut workspace = Workspace::default();
            workspace.cache.make_room(self.expected_words.swap(0, Ordering::Relaxed));
            RefCell::new(workspace)
        })
    }

    /// Encodes the texts that `write` produces. Token ids go to `ids`, and each text's end offset to `ends`.
    pub fn encode<T>(
        &self,
        ids: &mut Vec<u32>,
        ends: &mut Vec<usize>,
        write: impl FnOnce(&mut Writer<'_, Model>) -> T,
    ) -> T {
        let mut writer = Writer { model: &self.model, workspace: self.workspace().borrow_mut(), ids, ends };
        let result = write(&mut writer);
        writer.finish_run();
        result
    }

    pub fn encode_word(&self, word: &[u8], ids: &mut Vec<u32>) {
        if !word.is_empty() {
            self.encode(ids, &mut Vec::new(), |writer| writer.words(word, 0, &[word.len()]));
        }
    }
}

pub(crate) struct Writer<'a, Model: WordModel> {
    model: &'a Model,
    workspace: RefMut<'a, Workspace<Model::Buffers>>,
    ids: &'a mut Vec<u32>,
    ends: &'a mut Vec<usize>,
}

impl<Model: WordModel> Writer<'_, Model> {
    /// The output and the scratch space, for text that bypasses the cache.
    pub fn uncached(&mut self) -> (&mut Vec<u32>, &mut Model::Buffers) {
        self.finish_run();
        (self.ids, &mut self.workspace.buffers)
    }

    /// Brings the words at `spans` into the cache, and into the CPU's, in one batch. `look_up` then waits for neither.
    pub fn preload(&mut self, text: &[u8], spans: impl Iterator<Item = std::ops::Range<usize>>) {
        let Workspace { cache, run, buffers, .. } = &mut *self.workspace;
        cache.make_room(ENOUGH_WORDS + 1);
        let written = run.len();
        run.extend(spans.take(ENOUGH_WORDS).map(|span| cache.words.start(text, span)));
        cache.words.finish(&mut run[written..]);
        run.truncate(written);
        if !cache.words.new.is_empty() {
            self.model.learn(cache, buffers);
        }
    }

    /// The ids of the one word at `span`, for a caller that needs them before it can go on. They are not written.
    #[inline(always)]
    pub fn look_up(&mut self, text: &[u8], span: std::ops::Range<usize>, ids: &mut Vec<u32>) {
        let Workspace { cache, buffers, .. } = &mut *self.workspace;
        let mut lookup = [cache.words.start(text, span)];
        cache.words.finish(&mut lookup);
        let is_new = !cache.words.new.is_empty();
        if is_new {
            self.model.learn(cache, buffers);
        }
        cache.append_one(lookup[0].slot, ids);
        if is_new {
            cache.make_room(1);
        }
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
    pub fn words(&mut self, text: &[u8], mut start: usize, ends: &[usize]) {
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
            self.model.learn(cache, buffers);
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

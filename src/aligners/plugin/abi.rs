//! The C interface, as `plugins/include/kintok_plugin.h` declares it.
//!
//! The table only ever grows: new fields go at its end, and `size` says which a plugin has.

use std::ffi::{c_char, c_void};

/// The version of the interface.
pub const VERSION: u32 = 1;
/// The name of the function that returns a plugin's [`Table`].
pub const ENTRY_POINT: &str = "kintok_plugin";
/// A flag: `encode` or `link` may be called from several threads at once.
pub const THREAD_SAFE: u64 = 1;

/// UTF-8 text, with no NUL at its end.
#[repr(C)]
pub struct Text {
    /// The first byte.
    pub bytes: *const u8,
    /// The number of bytes.
    pub length: usize,
}

impl Text {
    /// Points at `text`, which must outlive it.
    pub fn new(text: &str) -> Self {
        Self { bytes: text.as_ptr(), length: text.len() }
    }
}

/// The output of `encode`. The plugin owns its memory until `free_output`.
#[repr(C)]
pub struct Output {
    /// The number of texts.
    pub batch: usize,
    /// The padded length of each text.
    pub length: usize,
    /// The dimension of the vectors.
    pub dim: usize,
    /// `[batch, length, dim]`.
    pub vectors: *const f32,
    /// `[batch, length, 2]`, in Unicode scalar values. Padding has empty spans.
    pub spans: *const u32,
    /// For the plugin's own use.
    pub owner: *mut c_void,
}

/// One sentence of a pair.
#[repr(C)]
pub struct Sentence {
    /// The name of its language.
    pub language: Text,
    /// Its first token.
    pub tokens: *const Text,
    /// The number of tokens.
    pub count: usize,
}

/// A token of each sentence, counted from 0.
#[repr(C)]
pub struct Link {
    /// The token's position in the first sentence.
    pub first: u32,
    /// The token's position in the second sentence.
    pub second: u32,
    /// The link's confidence, from 0 to 1.
    pub confidence: f32,
}

/// The output of `link`. The plugin owns its memory until `free_links`.
#[repr(C)]
pub struct Links {
    /// The number of pairs.
    pub pairs: usize,
    /// The number of links of each pair.
    pub counts: *const usize,
    /// The links of all pairs, concatenated.
    pub links: *const Link,
    /// For the plugin's own use.
    pub owner: *mut c_void,
}

/// The serialised state that `fit` returns. The plugin owns its memory until `free_learned`.
#[repr(C)]
pub struct Learned {
    /// The first byte.
    pub bytes: *const u8,
    /// The number of bytes.
    pub length: usize,
    /// For the plugin's own use.
    pub owner: *mut c_void,
}

/// A function that takes `count` pairs, fills in `output`, and returns 0 if that worked.
pub type PairFunction<Output> = unsafe extern "C" fn(
    aligner: *mut c_void,
    pairs: *const [Sentence; 2],
    count: usize,
    output: *mut Output,
    error: *mut *mut c_char,
) -> i32;

/// A plugin's functions. One that fails may set `*error` to a message, which goes back to `free_error`.
#[repr(C)]
pub struct Table {
    /// [`VERSION`].
    pub version: u32,
    /// The size of this table in bytes.
    pub size: u32,
    /// [`THREAD_SAFE`], or 0.
    pub flags: u64,
    /// Makes an aligner from a JSON object of options, or returns null.
    pub create: Option<unsafe extern "C" fn(options: *const c_char, error: *mut *mut c_char) -> *mut c_void>,
    /// Frees an aligner.
    pub destroy: Option<unsafe extern "C" fn(aligner: *mut c_void)>,
    /// Encodes `count` texts, and returns 0 if that worked.
    pub encode: Option<
        unsafe extern "C" fn(
            aligner: *mut c_void,
            texts: *const Text,
            count: usize,
            output: *mut Output,
            error: *mut *mut c_char,
        ) -> i32,
    >,
    /// Frees the output of an `encode` that worked.
    pub free_output: Option<unsafe extern "C" fn(output: *mut Output)>,
    /// Frees a message.
    pub free_error: Option<unsafe extern "C" fn(error: *mut c_char)>,
}

/// A [`Table`] followed by the optional functions. Each may be null, and one beyond a plugin's `size` counts as
/// null.
#[repr(C)]
#[non_exhaustive]
pub struct GrownTable {
    /// The fields that every plugin has.
    pub table: Table,
    /// Returns a C string that changes whenever the vectors would. The aligner keeps ownership of it.
    pub fingerprint: Option<unsafe extern "C" fn(aligner: *mut c_void) -> *const c_char>,
    /// May lower or raise the most texts and tokens in one call of `encode`, and say whether calls may overlap.
    pub batch_limits: Option<
        unsafe extern "C" fn(
            aligner: *mut c_void,
            texts: *mut usize,
            tokens: *mut usize,
            concurrent: *mut i32,
        ),
    >,
    /// Links pairs. A plugin that has this needs no `encode` and no `free_output`.
    pub link: Option<PairFunction<Links>>,
    /// Frees the output of a `link` that worked.
    pub free_links: Option<unsafe extern "C" fn(links: *mut Links)>,
    /// Trains on pairs, and returns its state as bytes.
    pub fit: Option<PairFunction<Learned>>,
    /// Frees the output of a `fit` that worked.
    pub free_learned: Option<unsafe extern "C" fn(learned: *mut Learned)>,
    /// Restores the state that `fit` returned, and returns 0 if that worked.
    pub load: Option<
        unsafe extern "C" fn(
            aligner: *mut c_void,
            bytes: *const u8,
            length: usize,
            error: *mut *mut c_char,
        ) -> i32,
    >,
}

impl GrownTable {
    /// `table` with its `size` set to this one's, and none of the added functions.
    pub const fn new(mut table: Table) -> Self {
        table.size = size_of::<Self>() as u32;
        Self {
            table,
            fingerprint: None,
            batch_limits: None,
            link: None,
            free_links: None,
            fit: None,
            free_learned: None,
            load: None,
        }
    }
}

//! Exports any [`Aligner`] as a kintok plugin: see [`export_aligner!`].
//!
//! This crate is unsafe code because it is the plugin's side of a C interface. Each function relies on the
//! host keeping to `kintok_plugin.h`.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};

pub use aligner::{Aligner, BatchLimits, Encoding};
pub use anyhow;
pub use kintok_base::error::{Error, Result};
pub use serde_json;

use abi::{GrownTable, Output, THREAD_SAFE, Table, Text, VERSION};

// These two files are all that a plugin needs of the library, which would take minutes to build.
#[path = "../../../src/aligners/plugin/abi.rs"]
pub mod abi;
#[path = "../../../src/traits/aligner.rs"]
mod aligner;

/// Exports the aligner that a function makes from the user's options. The function's one argument is any
/// type that serde can read from a JSON object, and it returns an `anyhow::Result`.
#[macro_export]
macro_rules! export_aligner {
    ($make:expr) => {
        /// The plugin's entry point.
        #[unsafe(no_mangle)]
        pub extern "C" fn kintok_plugin() -> *const $crate::abi::Table {
            struct Exported;
            impl $crate::Factory for Exported {
                fn make(options: &str) -> $crate::anyhow::Result<Box<dyn $crate::Aligner>> {
                    $crate::make_with(options, $make)
                }
            }
            static TABLE: $crate::abi::GrownTable = $crate::table::<Exported>();
            (&raw const TABLE).cast()
        }
    };
}

#[doc(hidden)]
pub trait Factory {
    fn make(options: &str) -> anyhow::Result<Box<dyn Aligner>>;
}

#[doc(hidden)]
pub fn make_with<Options: serde::de::DeserializeOwned, A: Aligner + 'static>(
    options: &str,
    make: impl FnOnce(Options) -> anyhow::Result<A>,
) -> anyhow::Result<Box<dyn Aligner>> {
    let options = serde_json::from_str(options)
        .map_err(|error| anyhow::anyhow!("bad options ({error}); give them as --option KEY=VALUE"))?;
    Ok(Box::new(make(options)?))
}

#[doc(hidden)]
pub const fn table<F: Factory>() -> GrownTable {
    let mut grown = GrownTable::new(Table {
        version: VERSION,
        size: size_of::<Table>() as u32,
        flags: THREAD_SAFE,
        create: Some(create::<F>),
        destroy: Some(destroy),
        encode: Some(encode),
        free_output: Some(free_output),
        free_error: Some(free_error),
    });
    grown.fingerprint = Some(fingerprint);
    grown.batch_limits = Some(batch_limits);
    grown
}

/// What the host holds. The aligner is asked about itself once, while a panic can still be reported.
struct Handle {
    aligner: Box<dyn Aligner>,
    fingerprint: CString,
    limits: BatchLimits,
}

impl Handle {
    fn new(aligner: Box<dyn Aligner>) -> Self {
        Self { fingerprint: c_string(&aligner.fingerprint()), limits: aligner.batch_limits(), aligner }
    }
}

fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', " ")).unwrap_or_default()
}

type Arrays = (Vec<f32>, Vec<[u32; 2]>);

/// Runs `work`, and turns an error or a panic into a message for the host.
fn guarded<T>(error: &mut *mut c_char, work: impl FnOnce() -> anyhow::Result<T>) -> Option<T> {
    let message = match catch_unwind(AssertUnwindSafe(work)) {
        Ok(Ok(value)) => return Some(value),
        Ok(Err(cause)) => format!("{cause:#}"),
        Err(panic) => {
            let message =
                panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
            format!("the plugin panicked ({}); report this to its author", message.unwrap_or("no message"))
        }
    };
    *error = c_string(&message).into_raw();
    None
}

unsafe extern "C" fn create<F: Factory>(options: *const c_char, error: *mut *mut c_char) -> *mut c_void {
    // SAFETY: the host passes a C string and a place for a message.
    let (options, error) = unsafe { (CStr::from_ptr(options), &mut *error) };
    guarded(error, || F::make(options.to_str()?).map(Handle::new))
        .map_or(std::ptr::null_mut(), |aligner| Box::into_raw(Box::new(aligner)).cast())
}

unsafe extern "C" fn destroy(aligner: *mut c_void) {
    // SAFETY: it came from `create`, and the host does not use it again.
    let aligner = unsafe { Box::from_raw(aligner.cast::<Handle>()) };
    let _ = catch_unwind(AssertUnwindSafe(|| drop(aligner)));
}

unsafe extern "C" fn encode(
    aligner: *mut c_void,
    texts: *const Text,
    count: usize,
    output: *mut Output,
    error: *mut *mut c_char,
) -> i32 {
    // SAFETY: the host passes an aligner from `create`, `count` texts, and places for the results.
    let (aligner, texts, output, error) = unsafe {
        let texts = std::slice::from_raw_parts(texts, count)
            .iter()
            .map(|text| std::slice::from_raw_parts(text.bytes, text.length));
        (&(*aligner.cast::<Handle>()).aligner, texts.collect::<Vec<_>>(), &mut *output, &mut *error)
    };
    let encoded = guarded(error, || {
        aligner.encode(&texts.into_iter().map(str::from_utf8).collect::<Result<Vec<_>, _>>()?)
    });
    let Some(encoding) = encoded else { return 1 };
    let (length, vectors, spans) = encoding.to_padded();
    *output = Output {
        batch: encoding.len(),
        length,
        dim: encoding.dim(),
        vectors: vectors.as_ptr(),
        spans: spans.as_ptr().cast(),
        owner: Box::into_raw(Box::<Arrays>::new((vectors, spans))).cast(),
    };
    0
}

unsafe extern "C" fn free_output(output: *mut Output) {
    // SAFETY: `encode` filled it in, and the host frees it once.
    drop(unsafe { Box::from_raw((*output).owner.cast::<Arrays>()) });
}

unsafe extern "C" fn free_error(error: *mut c_char) {
    // SAFETY: it came from `guarded`, and the host frees it once.
    drop(unsafe { CString::from_raw(error) });
}

unsafe extern "C" fn fingerprint(aligner: *mut c_void) -> *const c_char {
    // SAFETY: the host passes an aligner from `create`.
    unsafe { (*aligner.cast::<Handle>()).fingerprint.as_ptr() }
}

unsafe extern "C" fn batch_limits(
    aligner: *mut c_void,
    texts: *mut usize,
    tokens: *mut usize,
    concurrent: *mut i32,
) {
    // SAFETY: the host passes an aligner from `create`, and places for the results.
    unsafe {
        let limits = (*aligner.cast::<Handle>()).limits;
        (*texts, *tokens, *concurrent) = (limits.texts, limits.tokens, limits.concurrent.into());
    }
}

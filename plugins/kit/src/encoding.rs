//! The functions of a plugin that gives vectors.

use std::ffi::{c_char, c_void};

use crate::abi::{GrownTable, Output, Text};
use crate::handle::{self, Factory, Handle, as_str, c_string, guarded};
use crate::{Aligner, BatchLimits};

pub struct Held {
    aligner: Box<dyn Aligner>,
    limits: BatchLimits,
}

pub fn hold(aligner: impl Aligner + 'static) -> Handle<Held> {
    let (fingerprint, limits) = (c_string(&aligner.fingerprint()), aligner.batch_limits());
    Handle { held: Held { aligner: Box::new(aligner), limits }, fingerprint }
}

pub const fn table<F: Factory<Held>>() -> GrownTable {
    let mut grown = handle::table::<Held, F>();
    grown.table.encode = Some(encode);
    grown.table.free_output = Some(free_output);
    grown.batch_limits = Some(batch_limits);
    grown
}

type Arrays = (Vec<f32>, Vec<[u32; 2]>);

unsafe extern "C" fn encode(
    aligner: *mut c_void,
    texts: *const Text,
    count: usize,
    output: *mut Output,
    error: *mut *mut c_char,
) -> i32 {
    // SAFETY: the host passes an aligner from `create`, `count` texts, and places for the results.
    let (aligner, texts, output, error) = unsafe {
        let texts = std::slice::from_raw_parts(texts, count).iter().map(|text| as_str(text));
        (
            &(*aligner.cast::<Handle<Held>>()).held.aligner,
            texts.collect::<anyhow::Result<Vec<_>>>(),
            &mut *output,
            &mut *error,
        )
    };
    let encoded = guarded(error, || aligner.encode(&texts?));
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

unsafe extern "C" fn batch_limits(
    aligner: *mut c_void,
    texts: *mut usize,
    tokens: *mut usize,
    concurrent: *mut i32,
) {
    // SAFETY: the host passes an aligner from `create`, and places for the results.
    unsafe {
        let limits = (*aligner.cast::<Handle<Held>>()).held.limits;
        (*texts, *tokens, *concurrent) = (limits.texts, limits.tokens, limits.concurrent.into());
    }
}

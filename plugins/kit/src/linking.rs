//! The functions of a plugin that gives links.

use std::ffi::{c_char, c_void};
use std::slice::from_raw_parts;

use crate::abi::{self, GrownTable, Learned, Links, Sentence};
use crate::handle::{self, Factory, Handle, as_str, c_string, guarded};
use crate::{PairLinker, Side, TokenPair};

pub type Held = Box<dyn PairLinker>;

pub fn hold(linker: impl PairLinker + 'static) -> Handle<Held> {
    Handle { fingerprint: c_string(&linker.fingerprint()), held: Box::new(linker) }
}

pub const fn table<F: Factory<Held>>() -> GrownTable {
    let mut grown = handle::table::<Held, F>();
    grown.link = Some(link);
    grown.free_links = Some(free_links);
    grown.fit = Some(fit);
    grown.free_learned = Some(free_learned);
    grown.load = Some(load);
    grown
}

/// # Safety
/// The pairs must be those that the host has passed to the call that is running.
unsafe fn read_pairs<'a>(pairs: *const [Sentence; 2], count: usize) -> anyhow::Result<Vec<TokenPair<'a>>> {
    // SAFETY: the host's pairs, and all that they point to, are valid for the call.
    unsafe {
        let side = |sentence: &'a Sentence| {
            let tokens = from_raw_parts(sentence.tokens, sentence.count).iter().map(|token| as_str(token));
            anyhow::Ok(Side {
                language: as_str(&sentence.language)?,
                tokens: tokens.collect::<Result<_, _>>()?,
            })
        };
        from_raw_parts(pairs, count).iter().map(|[first, second]| Ok([side(first)?, side(second)?])).collect()
    }
}

type Arrays = (Vec<usize>, Vec<abi::Link>);

unsafe extern "C" fn link(
    aligner: *mut c_void,
    pairs: *const [Sentence; 2],
    count: usize,
    output: *mut Links,
    error: *mut *mut c_char,
) -> i32 {
    // SAFETY: the host passes an aligner from `create`, `count` pairs, and places for the results.
    let (linker, pairs, output, error) = unsafe {
        (&(*aligner.cast::<Handle<Held>>()).held, read_pairs(pairs, count), &mut *output, &mut *error)
    };
    let Some(all) = guarded(error, || linker.link(&pairs?)) else { return 1 };

    // A position that does not fit stays out of range, for the host to report.
    let narrow = |position: usize| u32::try_from(position).unwrap_or(u32::MAX);
    let counts = Vec::from_iter(all.iter().map(Vec::len));
    let links = Vec::from_iter(all.iter().flatten().map(|link| abi::Link {
        first: narrow(link.first),
        second: narrow(link.second),
        confidence: link.confidence,
    }));
    *output = Links {
        pairs: counts.len(),
        counts: counts.as_ptr(),
        links: links.as_ptr(),
        owner: Box::into_raw(Box::<Arrays>::new((counts, links))).cast(),
    };
    0
}

unsafe extern "C" fn free_links(output: *mut Links) {
    // SAFETY: `link` filled it in, and the host frees it once.
    drop(unsafe { Box::from_raw((*output).owner.cast::<Arrays>()) });
}

unsafe extern "C" fn fit(
    aligner: *mut c_void,
    pairs: *const [Sentence; 2],
    count: usize,
    output: *mut Learned,
    error: *mut *mut c_char,
) -> i32 {
    // SAFETY: as for `link`, and no other call runs meanwhile.
    let (linker, pairs, output, error) = unsafe {
        (&mut (*aligner.cast::<Handle<Held>>()).held, read_pairs(pairs, count), &mut *output, &mut *error)
    };
    let Some(learned) = guarded(error, || linker.fit(&pairs?)) else { return 1 };
    *output = Learned {
        bytes: learned.as_ptr(),
        length: learned.len(),
        owner: Box::into_raw(Box::new(learned)).cast(),
    };
    0
}

unsafe extern "C" fn free_learned(output: *mut Learned) {
    // SAFETY: `fit` filled it in, and the host frees it once.
    drop(unsafe { Box::from_raw((*output).owner.cast::<Vec<u8>>()) });
}

unsafe extern "C" fn load(
    aligner: *mut c_void,
    bytes: *const u8,
    length: usize,
    error: *mut *mut c_char,
) -> i32 {
    // SAFETY: the host passes an aligner from `create` and `length` bytes, and no other call runs meanwhile.
    let (linker, learned, error) =
        unsafe { (&mut (*aligner.cast::<Handle<Held>>()).held, from_raw_parts(bytes, length), &mut *error) };
    guarded(error, || linker.load(learned)).map_or(1, |()| 0)
}

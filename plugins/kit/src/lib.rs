//! Exports an [`Aligner`] or a [`PairLinker`] as a kintok plugin: see [`export_aligner!`] and [`export_linker!`].
//!
//! This crate is unsafe code because it is the plugin's side of a C interface. Each function relies on the
//! host keeping to `kintok_plugin.h`.
#![allow(unsafe_code)]

#[doc(hidden)]
pub mod encoding;
#[doc(hidden)]
pub mod handle;
#[doc(hidden)]
pub mod linking;

// A plugin needs only these files of the library. Including them avoids building all of kintok.
#[path = "../../../src/aligners/plugin/abi.rs"]
pub mod abi;
#[path = "../../../src/traits/aligner.rs"]
mod aligner;
#[path = "../../../src/traits/pair_linker.rs"]
mod pair_linker;

pub use aligner::{Aligner, BatchLimits, Encoding};
pub use anyhow;
pub use kintok_base::error::{Error, Result};
pub use pair_linker::{Link, PairLinker, Side, TokenPair};
pub use serde_json;

/// Exports an [`Aligner`] as a plugin. The macro takes a function from the user's options, as any type that serde
/// can read from a JSON object, to an `anyhow::Result` of the aligner.
#[macro_export]
macro_rules! export_aligner {
    ($make:expr) => {
        $crate::export!(encoding, $make);
    };
}

/// Exports a [`PairLinker`] as a plugin. It takes the same kind of function as [`export_aligner!`].
#[macro_export]
macro_rules! export_linker {
    ($make:expr) => {
        $crate::export!(linking, $make);
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! export {
    ($kind:ident, $make:expr) => {
        /// The plugin's entry point.
        #[unsafe(no_mangle)]
        pub extern "C" fn kintok_plugin() -> *const $crate::abi::Table {
            struct Exported;
            impl $crate::handle::Factory<$crate::$kind::Held> for Exported {
                fn make(
                    options: &str,
                ) -> $crate::anyhow::Result<$crate::handle::Handle<$crate::$kind::Held>> {
                    $crate::handle::make_with(options, $make).map($crate::$kind::hold)
                }
            }
            static TABLE: $crate::abi::GrownTable = $crate::$kind::table::<Exported>();
            (&raw const TABLE).cast()
        }
    };
}

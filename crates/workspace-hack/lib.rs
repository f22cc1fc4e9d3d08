//! A "workspace hack", as cargo-hakari calls it: a crate with no code that unifies cargo features.
//!
//! pyo3 and proptest each enable features of crates that nearly all others depend on, so `cargo test` and
//! `maturin build` would compile everything twice. Both builds include this crate, which requests the features of
//! both. To see what differs, run `cargo tree --prefix none -f '{p} {f}'` with and without `-p kintok-python`.

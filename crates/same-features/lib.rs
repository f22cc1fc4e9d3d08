//! This crate has no code. pyo3 and proptest each switch on features of crates that nearly all others depend on, so
//! `cargo test` and `maturin build` would compile everything twice. Both include this crate, which asks for the
//! features of both. `cargo tree --prefix none -f '{p} {f}'`, with and without `-p kintok-python`, shows what differs.

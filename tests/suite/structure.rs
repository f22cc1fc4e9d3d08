//! The shape of the code, as ARCHITECTURE.md describes it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).to_owned()
}

/// The code of a file, without its comments and tests.
fn code_of(path: &Path) -> String {
    let text = std::fs::read_to_string(path).unwrap();
    let code = text.split("\nmod tests {").next().unwrap();
    Vec::from_iter(code.lines().filter(|line| !line.trim_start().starts_with("//"))).join("\n")
}

fn first_word(text: &str) -> &str {
    text.trim_start().split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap()
}

/// The first name of each path in `a::b` or `{a::b, c::{d, e}}`.
fn roots(paths: &str) -> Vec<&str> {
    let (mut found, mut depth) = (Vec::new(), 0);
    if !paths.starts_with('{') {
        return vec![first_word(paths)];
    }
    for (at, mark) in paths.char_indices() {
        depth += i32::from(mark == '{') - i32::from(mark == '}');
        match (depth, mark) {
            (0, _) => break,
            (1, '{' | ',') => found.push(first_word(&paths[at + 1..])),
            _ => {}
        }
    }
    found
}

/// The names in the first column of the table under `heading` in ARCHITECTURE.md, from top to bottom.
fn documented_order(heading: &str) -> Vec<String> {
    let page = std::fs::read_to_string(root().join("ARCHITECTURE.md")).unwrap();
    let rows = page
        .lines()
        .skip_while(|line| !line.starts_with(heading))
        .skip(2)
        .take_while(|line| line.starts_with('|'));
    let cells = rows.map(|row| row.split('|').nth(1).unwrap());
    cells
        .flat_map(|cell| cell.split('`').skip(1).step_by(2).map(|name| first_word(name).to_owned()))
        .collect()
}

/// Each module of the crate in `source` must be listed, and may use only those that are listed before it. A
/// name that is taken from the crate's root is no module, and so fails too.
fn assert_in_order(source: &str, order: &[String]) {
    let source = root().join(source);
    let mut seen = BTreeSet::new();
    for path in glob::glob(&format!("{}/**/*.rs", source.display())).unwrap().flatten() {
        let top = path.strip_prefix(&source).unwrap().iter().next().unwrap();
        let module = top.to_str().unwrap().trim_end_matches(".rs");
        if ["lib", "main"].contains(&module) {
            continue;
        }
        let place =
            order.iter().position(|name| name == module).unwrap_or_else(|| panic!("{module} is not listed"));
        for used in code_of(&path).split("crate::").skip(1).flat_map(roots).filter(|name| !name.is_empty()) {
            assert!(order[..=place].iter().any(|name| name == used), "{} uses {used}", path.display());
        }
        seen.insert(module.to_owned());
    }
    assert_eq!(seen, order.iter().cloned().collect());
}

#[test]
fn modules_use_only_those_above_them() {
    assert_in_order("src", &documented_order("| In `src/`"));
    assert_in_order("crates/vocab/src", &documented_order("| In `crates/vocab/src/`"));
}

#[test]
fn the_crates_stand_alone() {
    assert_eq!(documented_order("| In `crates/`"), ["base", "corpus", "vocab"]);
    for (name, allowed) in [("base", &[][..]), ("corpus", &["kintok-base"]), ("vocab", &["kintok-base"])] {
        let manifest = std::fs::read_to_string(root().join("crates").join(name).join("Cargo.toml")).unwrap();
        let used = manifest
            .lines()
            .filter(|line| line.starts_with("kintok"))
            .map(|line| line.split(['.', ' ']).next().unwrap());
        assert_eq!(Vec::from_iter(used), allowed);
    }
}

#[test]
fn a_program_that_only_encodes_gets_no_reader_hub_or_backend() {
    let mut tree = std::process::Command::new(env!("CARGO"));
    tree.current_dir(root())
        .args("tree --offline -p kintok --no-default-features -e normal --prefix none".split(' '));
    let listed = crate::support::finish(&mut tree).out;
    let crates = BTreeSet::from_iter(listed.lines().filter_map(|line| line.split(' ').next()));
    assert!(crates.contains("kintok-vocab"), "{listed}");
    for heavy in
        ["kintok-corpus", "ureq", "quick-xml", "icu_segmenter", "candle-core", "ort", "libloading", "clap"]
    {
        assert!(!crates.contains(heavy), "{heavy}");
    }
    assert!(!code_of(&root().join("src/lib.rs")).contains("dead_code"));
}

#[test]
fn the_corpus_formats_use_the_layout_and_not_the_reverse() {
    for path in glob::glob(&format!("{}/crates/corpus/src/layout/*.rs", root().display())).unwrap().flatten()
    {
        let code = code_of(&path);
        let mut used = code.split("crate::").skip(1).flat_map(roots);
        assert!(!used.any(|module| ["formats", "rows"].contains(&module)), "{}", path.display());
    }
}

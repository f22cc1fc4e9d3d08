//! The shape of the code, as ARCHITECTURE.md describes it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

type Imports = BTreeMap<String, BTreeSet<String>>;

fn source() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src")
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

/// The top-level modules that each one uses. A name that `lib.rs` exports counts for the module that it is from.
fn imports() -> Imports {
    let (library, mut homes) = (code_of(&source().join("lib.rs")), BTreeMap::new());
    for (module, names) in library.split("pub use ").skip(1).filter_map(|export| export.split_once("::")) {
        homes.extend(roots(names).into_iter().map(|name| (name, module)));
    }
    let mut imports = Imports::new();
    for path in glob::glob(&format!("{}/**/*.rs", source().display())).unwrap().flatten() {
        let top = path.strip_prefix(source()).unwrap().iter().next().unwrap();
        let (module, code) = (top.to_str().unwrap().trim_end_matches(".rs"), code_of(&path));
        let used =
            code.split("crate::").skip(1).flat_map(roots).map(|name| *homes.get(name).unwrap_or(&name));
        imports
            .entry(module.to_owned())
            .or_default()
            .extend(used.filter(|&used| used != module).map(String::from));
    }
    imports
}

/// The modules that are on a cycle or lead to one: those left once all that import nothing are taken away.
fn tangled(mut imports: Imports) -> Vec<String> {
    while let Some(leaf) =
        imports.keys().find(|&module| imports[module].iter().all(|used| !imports.contains_key(used)))
    {
        imports.remove(&leaf.clone());
    }
    imports.into_keys().collect()
}

#[test]
fn no_module_imports_one_that_imports_it() {
    let mut imports = imports();
    assert!(imports["cli"].contains("config") && imports["train"].contains("vocab"));
    assert_eq!(tangled(imports.clone()), [""; 0], "{imports:#?}");

    imports.get_mut("vocab").unwrap().insert("config".into());
    assert!(tangled(imports).contains(&"vocab".to_owned()));
}

//! What the release saved opens whole, and what was written against it still works. `tests/data/v1` holds the
//! release's own files. Its Rust and Python names are checked by `.ci/check-api`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use kintok::{GroupedTokenizer, LinkCounts};

use crate::support::*;

const FOLDERS: &str = "byte-bpe classic-bpe wordpiece unigram sp-bpe sp-unigram regex cobpe classic extended";

fn golden(name: &str) -> PathBuf {
    Path::new(SAMPLE).with_file_name("v1").join(name)
}

fn read(path: impl AsRef<Path>) -> String {
    std::fs::read_to_string(path).unwrap()
}

#[track_caller]
fn run_among_golden_files(line: &str) -> String {
    let ran = finish(Scratch::new().command(line).current_dir(golden("")));
    assert_eq!(ran.code, Some(0), "{line}: {}", ran.err);
    ran.out
}

#[test]
fn saved_files_give_the_same_ids_groups_and_links() {
    let answers: BTreeMap<String, String> = serde_json::from_str(&read(golden("answers.json"))).unwrap();
    assert_eq!(answers.len(), 21);
    for (line, expected) in answers {
        assert_eq!(run_among_golden_files(&line), expected, "{line}");
    }
}

#[test]
fn saved_folders_lose_nothing_when_they_are_saved_again() {
    let scratch = Scratch::new();
    for name in FOLDERS.split(' ') {
        GroupedTokenizer::from_pretrained(golden(name)).unwrap().save_pretrained(scratch.path(name)).unwrap();
        for file in std::fs::read_dir(golden(name)).unwrap().map(|entry| entry.unwrap().file_name()) {
            // The list of new tokens belongs to the run of `extend`, and `groups.json` names it.
            if name != "extended" || !matches!(file.to_str(), Some("new-tokens.json" | "groups.json")) {
                let [old, new] = [golden(name), scratch.path(name)]
                    .map(|folder| std::fs::read(folder.join(&file)).unwrap());
                assert!(old == new, "{name}/{file:?}");
            }
        }
    }
}

#[test]
fn saved_counts_give_the_same_groups() {
    for name in FOLDERS.split(' ').filter(|&name| name != "extended") {
        assert!(
            GroupedTokenizer::from_pretrained(golden(name)).unwrap().assess().unwrap().is_some(),
            "{name}"
        );
    }
    let counts = LinkCounts::load(golden("counts.json")).unwrap();
    assert_eq!((counts.pairs(), counts.to_json()), (60, read(golden("counts.json"))));
}

#[test]
fn pack_writes_the_same_arrays() {
    let scratch = Scratch::new();
    run_among_golden_files(&format!(
        "pack byte-bpe text.txt --pairs-out --out {}",
        scratch.path("bpe").display()
    ));
    run_among_golden_files(&format!("pack cobpe text.txt --out {}", scratch.path("cobpe").display()));
    for file in std::fs::read_dir(golden("packed")).unwrap().map(Result::unwrap) {
        let [old, new] =
            [file.path(), scratch.path(file.file_name())].map(|path| std::fs::read(path).unwrap());
        if file.path().extension().is_some_and(|extension| extension == "npy") {
            assert_eq!(old, new);
            continue;
        }
        // The description may gain keys.
        let [old, new] = [old, new].map(|bytes| serde_json::from_slice::<serde_json::Value>(&bytes).unwrap());
        for (key, value) in old.as_object().unwrap() {
            assert_eq!(&new[key], value, "{key}");
        }
    }
}

#[test]
fn every_flag_and_feature_is_still_there() {
    let scratch = Scratch::new();
    for line in read(golden("flags.txt")).lines() {
        let (command, flags) = line.split_once(": ").unwrap();
        let help = scratch.ok(&format!("{command} --help"));
        let listed = help
            .lines()
            .filter_map(|line| line.split_whitespace().take(2).find(|word| word.starts_with("--")));
        let listed = Vec::from_iter(listed);
        for flag in flags.split(' ') {
            assert!(listed.contains(&flag), "kintok {command} has lost {flag}");
        }
    }
    for feature in
        "cli hub neural candle cuda metal onnx libtorch plugins parquet xlsx compression".split(' ')
    {
        assert!(include_str!("../../Cargo.toml").contains(&format!("\n{feature} = [")), "{feature}");
    }
}

#[test]
#[cfg(unix)]
#[ignore = "needs a C compiler"]
fn a_plugin_built_with_the_released_header_runs() {
    let scratch = Scratch::new();
    // A header beside the source is found before today's.
    scratch.write("kintok_plugin.h", read(golden("kintok_plugin.h")));
    scratch.compile("old.so", &read(golden("cognates.c")));
    scratch.ok("backends --check --plugin old.so");
    scratch.ok("train --pairs sample.tsv:en,fr --plugin old.so --out t");
    assert_has(scratch.ok("inspect t --word ~music"), &["' musique'"]);
}

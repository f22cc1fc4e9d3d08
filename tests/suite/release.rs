//! What a release saved opens whole. `tests/data/v1`, `v2` and `v3` hold three releases' own files.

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

/// A scratch folder with a copy of one release's files, whose commands name `../sample.tsv`.
fn copy_of(release: &str) -> Scratch {
    let scratch = Scratch::new();
    let folder = Path::new(SAMPLE).with_file_name(release);
    for path in glob::glob(&format!("{}/**/*.*", folder.display())).unwrap().flatten() {
        scratch.write(path.strip_prefix(&folder).unwrap().to_str().unwrap(), std::fs::read(&path).unwrap());
    }
    scratch
}

#[test]
fn saved_aligners_and_extended_tokenizers_answer_alike() {
    let scratch = copy_of("v2");
    let answers: BTreeMap<String, String> = serde_json::from_str(&scratch.read("answers.json")).unwrap();
    assert_eq!(answers.len(), 5);
    for (line, expected) in answers {
        assert_eq!(scratch.ok(&line.replace("../", "")), expected, "{line}");
    }
}

#[test]
fn sharing_weights_bounds_megatron_files_and_swaps_are_the_same() {
    let scratch = copy_of("v2");
    scratch.ok("export tok --sharing new/sharing.safetensors");
    scratch.ok("pack tok text.txt --out new/packed/npy");
    scratch.ok("pack tok text.txt --layout megatron --out new/packed/megatron");
    scratch.ok("pack tok text.txt --switch 1 --lexicon lexicon.tsv --out new/packed/switched");
    let packed = ["npy.ids.npy", "npy.bounds.npy", "megatron.bin", "megatron.idx", "switched.ids.npy"];
    for name in packed.map(|name| format!("packed/{name}")).into_iter().chain(["sharing.safetensors".into()])
    {
        let [old, new] =
            [name.clone(), format!("new/{name}")].map(|name| std::fs::read(scratch.path(name)).unwrap());
        assert!(old == new, "{name}");
    }
}

#[test]
fn saved_files_give_the_same_ids_groups_and_links() {
    let answers: BTreeMap<String, String> = serde_json::from_str(&read(golden("answers.json"))).unwrap();
    assert_eq!(answers.len(), 21);
    for (line, expected) in answers {
        // That release recognised special tokens unasked.
        let asked =
            if line.starts_with("encode") && !line.contains("--ordinary") { " --special" } else { "" };
        assert_eq!(run_among_golden_files(&format!("{line}{asked}")), expected, "{line}");
    }
}

#[test]
fn saved_folders_lose_nothing_when_they_are_saved_again() {
    let scratch = Scratch::new();
    for name in FOLDERS.split(' ') {
        GroupedTokenizer::from_pretrained(golden(name)).unwrap().save_pretrained(scratch.path(name)).unwrap();
        for file in std::fs::read_dir(golden(name)).unwrap().map(|entry| entry.unwrap().file_name()) {
            let [old, new] =
                [golden(name), scratch.path(name)].map(|folder| std::fs::read(folder.join(&file)).unwrap());
            assert!(old == new, "{name}/{file:?}");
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

#[test]
fn a_language_that_was_saved_with_three_letters_has_two() {
    let counts = LinkCounts::load(copy_of("v2").path("counts-lug.json")).unwrap();
    assert_eq!(counts.languages(), ["en", "lg"]);
}

/// Runs the third release's recorded commands that do, or do not, need the plugin.
fn replay_third_release(scratch: &Scratch, with_plugin: bool) -> usize {
    let mut answers: BTreeMap<String, String> = serde_json::from_str(&scratch.read("answers.json")).unwrap();
    answers.retain(|line, _| line.contains("PLUGIN") == with_plugin);
    for (line, expected) in &answers {
        let found = scratch.ok(&line.replace("../", "").replace("PLUGIN", "libdiagonal.so"));
        // The wording for people has changed, but not the tokens and the figures.
        let reworded = expected
            .replace("taught a meaning", "initialised from aligned source tokens")
            .replace("taught: ", "initialised from: ");
        assert_eq!(found, reworded, "{line}");
    }
    answers.len()
}

#[test]
fn an_adapted_model_and_an_aligner_with_trust_answer_alike() {
    let scratch = copy_of("v3");
    assert_eq!(replay_third_release(&scratch, false), 4);
    let line = "align --pairs sample.tsv:en,fr --aligner mock --link-rule joint --load-aligner trust.json";
    assert!(!scratch.run(line).err.contains("trust in"), "the saved trust must be used, not estimated again");
}

#[test]
#[cfg(unix)]
#[ignore = "needs the diagonal plugin to be built"]
fn an_aligner_with_a_plugins_state_answers_alike() {
    let scratch = copy_of("v3");
    scratch.copy_built("libdiagonal.so", "libdiagonal.so");
    assert_eq!(replay_third_release(&scratch, true), 1);
}

#[test]
fn saved_runs_still_identify_the_pairs_that_were_counted() {
    let scratch = copy_of("v3");
    let counts = LinkCounts::load(scratch.path("tok/link-counts.json")).unwrap();
    assert_eq!(counts.to_json(), scratch.read("tok/link-counts.json"));
    scratch.ok("train --tokenizer tok --pairs sample.tsv:en,fr --limit 90 --out more");
    assert_eq!(LinkCounts::load(scratch.path("more/link-counts.json")).unwrap().pairs(), 90);
}

#[test]
fn an_adapted_model_can_be_adapted_again() {
    let scratch = copy_of("v3");
    let before = GroupedTokenizer::from_pretrained(scratch.path("adapted")).unwrap();
    assert_eq!(before.new_tokens().unwrap().len(), 120);
    scratch.ok("adapt adapted --pairs sample.tsv:en,de --out wider");
    let after = GroupedTokenizer::from_pretrained(scratch.path("wider")).unwrap();
    assert!((0..before.vocab_size() as u32).all(|id| after.id_to_token(id) == before.id_to_token(id)));
}

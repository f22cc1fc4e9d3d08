//! No command loses work or files.

use std::io::Write;
use std::process::{Command, Stdio};

use crate::support::*;

fn hidden_files(scratch: &Scratch) -> usize {
    std::fs::read_dir(scratch.path(""))
        .unwrap()
        .flatten()
        .filter(|entry| entry.file_name().to_string_lossy().starts_with('.'))
        .count()
}

#[test]
fn an_input_is_never_an_output() {
    let (scratch, sample) = (Scratch::trained(), std::fs::read_to_string(SAMPLE).unwrap());
    std::os::unix::fs::symlink("sample.tsv", scratch.path("link")).unwrap();
    for command in [
        "count --tokenizer tok --pairs sample.tsv --out",
        "align --pairs sample.tsv --html",
        "align --pairs *.tsv --save-aligner",
        "stats tok --text sample.tsv:en --html",
    ] {
        for output in ["sample.tsv", "link"] {
            scratch.fails(&format!("{command} {output}"), 1, &["is an input"]);
        }
    }
    scratch.fails("inspect tok --html tok/groups.json", 1, &["is an input"]);
    assert_eq!(scratch.read("sample.tsv"), sample);
    scratch.write("words/vocab.txt", "some text");
    scratch.fails("train --text words/vocab.txt --algorithm wordpiece --out words", 1, &["is an input"]);
}

#[test]
fn pack_replaces_only_its_own_files_and_leaves_none_stale() {
    let scratch = Scratch::trained();
    scratch.write("train.json", "{\"mine\": 1}");
    scratch.fails("pack tok sample.tsv:en --out train", 1, &["train.json", "not written by pack"]);
    assert_eq!(scratch.read("train.json"), "{\"mine\": 1}");
    scratch.ok("pack tok sample.tsv:en --out p --pairs-out");
    scratch.ok("pack tok sample.tsv:fr --out p");
    assert!(scratch.path("p.ids.npy").exists() && !scratch.path("p.groups.npy").exists());
}

#[test]
fn links_and_pipes_are_written_through() {
    let scratch = Scratch::new();
    std::os::unix::fs::symlink("target.html", scratch.path("link")).unwrap();
    scratch.ok("explain abab --html link");
    assert!(scratch.path("link").is_symlink() && scratch.read("target.html").starts_with("<!doctype"));

    assert!(Command::new("mkfifo").arg(scratch.path("pipe")).status().unwrap().success());
    let mut child = scratch.command("explain abab --html pipe -q").spawn().unwrap();
    assert_eq!(scratch.read("pipe"), scratch.read("target.html"));
    assert!(child.wait().unwrap().success());
    assert_eq!(scratch.ok("explain abab --html /dev/fd/1"), scratch.read("target.html"));
}

#[test]
fn a_signal_leaves_nothing_behind() {
    let scratch = Scratch::trained();
    for signal in ["-INT", "-TERM"] {
        let mut child = scratch.command("pack tok - --out p -q").stdin(Stdio::piped()).spawn().unwrap();
        // More than a pipe holds, so packing has begun once this is written.
        let mut input = child.stdin.take().unwrap();
        input.write_all("the king\n".repeat(200_000).as_bytes()).unwrap();
        assert_eq!(hidden_files(&scratch), 2, "the ids and the bounds");
        Command::new("sh").arg("-c").arg(format!("kill {signal} {}", child.id())).status().unwrap();
        assert!(!child.wait().unwrap().success());
        assert_eq!(hidden_files(&scratch), 0);
    }
}

#[test]
fn the_checkpoint_outlives_a_failure_after_linking() {
    let scratch = Scratch::new();
    let train = "train --pairs sample.tsv:en,fr --always always --max-group-size 2 --out t";
    scratch.write("always", "king\troi\nking\tchien\n");
    assert_ne!(scratch.run(train).code, Some(0));
    scratch.write("always", "king\troi\n");
    scratch.warns(train, &["resuming from", "3 of 3 chunks"]);
    assert!(!scratch.path("t.checkpoint").exists());
    assert_has(scratch.ok("inspect t --word ~king"), &["' roi'"]);
}

#[test]
fn saved_files_that_do_not_belong_together_are_refused() {
    let scratch = Scratch::trained();
    scratch.ok("count --tokenizer tok --pairs sample.tsv:en,fr --shard 1/2 --out 1.json");
    scratch.ok("count --tokenizer tok --pairs sample.tsv:en,fr --shard 2/2 --out 2.json --aligner mock");
    scratch.fails("regroup tok --counts 1.json 2.json", 1, &["2.json", "another aligner"]);

    scratch.write("later.json", r#"{"format_version": 99, "languages": 7}"#);
    scratch.fails("regroup tok --counts later.json", 1, &["needs a newer kintok"]);
    scratch.fails("align --pairs sample.tsv --load-aligner later.json", 1, &["needs a newer kintok"]);
    scratch.write("tok/groups.json", scratch.read("later.json"));
    scratch.fails("encode tok king", 1, &["needs a newer kintok"]);
    std::fs::remove_file(scratch.path("tok/groups.json")).unwrap();
    scratch.fails("encode tok king", 1, &["groups.json", "missing beside link-counts.json"]);
}

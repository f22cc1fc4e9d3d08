//! Mutation fuzzing of the readers and loaders. Each test tries a few hundred seeded cases, or goes on for
//! `KINTOK_FUZZ_SECONDS` if that is set. A panic fails it, and so does a hang.

use std::path::Path;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use kintok::jobs::align::{self, AlignOptions};
use kintok::{Corpus, EncodeOptions, GroupedTokenizer, Progress, ReadOptions, Source};
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use crate::corpus::{compressed, spellings};
use crate::support::*;

const QUICK_CASES: usize = 300;
const HANG: Duration = Duration::from_secs(120);
const MARKS: &[u8] = b"\"\\\n\r\t,;|<>/&{}[]:#-0199 \x00\xff\xc3";

fn mutate(mut bytes: Vec<u8>, edits: &[(u8, usize, usize, u8)]) -> Vec<u8> {
    for &(kind, at, other, byte) in edits {
        let (at, other, mark) =
            (at % (bytes.len() + 1), other % (bytes.len() + 1), MARKS[usize::from(byte) % MARKS.len()]);
        let stretch = |start: usize, most: usize| start..bytes.len().min(start + most);
        let (replaced, new) = match kind % 16 {
            0 => (at..bytes.len(), vec![]),
            1..=3 => (stretch(at, 1), vec![byte]),
            4..=6 => (stretch(at, 1), vec![mark]),
            7..=9 => (at..at, vec![mark]),
            10..=12 => (stretch(at, usize::from(byte % 32)), vec![]),
            _ => (at..at, bytes[stretch(other, usize::from(byte % 64))].to_vec()),
        };
        bytes.splice(replaced, new);
    }
    bytes
}

/// Damages each file in turn, and hands `read` its path.
fn fuzz(scratch: Scratch, files: Vec<(String, Vec<u8>)>, read: fn(&Path) -> kintok::Result<()>) {
    let seconds = std::env::var("KINTOK_FUZZ_SECONDS").ok().map(|seconds| seconds.parse().unwrap());
    let (sender, outcomes) = mpsc::channel();
    let worker = std::thread::spawn(move || {
        let (mut runner, started) = (TestRunner::new(seeded()), Instant::now());
        let goes_on = |&(case, _): &(usize, _)| {
            seconds.map_or(case < QUICK_CASES, |seconds| started.elapsed().as_secs() < seconds)
        };
        for (_, (name, bytes)) in files.iter().cycle().enumerate().take_while(goes_on) {
            let edits = prop::collection::vec(any::<(u8, usize, usize, u8)>(), 1..4)
                .new_tree(&mut runner)
                .unwrap()
                .current();
            scratch.write(name, mutate(bytes.clone(), &edits));
            sender.send(read(&scratch.path(name)).is_ok()).unwrap();
            scratch.write(name, bytes);
        }
    });
    let results: Vec<bool> = std::iter::from_fn(|| outcomes.recv_timeout(HANG).ok()).collect();
    assert_eq!(outcomes.try_recv(), Err(mpsc::TryRecvError::Disconnected), "case {} hangs", results.len());
    worker.join().unwrap();
    assert!(
        results.contains(&true) && results.contains(&false),
        "the damage should be harmless at times, and at times not"
    );
    println!("{} cases", results.len());
}

fn read_pairs(path: &Path) -> kintok::Result<()> {
    let mut options = ReadOptions::default();
    options.skip_bad = path.metadata().unwrap().len().is_multiple_of(2);
    Corpus::read(&[Source::new(path.to_str().unwrap())], &options, &Progress::default()).map(drop)
}

fn fuzz_reader(formats: &[&str]) {
    let scratch = Scratch::new();
    let has_format = |bytes: &Vec<u8>| {
        scratch.write("corpus", bytes);
        let source = Source::new(scratch.path("corpus").to_str().unwrap());
        let corpus = Corpus::read(&[source], &ReadOptions::default(), &Progress::default()).unwrap();
        formats.contains(&corpus.reports()[0].format.to_string().as_str())
    };
    let files = spellings()
        .into_iter()
        .chain(compressed())
        .filter(has_format)
        .map(|bytes| ("corpus".into(), bytes))
        .collect();
    fuzz(scratch, files, read_pairs);
}

#[test]
fn tables() {
    fuzz_reader(&["tsv", "csv", "bars"]);
}

#[test]
fn json() {
    fuzz_reader(&["json", "jsonl"]);
}

#[test]
fn xml() {
    fuzz_reader(&["tmx", "xliff"]);
}

#[test]
fn po() {
    fuzz_reader(&["po"]);
}

#[test]
fn zipped_moses_files() {
    fuzz_reader(&["moses"]);
}

#[test]
fn saved_tokenizers() {
    let (scratch, mut files) = (Scratch::new(), Vec::new());
    for kind in
        ["byte-bpe", "classic-bpe", "wordpiece", "sp-bpe", "sp-unigram", "cobpe", r"regex --pattern \w+"]
    {
        let folder = &kind[..5];
        scratch.ok(&format!("train --pairs sample.tsv:en,fr --limit 9 --min-link-count 2 --vocab-size 340 --out {folder} --algorithm {kind}"));
        for entry in scratch.path(folder).read_dir().unwrap().flatten() {
            files.push((
                format!("{folder}/{}", entry.file_name().display()),
                std::fs::read(entry.path()).unwrap(),
            ));
        }
    }
    files.sort();
    fuzz(scratch, files, |path| {
        let name = path.file_name().unwrap().to_str().unwrap();
        let is_whole =
            ["tokenizer.model", "regex_pattern.txt"].contains(&name) || path.ends_with("wordp/vocab.txt");
        // Without its groups' hash to stop it, a damaged vocabulary gets as far as encoding.
        if is_whole || name == "tokenizer.json" {
            let tokenizer = load(path)?;
            return tokenizer
                .decode_positions(&tokenizer.positions("The king's (old) é国 ▁ 123", Recognise::All)?)
                .map(drop);
        }
        if name == "modifiers.json" {
            return kintok::vocab::cobpe::Modifiers::load(path).map(drop);
        }
        let tokenizer = GroupedTokenizer::from_pretrained(path.parent().unwrap())?;
        tokenizer.encode_positions("the king", EncodeOptions::default().with_eos(true))?;
        tokenizer.assess().map(|_| drop(tokenizer.snapshot()))
    });
}

#[test]
fn saved_aligners() {
    let scratch = Scratch::new();
    scratch.ok("align --pairs sample.tsv:en,fr --limit 3 --save-aligner model.json");
    let files = vec![("model.json".into(), scratch.read("model.json").into())];
    fuzz(scratch, files, |path| {
        let corpus = Corpus::from_pairs([("The king is old.", "Le roi est vieux.")])?;
        let mut options = AlignOptions::default();
        options.load_aligner = Some(path.to_owned());
        align::run(&corpus, &options, &kintok::Context::default())?.for_each(&corpus, |_| Ok(()))
    });
}

use std::process::Stdio;

use crate::support::*;

fn trained() -> Scratch {
    let scratch = Scratch::new();
    scratch
        .ok("train --pairs sample.tsv:en,fr --vocab-size 1500 --additional-tokens <think>,</think> --out t");
    scratch
}

#[test]
fn settings_are_checked_before_the_work() {
    let scratch = Scratch::new();
    let cases: [(&str, i32, &[&str]); 10] = [
        ("--vocab-size 100", 2, &["at least 259"]),
        ("--algorithm wordpiece --vocab-size 10", 2, &["need at least"]),
        ("--max-group-size 1", 2, &["at least 2"]),
        ("--min-dice NaN", 2, &["from 0 to 1"]),
        ("--score frequency", 2, &["does not apply"]),
        ("--layer 3", 2, &["statistical", "--aligner"]),
        ("--special-tokens a,b", 2, &["three"]),
        ("--backend nope", 2, &["candle", "mock", "--plugin"]),
        ("--backend candle --device cuda:99", 1, &["cuda:99", "not present"]),
        ("--dictionary missing.txt", 1, &["missing.txt"]),
    ];
    cases.iter().for_each(|(flags, code, words)| {
        scratch.fails(&format!("train --pairs sample.tsv --out t {flags}"), *code, words)
    });
    scratch.fails("train --pairs sample.tsv --out sample.tsv/t", 1, &["cannot be written"]);
    assert!(!scratch.path("t").exists());
    assert_has(scratch.run("train --pairs sample.tsv --out t").err, &["too small for 8192", "hint"]);
}

#[test]
fn a_file_comes_back_exactly() {
    let scratch = trained();
    for text in ["\u{feff}The king\r\n\n  <|im_end|><think> 国\u{2028}\nno end", "\n", ""] {
        scratch.write("text", text);
        scratch.write("ids", scratch.ok("encode t --ids --special --input text"));
        assert_eq!(scratch.ok("decode t --input ids --keep-special"), text);
    }
    assert_eq!(scratch.ok("decode t 1 3 2"), "<think>\n");
    assert_eq!(scratch.ok("encode t --ids --bos --eos <think>"), "1 3 2\n");
    assert_eq!(scratch.json("encode t é~king")["offsets"], serde_json::json!([[0, 1], [1, 6]]));
    scratch.fails("decode t 5 99999", 1, &["position 1", "99999"]);
}

#[test]
fn saving_touches_no_other_file_and_damage_is_named() {
    let scratch = trained();
    scratch.write("t/notes.txt", "mine");
    let groups = scratch.read("t/groups.json");
    scratch.write("broken.jsonl", "{\"en\": \"a\", \"fr\": \"b\"}\n{");
    scratch.fails("train --pairs broken.jsonl --out t", 1, &["line 2"]);
    assert!(scratch.read("t/groups.json") == groups);
    scratch.ok("train --text sample.tsv:en --vocab-size 1500 --out t");
    assert!(scratch.read("t/notes.txt") == "mine" && !scratch.path("t/link-counts.json").exists());
    for (damaged, cause) in [
        (groups.clone(), "another vocabulary"),
        (groups[..99].into(), "cannot be loaded"),
        (groups.replacen(": 1,", ": 9,", 1), "upgrade"),
    ] {
        scratch.write("t/groups.json", damaged);
        scratch.fails("inspect t", 1, &["groups.json", cause]);
    }
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let scratch = trained();
    scratch.write("text", "the king\n".repeat(500_000));
    let mut child = scratch
        .command("encode t --input text")
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    drop(child.stdout.take());
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty());
}

#[test]
fn pack_keeps_order_and_takes_reserved_tokens_for_text() {
    let scratch = trained();
    let documents: Vec<String> = (0..40_000).map(|number| format!("line {number}\n<|im_end|>")).collect();
    scratch.write(
        "docs.jsonl",
        String::from_iter(documents.iter().map(|text| format!("{}\n", serde_json::json!({"text": text})))),
    );
    assert_eq!(scratch.json("pack t docs.jsonl --out p --pairs-out --threads 3")["documents"], 40_000);
    let bytes = std::fs::read(scratch.path("p.ids.npy")).unwrap();
    let ids: Vec<u32> =
        bytes[128..].as_chunks().0.iter().map(|pair| u16::from_le_bytes(*pair).into()).collect();
    let tokenizer = kintok::GroupedTokenizer::from_pretrained(scratch.path("t")).unwrap();
    assert!(ids.split_inclusive(|&id| id == 2).map(|ids| tokenizer.decode(ids).unwrap()).eq(documents));
}

#[test]
fn stats_and_eval_give_their_figures() {
    let scratch = trained();
    scratch.write("a.en", "The king\n");
    scratch.write("a.zh", "国王\n");
    let rows = scratch.json("stats t --text a.en a.zh");
    assert_eq!(
        (&rows[0]["bytes_per_token"], &rows[1]["language"], &rows[1]["fragment_rate"]),
        (&4.0.into(), &"zh".into(), &1.0.into())
    );
    // As many lines do not make two files parallel.
    assert!(rows[1]["cost"].is_null());
    assert_eq!(scratch.json("stats t --pairs a:en,zh")[1]["cost"], 3.0);
    scratch.write("words", "king\troi\ndog\tchat\ncat\tchien\n");
    assert_eq!(
        scratch.json("eval groups t --dictionary words"),
        serde_json::json!({"precision": 33.3, "recall": 33.3, "f1": 33.3, "found": 1, "groupable": 3})
    );
}

#[test]
fn grouping_or_extending_an_existing_tokenizer_keeps_its_ids() {
    let scratch = trained();
    scratch.ok("train --tokenizer t --pairs sample.tsv:en,fr --aligner mock --out grouped");
    assert!(scratch.read("t/tokenizer.json") == scratch.read("grouped/tokenizer.json"));
    scratch.write("new.txt", "привет мир\n");
    scratch.ok("extend t --text new.txt --add 5 --out wider");
    assert_eq!(scratch.ok("encode t The~king"), scratch.ok("encode wider The~king"));
    assert_has(scratch.read("wider/new-tokens.json"), &["\"id\":1504", "pieces"]);
}

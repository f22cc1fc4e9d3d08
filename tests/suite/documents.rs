//! Documents and word lists, which go through the same reader as pairs.

use kintok::corpus::Documents;
use kintok::{Progress, ReadOptions, Source};

use crate::support::*;

fn documents(scratch: &Scratch, source: &str) -> Vec<String> {
    let source = Source::new(scratch.path(source).to_str().unwrap());
    Documents::open(&source, &ReadOptions::default(), &Progress::default())
        .unwrap()
        .map(Result::unwrap)
        .collect()
}

#[test]
fn structured_documents_give_their_text() {
    let scratch = Scratch::new();
    let cases = [
        ("shard_00:content", "{\"content\":\"one dog\"}\n{\"content\":\"a, b\"}"),
        ("records.txt", "{\"text\":\"one dog\"}\n{\"text\":\"a, b\"}"),
        ("d.csv:text", "id,text\n1,one dog\n2,\"a, b\"\n,\n"),
        ("table", "id\ttext\n1\tone dog\n2\ta, b\n"),
        ("one.csv", "Text\none dog\n\"a, b\"\n"),
        ("pairs.tsv:en", "fr\ten\nun chien\tone dog\na, b\ta, b\n"),
        ("bare.tsv:2", "un chien\tone dog\nc d\ta, b\n"),
        ("array.json", "[{\"text\":\"one dog\"},\n{\"text\":\"a, b\"}]"),
        ("strings.json", "[\n\"one dog\",\n\"a, b\"]"),
        ("python.jsonl:en", "{\"text\":\"one dog\",\"ppl\":NaN}\n{\"low\":-Infinity,\"text\":\"a, b\"}"),
        ("plain:en", "one dog\na, b\n"),
    ];
    for (source, text) in cases {
        scratch.write(source.split(':').next().unwrap(), text);
        assert_eq!(documents(&scratch, source), ["one dog", "a, b"], "{source}");
    }
    for prose in ["[[A link]] in a wiki", "[1]", "{name} said NaN", "Hello, text"] {
        scratch.write("prose", format!("{prose}\nmore\n"));
        assert_eq!(documents(&scratch, "prose"), [prose, "more"]);
    }
}

#[test]
fn pack_reads_what_pairs_are_read_from_and_refuses_what_they_refuse() {
    let scratch = Scratch::trained();
    scratch.write("long", format!("{{\"text\":\"{}\"}}\n{{\"text\":\"b\"}}\n", "a".repeat(300_000)));
    assert_has(scratch.piped("long", "pack tok - --out p --json").out, &["\"documents\":2,\"bytes\":300001"]);

    let mut tar = vec![0; 10_240];
    tar[257..262].copy_from_slice(b"ustar");
    scratch.write("z.tzst", zstd::encode_all(&tar[..], 1).unwrap());
    scratch.fails("pack tok z.tzst --out p", 1, &["z.tzst", "tar archive"]);

    scratch.write("cut.jsonl", "{\"text\":\"a\"}\n{\"text\":\"cut \\ud83d\"}\n{\"text\":\"b\"}\n");
    scratch.fails("pack tok cut.jsonl --out p", 1, &["line 2", "--skip-bad"]);
    scratch.warns("pack tok cut.jsonl --out p --skip-bad", &["2 documents read, 1 skipped"]);

    scratch.write("stray", ["été\n".as_bytes(), b"\xff\n"].concat());
    scratch.fails("pack tok stray --out p", 1, &["stray, line 2", "UTF-8"]);
    scratch.write("greek", b"\xe1\n");
    scratch.warns("pack tok greek --out p --encoding windows-1253", &["in windows-1253"]);
    scratch.warns("train --text greek --encoding windows-1253 --algorithm classic-bpe --out greek-tok", &[]);
    assert_has(scratch.read("greek-tok/tokenizer.json"), &["α"]);

    scratch.fails("pack tok sample.tsv --out p", 1, &["sample.tsv: looks structured", "--format text"]);
    assert!(!scratch.run("pack tok sample.tsv --out p --format text").err.contains("warning"));
}

#[test]
fn an_encoding_is_found_at_the_start_or_else_asked_for() {
    let (scratch, turkish) =
        (Scratch::new(), "Dağın başında yaşlı bir çoban ışığı söndürdü ve şarkı söyledi.");
    let saved = encoding_rs::WINDOWS_1254.encode(turkish).0;
    scratch.write("text", &saved);
    assert_eq!(documents(&scratch, "text"), [turkish]);
    scratch.write("text", ["plain\n".repeat(100_000).as_bytes(), &saved].concat());
    scratch.fails("train --text text --out t", 1, &["line 100001", "--encoding"]);
}

#[test]
fn word_lists_are_read_however_they_are_saved() {
    let scratch = Scratch::trained();
    let lists = [
        "king\troi\ndog\tchien\n",
        "1\tking\troi\n2\tdog\tchien\n",
        "\"king\",\"roi\"\n\"dog\",\"chien\"\n",
        "king,roi,noun\ndog,chien,noun\n",
        "{\"en\":\"king\",\"fr\":\"roi\"}\n{\"en\":\"dog\",\"fr\":\"chien\"}\n",
        "king \troi \ndog\tchien\tan animal\n",
        "king roi\nmother me\u{300}re\n",
        "[\" king\", \" roi\"]\ndog ||| chien\n",
        "English; French\nking; roi\n\ndog; chien\n",
    ];
    for list in lists {
        scratch.write("list", list);
        scratch.warns("regroup tok --dictionary list:en,fr --out other", &["2 of 2 entries"]);
        assert_eq!(scratch.json("eval groups tok --dictionary list")["found"], 2, "{list}");
    }
    scratch.write("list", "king\troi\nthree lone words\ndog\tchien\n");
    scratch.fails("regroup tok --dictionary list --out other", 1, &["list, line 2"]);
    scratch.warns("regroup tok --dictionary list --out other --skip-bad", &["1 skipped", "2 of 2"]);
}

#[test]
fn shards_are_read_in_order_of_name() {
    let scratch = Scratch::new();
    scratch.write("shards/part-1.tsv", "fr\ten\nun chat\ta cat\n");
    scratch.write("shards/part-0.tsv", "en\tfr\na dog\tun chien\n");
    scratch.write("shards/part-2.tsv", "");
    scratch.write("shards/README.md", "About these files");
    let expected = "[\"a dog\", \"un chien\"]\n[\"a cat\", \"un chat\"]\n";
    for source in ["shards/part-*.tsv:en,fr", "shards:en,fr", "shards", "./shards/"] {
        assert_eq!(scratch.ok(&format!("pairs {source}")), expected, "{source}");
    }
    assert_eq!(documents(&scratch, "shards:fr"), ["un chien", "un chat"]);
    assert_eq!(scratch.piped("shards/part-1.tsv", "pairs -:en,fr").out, "[\"a cat\", \"un chat\"]\n");
    scratch.write("shards/part-3.tsv", "en\tfr\na\tb\nalone\n");
    scratch.fails("pairs shards", 1, &["part-3.tsv, line 3"]);
}

#[test]
fn a_long_zstd_window_is_read() {
    let mut encoder = zstd::Encoder::new(Vec::new(), 1).unwrap();
    encoder.window_log(31).unwrap();
    std::io::Write::write_all(&mut encoder, b"one dog\n").unwrap();
    std::io::Write::flush(&mut encoder).unwrap();
    let scratch = Scratch::new();
    scratch.write("long.zst", encoder.finish().unwrap());
    assert_eq!(documents(&scratch, "long.zst"), ["one dog"]);
}

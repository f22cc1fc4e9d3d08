use std::io::{Cursor, Write};

use proptest::prelude::*;

use crate::support::*;

const EXPECTED: &str =
    "[\"\\\"Wait, he said\", \"« Attends », dit-il\"]\n[\"Tea & <milk>\", \"Thé ; lait\"]\n";
const TSV: &str = "\"Wait, he said\t« Attends », dit-il\nTea & <milk>\tThé ; lait\n";
const JSONL: &str = "{\"en\": \"\\\"Wait, he said\", \"fr\": \"« Attends », dit-il\"}\n{\"fr\": \"Thé ; lait\", \"en\": \"Tea & <milk>\"}\n";
const ENGLISH: &str = "\"Wait, he said\n\nTea & <milk>\n";
const FRENCH: &str = "« Attends », dit-il\nseul\nThé ; lait\n";

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

pub fn zip(members: &[(&str, &str)]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, text) in members {
        archive.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(text.as_bytes()).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

pub fn compressed() -> Vec<Vec<u8>> {
    let mut bzip = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::default());
    bzip.write_all(TSV.as_bytes()).unwrap();
    vec![
        gzip(JSONL),
        zstd::encode_all(JSONL.as_bytes(), 3).unwrap(),
        liblzma::encode_all(TSV.as_bytes(), 3).unwrap(),
        bzip.finish().unwrap(),
        zip(&[("README", "x"), ("c.en-fr.en", ENGLISH), ("c.en-fr.fr", FRENCH), ("c.en-fr.xml", "<x/>")]),
    ]
}

fn utf16(mark: &str) -> Vec<u8> {
    format!("{mark}{TSV}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

pub fn spellings() -> Vec<Vec<u8>> {
    let csv = "Title;\r\n\r\nid;English;French\r\n1;\"\"\"Wait, he said\";« Attends », dit-il\r\n2;Tea & <milk>;\"Thé ; lait\"\r\n";
    let texts = [
        TSV.to_owned(),
        csv.into(),
        TSV.replace('\n', "\r"),
        TSV.replace('\t', " ||| "),
        TSV.replace('\n', "\tCC-BY 2.0 someone\n\n"),
        format!("\u{feff}EN-us\tFr\r\n{}", TSV.replace('\n', "\r\n")),
        format!("1\t{}", TSV.replace('\t', "\t77\t").replacen('\n', "\n2\t", 1)),
        "en,fr\n\"\"\"Wait, he said\",\"« Attends », dit-il\"\nTea & <milk>,Thé ; lait".into(),
        format!("{JSONL}{{\"en\": null, \"fr\": \"seul\"}}"),
        JSONL.replace('{', "{\"id\": \"a1\", \"translation\": {").replace('}', "}}"),
        format!("[\n{}]", JSONL.replacen('\n', ",\n", 1)),
        format!("{{\"fr\": \"seul\"}}\n{JSONL}"),
        "en, fr\n\"\"\"Wait, he said\", \"« Attends », dit-il\"\nTea & <milk>, Thé ; lait".into(),
        EXPECTED.into(),
        "<tmx><header srclang=\"en\"/><body><tu><tuv xml:lang=\"fr\"><seg>« Attends », dit-il</seg></tuv><tuv xml:lang=\"en-US\"><seg>\"Wait, \
         <bpt>&lt;b&gt;</bpt>he said</seg></tuv></tu><tu><tuv xml:lang=\"EN\"><seg>Tea &amp; <![CDATA[<milk>]]></seg></tuv>\
         <tuv xml:lang=\"fr\"><seg>Th&#233; ; <hi>lait</hi></seg></tuv></tu></body></tmx>".into(),
        "<xliff><file source-language=\"en\" target-language=\"fr\"><trans-unit><source>\"Wait, <g>he</g> said</source><target>« Attends », dit-il\
         </target><alt-trans><target>non</target></alt-trans></trans-unit><trans-unit><source>Tea &amp; &lt;milk></source>\
         <target>Thé ; <x/>lait</target></trans-unit></file></xliff>".into(),
        "msgid \"\"\nmsgstr \"Language: fr\\n\"\n\n#, fuzzy\nmsgid \"no\"\nmsgstr \"oui\"\n\nmsgid \"\\\"Wait, \"\n\"he said\"\n\
         msgstr \"« Attends », dit-il\"\nmsgctxt \"x\"\nmsgid \"Tea & <milk>\"\nmsgstr \"Thé ; lait\"\n".into(),
    ];
    texts.into_iter().map(String::into_bytes).chain([utf16("\u{feff}")]).collect()
}

#[test]
fn every_format_reads_the_same_whatever_its_name() {
    let scratch = Scratch::new();
    for bytes in spellings().into_iter().chain(compressed()) {
        scratch.write("corpus", &bytes);
        for source in ["corpus", "corpus:en,fr"] {
            assert_eq!(
                scratch.ok(&format!("pairs {source}")),
                EXPECTED,
                "{}",
                String::from_utf8_lossy(&bytes)
            );
        }
        assert_eq!(
            finish(scratch.command("pairs -").stdin(std::fs::File::open(scratch.path("corpus")).unwrap()))
                .out,
            EXPECTED
        );
    }
    scratch.write("moses.en", ENGLISH);
    scratch.write("moses.fr.gz", gzip(FRENCH));
    let ran = scratch.run("pairs moses:en,fr");
    assert_eq!(ran.out, EXPECTED);
    assert_has(ran.err, &["moses, columns en, fr: 2 pairs read, 1 skipped (empty side)"]);
}

#[test]
fn only_a_line_feed_ends_a_line() {
    let scratch = Scratch::new();
    scratch.write("a.tsv", "a\u{2028}b\u{85}c\x0cd\re\tun\ntwo\tdeux\n");
    assert_eq!(scratch.ok("pairs a.tsv"), "[\"a\\u2028b\\u0085c\\fd\\re\", \"un\"]\n[\"two\", \"deux\"]\n");
}

#[test]
fn faults_are_named_with_their_line() {
    let scratch = Scratch::new();
    let cases: [(&str, Vec<u8>, &[&str]); 9] = [
        ("a.jsonl", format!("{JSONL}{{\"en\": \"cut").into(), &["a.jsonl, line 3", "--skip-bad"]),
        ("b.jsonl", [JSONL.as_bytes(), b"{\"en\": \"\xe9\"}"].concat(), &["line 3", "UTF-8"]),
        ("c.tsv", format!("{TSV}one\ttwo\tthree\n{TSV}").into(), &["line 3", "3 field"]),
        ("d.csv", "en,fr\na,b\n\"open,c\nd,e\n".into(), &["line 3", "never ends"]),
        (
            "e.tmx",
            "<tmx><body>\n<tu><tuv xml:lang=\"en\"><seg>a & b</seg></tuv></tu></body></tmx>".into(),
            &["line 2", "&amp;"],
        ),
        ("f.tsv", utf16(""), &["--encoding utf-16le"]),
        ("g.json", "[".repeat(500).into(), &["nesting"]),
        ("h.txt", "one column\nonly\n".into(), &["PREFIX:en,fr"]),
        ("i.tsv", format!("a\t{}", "b".repeat(9 << 20)).into(), &["line 1", "8 MiB"]),
    ];
    for (name, bytes, words) in cases {
        scratch.write(name, bytes);
        scratch.fails(&format!("pairs {name}"), 1, words);
    }
    assert_eq!(scratch.ok("pairs a.jsonl --skip-bad"), EXPECTED);
    assert_eq!(scratch.ok("pairs f.tsv --encoding utf-16le"), EXPECTED);
    scratch.fails("pairs sample.tsv:en,es", 1, &["no column es", "en, fr, de"]);
    scratch.write("m.en", ENGLISH);
    scratch.write("m.fr", "un\n");
    scratch.fails("pairs m:en,fr", 1, &["m.en: has 3 lines", "m.fr has 1"]);
    for bytes in compressed() {
        scratch.write("cut", &bytes[..bytes.len() - 9]);
        scratch.fails("pairs cut", 1, &["cut short"]);
    }
}

#[test]
fn slipped_files_and_unread_sources_are_warned_of() {
    let (scratch, rows) = (Scratch::new(), sample_rows());
    let column = |side: usize, skip: usize| {
        Vec::from_iter(rows[skip..skip + 500].iter().map(|row| row[side].as_str())).join("\n")
    };
    scratch.write("m.en", column(0, 0));
    scratch.write("m.fr", column(1, 1));
    assert_has(scratch.run("pairs m:en,fr").err, &["slipped"]);
    assert!(!scratch.run("pairs sample.tsv:en,fr").err.contains("warning"));
    assert_has(scratch.run("pairs sample.tsv:en,fr m:en,fr --limit 5").err, &["m is left unread"]);
}

#[test]
fn a_config_file_sets_each_source() {
    let scratch = Scratch::new();
    scratch.write("c.json", r#"[{"path": "sample.tsv", "columns": ["de", "en"], "rows": 1}, {"path": "sample.tsv", "columns": ["1", "2"], "rows": 1}]"#);
    assert_eq!(
        scratch.ok("pairs --config c.json"),
        "[\"Der König ist alt.\", \"The king is old.\"]\n[\"The king is old.\", \"Le roi est vieux.\"]\n"
    );
    assert_eq!(scratch.ok("pairs sample.tsv:en,fr,de --limit 1 --pivot de").lines().count(), 2);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn damage_gives_pairs_or_an_error_that_names_the_file(bytes in prop::sample::select(spellings()), edits in prop::collection::vec(any::<(usize, u8)>(), 1..5)) {
        let (folder, mut bytes) = (tempfile::tempdir().unwrap(), bytes);
        let length = bytes.len();
        edits.into_iter().for_each(|(at, byte)| bytes[at % length] = byte);
        let path = folder.path().join("corpus.dat");
        std::fs::write(&path, bytes).unwrap();
        match kintok::Corpus::read(&[kintok::Source::new(path.to_str().unwrap())], &Default::default(), &Default::default()) {
            Ok(corpus) => prop_assert!(corpus.rows() > 0 || !corpus.reports()[0].skipped.is_empty()),
            Err(error) => prop_assert!(error.to_string().starts_with(path.to_str().unwrap()), "{error}"),
        }
    }

    #[test]
    fn any_pairs_come_back_from_csv_and_json(pairs in prop::collection::vec(["[a-z]{4} [a-zé\",; \n]{0,9}[a-z]", "[a-z]{4} [a-z\"{}\\\\]{1,9}"], 1..6)) {
        let quoted = |text: &String| format!("\"{}\"", text.replace('"', "\"\""));
        let csv = String::from_iter(pairs.iter().map(|[en, fr]| format!("{},{}\n", quoted(en), quoted(fr))));
        let column = |side: usize| Vec::from_iter(pairs.iter().map(|pair| &pair[side]));
        let folder = tempfile::tempdir().unwrap();
        for text in [format!("en,fr\n{csv}"), serde_json::json!({"en": column(0), "fr": column(1)}).to_string()] {
            let path = folder.path().join("corpus");
            std::fs::write(&path, text).unwrap();
            let source = kintok::Source::new(path.to_str().unwrap());
            let mut reader = kintok::corpus::Reader::open(&source, &Default::default(), &Default::default()).unwrap();
            let rows = Vec::from_iter(std::iter::from_fn(|| reader.next_row().unwrap()));
            prop_assert_eq!(&rows, &pairs);
        }
    }
}

#[test]
fn a_drive_letter_is_no_list_of_columns() {
    let [plain, named] = [r"C:\data\corpus.tsv", r"C:\data\corpus:en,fr"].map(kintok::Source::new);
    assert_eq!((plain.path.as_str(), plain.columns.len()), (r"C:\data\corpus.tsv", 0));
    assert_eq!((named.path.as_str(), named.columns), (r"C:\data\corpus", vec!["en".into(), "fr".into()]));
}

//! Files of pairs that are easy to misread.

use crate::support::*;

/// The pairs of `text`, each as `first=second`, and what was said about them.
#[track_caller]
fn read(text: impl AsRef<[u8]>, columns: &str) -> (String, String) {
    let scratch = Scratch::new();
    scratch.write("file", text);
    let ran = scratch.run(&format!("pairs file{columns}"));
    assert_eq!(ran.code, Some(0), "{}", ran.err);
    let pairs = ran.out.lines().map(|line| serde_json::from_str::<[String; 2]>(line).unwrap().join("="));
    (Vec::from_iter(pairs).join("|"), ran.err)
}

#[test]
fn tables_and_json_give_the_sides_that_were_meant() {
    let cases = [
        (r#"{"id":"0","translation":{"en":"a b","id":"c d"}}"#, ":en,id", "a b=c d"),
        ("en\tkin\na b\tc d\n", "", "a b=c d"),
        ("luo\tkam\na b\tc d\n", "", "a b=c d"),
        ("and\tet\ndog\tchien\n", "", "and=et|dog=chien"),
        ("en\tfr\na b\tc d\nfr\ten\ng h\te f\n", "", "a b=c d|e f=g h"),
        (r#"{"en":["a b","e f"],"fr":["c d","g h"]}"#, "", "a b=c d|e f=g h"),
        (r#"{"en":{"0":"a b","1":"e f"},"fr":{"0":"c d","1":"g h"}}"#, ":en,fr", "a b=c d|e f=g h"),
        (r#"{"pair":["a b","c d"]}"#, "", "a b=c d"),
        ("# A corpus, made in 2020\n# Licence: none\n#\na b\tc d\n", "", "a b=c d"),
        ("#tag\t#mot\na b\tc d\n", "", "#tag=#mot|a b=c d"),
        ("\"en\" \"fr\"\n\"1\" \"a \\\"b\\\"\" \"c d\"\n", ":en,fr", "a \"b\"=c d"),
        ("\"en\"\t\"fr\"\n\"1\"\t\"a b\"\t\"c d\"\n\"2\"\t\"e f\"\t\"g h\"\n", "", "a b=c d|e f=g h"),
        (
            r#"{"translation":{"language":["de","en","fr"],"translation":["x y","a b","c d"]}}"#,
            ":en,fr",
            "a b=c d",
        ),
        (
            r#"{"t":[{"language":"fr","translation":"c d"},{"language":"en","translation":"a b"}]}"#,
            ":en,fr",
            "a b=c d",
        ),
    ];
    for (text, columns, expected) in cases {
        assert_eq!(read(text, columns).0, expected, "{text}");
    }
    assert_has(read("a b\tc d\ne f\t\ng h\ti j\n\tk l\n", "").1, &["2 skipped (empty side)", "line 2, 4"]);
    let scratch = Scratch::new();
    scratch.write("joined", "en\tfr\na b\tc d\nen\tde\ne f\tg h\n");
    scratch.fails("pairs joined", 1, &["line 3", "a header for en, de"]);
}

#[test]
fn blank_lines_at_the_end_do_not_count() {
    let scratch = Scratch::new();
    scratch.write("m.en", "a b\n\n\n");
    scratch.write("m.fr", "c d\n");
    assert_eq!(scratch.ok("pairs m:en,fr"), "[\"a b\", \"c d\"]\n");
    scratch.write("gold", "0-0 1-1\n\n");
    scratch.write("links", "0-0 1-1\n");
    assert_eq!(scratch.json("eval alignment --gold gold --links links")["aer"], 0.0);
    scratch.ok("train --pairs m:en,fr --links gold --out t");
}

fn xliff(units: &str) -> String {
    format!(
        "<xliff xmlns:sdl=\"urn:sdl\"><file source-language=\"en\" target-language=\"de\">{units}</file></xliff>"
    )
}

#[test]
fn xliff_follows_its_specification() {
    let unit = |attributes: &str, inside: &str| {
        format!("<trans-unit {attributes}><source>tall tree</source>{inside}</trans-unit>")
    };
    let good = [
        unit("", "<target>hoher Baum</target><sdl:seg-defs><sdl:seg id=\"1\"/></sdl:seg-defs>"),
        unit("", "<target><mrk mtype=\"x-sdl-deleted\">kleiner</mrk>hoher Baum</target>"),
        unit("", "<target>hoher<ph>&lt;br/&gt;</ph>Baum</target>"),
        unit(
            "",
            "<target>ho<g>her</g><x/>Baum</target><alt-trans><target state=\"new\">x</target></alt-trans>",
        ),
        unit("", "<target state=\"final\" state-qualifier=\"fuzzy-match\">hoher Baum</target>"),
    ];
    let unfit = [
        unit("", "<target state=\"needs-translation\">tall tree</target>"),
        unit("translate=\"no\"", "<target>tall tree</target>"),
        "<unit><segment state=\"initial\"><source>a</source><target>a</target></segment></unit>".into(),
        unit("", "<target state-qualifier=\"fuzzy-match\">kleiner Baum</target>"),
        unit(
            "",
            "<target>kleiner Baum</target><sdl:seg-defs><sdl:seg conf=\"Draft\" percent=\"80\"/></sdl:seg-defs>",
        ),
    ];
    let (pairs, notes) = read(xliff(&[unfit.concat(), good.concat()].concat()), "");
    assert_eq!(pairs, ["tall tree=hoher Baum"; 5].join("|"));
    assert_has(notes, &["2 skipped (fuzzy)", "3 skipped (not translated)"]);

    let file = |target: &str, word: &str| {
        format!(
            "<file source-language=\"en\" target-language=\"{target}\"><trans-unit><source>cat</source><target>{word}</target></trans-unit></file>"
        )
    };
    assert_eq!(
        read(format!("<xliff>{}{}</xliff>", file("fr", "chat"), file("de", "Katze")), "").0,
        "cat=chat"
    );
}

#[test]
fn tmx_keeps_one_variant_in_a_column() {
    let tmx = |units: &[(&str, &str)]| {
        let units = units.iter().map(|(tag, text)| format!("<tu><tuv xml:lang=\"en\"><seg>one<ph>&lt;br/&gt;</ph>two</seg></tuv><tuv xml:lang=\"{tag}\"><seg>{text}</seg></tuv></tu>"));
        format!("<tmx><body>{}</body></tmx>", String::from_iter(units))
    };
    let chinese = tmx(&[("zh-CN", "国"), ("zh-TW", "國"), ("zh-Hans", "门")]);
    for columns in ["", ":en,zh"] {
        let (pairs, notes) = read(&chinese, columns);
        assert_eq!(pairs, "one two=国|one two=门");
        assert_has(notes, &["zh-CN is read and zh-TW is not"]);
    }
    assert_eq!(read(&chinese, ":en,zh-TW").0, "one two=國");
    for columns in ["", ":en,fil"] {
        assert_eq!(read(tmx(&[("fil-PH", "isa dalawa")]), columns).0, "one two=isa dalawa");
    }
}

#[test]
fn catalogues_follow_gettext() {
    let arabic = "msgid \"\"\nmsgstr \"Language: ar\\nPlural-Forms: nplurals=6; plural=n==0 ? 0 : n==1 ? 1 : n==2 ? 2 : \
        n%100>=3 && n%100<=10 ? 3 : n%100>=11 ? 4 : 5;\\n\"\n\nmsgid \"file\"\nmsgid_plural \"files\"\n\
        msgstr[0] \"zero\"\nmsgstr[1] \"one\"\nmsgstr[2] \"two\"\nmsgstr[3] \"few\"\nmsgstr[4] \"many\"\nmsgstr[5] \"other\"\n";
    assert_eq!(read(arabic, "").0, "file=one|files=few");
    assert_eq!(read("msgid \"summer\"\nmsgstr \"\\303\\251t\\xc3\\xa9\"\n", "").0, "summer=été");
    let header = "msgid \"\"\nmsgstr \"\"\n\"Content-Type: text/plain; charset=ISO-8859-7\\n\"\n\nmsgid \"a\"\nmsgstr \"";
    assert_eq!(
        read(["# A translator\n".repeat(1000).as_bytes(), header.as_bytes(), b"\xe1\"\n"].concat(), "").0,
        "a=α"
    );
}

#[test]
fn an_archives_notes_are_told_from_a_corpus_with_a_like_name() {
    let members = [("INFO", "x"), ("infopankki.en-fi.en", "a b\n"), ("infopankki.en-fi.fi", "c d\n")];
    assert_eq!(read(crate::corpus::zip(&members), "").0, "a b=c d");
}

#[test]
fn a_saved_aligner_finds_the_order_of_unnamed_columns() {
    let scratch = Scratch::new();
    scratch.ok("align --pairs sample.tsv:en,fr --save-aligner aligner.json");
    scratch.write(
        "swapped",
        String::from_iter(sample_rows().iter().map(|row| format!("{} ||| {}\n", row[1], row[0]))),
    );
    let links = scratch.warns("align --pairs swapped --load-aligner aligner.json", &["other order"]);
    assert_eq!(links, scratch.ok("align --pairs sample.tsv:fr,en --load-aligner aligner.json"));
}

#[test]
fn lists_inside_records_give_their_pairs() {
    let scratch = Scratch::new();
    scratch.write(
        "smol.jsonl",
        r#"{"id": 1, "srcs": ["a b", "c d"], "trgs": ["e f", "g h"]}
{"id": 2, "srcs": ["i j"], "trgs": ["k l"]}"#,
    );
    assert_eq!(
        scratch.ok("pairs smol.jsonl"),
        "[\"a b\", \"e f\"]\n[\"c d\", \"g h\"]\n[\"i j\", \"k l\"]\n"
    );
    let entry = |extra: &str| {
        format!("{{\"word\": \"king\", \"pos\": \"noun\", {extra}\"senses\": [{{\"gloss\": \"un roi\"}}]}}\n")
            .repeat(2)
    };
    scratch.write("words.jsonl", entry(""));
    assert!(scratch.ok("pairs words.jsonl").starts_with("[\"king\", \"un roi\"]"));
    scratch.write("words.jsonl", entry("\"origin\": \"from cyning\", "));
    scratch.fails("pairs words.jsonl", 1, &["origin", "choose 2"]);
}

#[test]
fn a_unit_that_is_half_translated_gives_that_half() {
    let scratch = Scratch::new();
    let [first, second, target] = [(1, "One."), (2, "Two."), (1, "Un.")]
        .map(|(id, text)| format!("<mrk mtype=\"seg\" mid=\"{id}\">{text}</mrk>"));
    for source in [
        format!("<source>{first} {second}</source>"),
        format!("<source>One. Two.</source><seg-source>{first} {second}</seg-source>"),
    ] {
        scratch.write("a.xlf", format!("<xliff><file source-language=\"en\" target-language=\"fr\"><trans-unit>{source}<target>{target}</target></trans-unit></file></xliff>"));
        assert_eq!(scratch.ok("pairs a.xlf"), "[\"One.\", \"Un.\"]\n");
    }
}

#[test]
fn input_just_inside_the_limits_is_read() {
    let scratch = Scratch::new();
    scratch.write("long.tsv", format!("{0}\t{0}b\na\tb\n", "word, ".repeat(50_000)));
    assert_eq!(scratch.ok("pairs long.tsv").lines().count(), 2);
    let nested = |levels: usize| {
        format!(
            "{{\"fr\": \"un roi\", \"en\": \"a king\", \"x\": {}{}}}\n",
            "[".repeat(levels - 1),
            "]".repeat(levels - 1)
        )
    };
    scratch.write("deep.jsonl", nested(128));
    assert_eq!(scratch.ok("pairs deep.jsonl"), "[\"un roi\", \"a king\"]\n");
    scratch.write("deep.jsonl", nested(129));
    scratch.fails("pairs deep.jsonl", 1, &["limit of 128"]);
}

#[test]
fn a_guess_is_checked_against_what_it_gives() {
    let scratch = Scratch::new();
    scratch.write(
        "damaged.tsv",
        [&b"It costs \xa35\t5\n"[..], "the king\tкороль\n".repeat(50).as_bytes()].concat(),
    );
    scratch.fails("pairs damaged.tsv", 1, &["line 1", "not valid UTF-8"]);

    let pair = "[\"we eat\", \"nous mangeons\"]\n";
    let files = [
        ("turned.tsv", "fr\ten\nnous mangeons\twe eat\n", "first.tsv turned.tsv", 2),
        ("index.csv", ",english,french\n0,we eat,nous mangeons,\n1,we eat,nous mangeons,\n", "index.csv", 2),
        ("twice.tsv", "English\tFrench\nen\tfr\nwe eat\tnous mangeons\n", "twice.tsv", 1),
        ("lists.jsonl", r#"{"srcs": ["we eat"], "trgs": ["nous mangeons"]}"#, "lists.jsonl:srcs,trgs", 1),
        ("news_fra.txt", "nous mangeons\n", "news_{}.txt:eng,fra", 1),
    ];
    scratch.write("first.tsv", "en\tfr\nwe eat\tnous mangeons\n");
    scratch.write("news_eng.txt", "we eat\n");
    for (name, content, sources, count) in files {
        scratch.write(name, content);
        assert_eq!(scratch.ok(&format!("pairs {sources}")), pair.repeat(count), "{name}");
    }
    scratch.fails("pairs news_eng.txt news_fra.txt", 1, &["news_{}.txt:en,fr"]);

    scratch.write("sparse.tsv", format!("en\tfr\nwe eat\tnous mangeons\n{}", "we drink\t\n".repeat(30)));
    scratch.fails("pairs sparse.tsv", 1, &["only 1 rows", "30 lack a side", "--skip-bad"]);
    assert_eq!(scratch.ok("pairs sparse.tsv --skip-bad"), pair);
}

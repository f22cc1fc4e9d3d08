//! Translated documents in, sentence pairs out.

use std::collections::BTreeSet;
use std::io::Write;

use kintok_base::random::Random;
use serde_json::Value;

use crate::support::*;

type Pairs = Vec<[String; 2]>;

/// The sample's sentences in English and French, in an order in which neighbours have little in common.
fn sentences() -> Pairs {
    let mut random = Random::new(1);
    let mut pairs = Vec::from_iter(sample_rows().into_iter().map(|row| [row[0].clone(), row[1].clone()]));
    pairs.sort_by_cached_key(|_| random.bits());
    pairs
}

fn side(pairs: &[[String; 2]], side: usize) -> Vec<&str> {
    pairs.iter().map(|pair| pair[side].as_str()).collect()
}

fn parsed(printed: &str) -> Pairs {
    printed.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[track_caller]
fn assert_found(printed: &str, gold: &[[String; 2]], least_f1: f64) {
    let (found, gold) = (BTreeSet::from_iter(parsed(printed)), BTreeSet::from_iter(gold.iter().cloned()));
    let f1 = 2.0 * found.intersection(&gold).count() as f64 / (found.len() + gold.len()) as f64;
    assert!(f1 >= least_f1, "F1 {f1}: {:?}", Vec::from_iter(found.difference(&gold).take(5)));
}

fn wrapped(text: &str) -> String {
    let mut lines = vec![String::new()];
    for word in text.split(' ') {
        match lines.last_mut() {
            Some(line) if line.chars().count() + word.chars().count() < 60 => *line += &format!("{word} "),
            _ => lines.push(format!("{word} ")),
        }
    }
    lines.join("\n")
}

fn docx(paragraphs: &[String]) -> Vec<u8> {
    let paragraphs = paragraphs.iter().map(|text| {
        let (start, end) = text.split_at(text.ceil_char_boundary(5));
        format!("<w:p><w:r><w:t>{start}</w:t></w:r><w:del><w:r><w:delText>gone</w:delText></w:r></w:del><w:r><w:t>{end}</w:t></w:r></w:p>")
    });
    let mut archive = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    archive.start_file("word/document.xml", zip::write::SimpleFileOptions::default()).unwrap();
    write!(
        archive,
        "<w:document><w:body>{}</w:body></w:document>",
        String::from_iter(paragraphs).replace('\'', "&apos;")
    )
    .unwrap();
    archive.finish().unwrap().into_inner()
}

/// Subtitles in which each sentence has two cues.
fn subtitles(sentences: &[&str], header: &str, offset: usize) -> String {
    let time = |seconds: usize| format!("00:{:02}:{:02},000", seconds / 60, seconds % 60);
    let cues = sentences.iter().enumerate().flat_map(|(index, sentence)| {
        let (first, second) = sentence
            .rsplit_once(' ')
            .filter(|(_, last)| last.starts_with(char::is_lowercase))
            .unwrap_or((sentence, ""));
        [(0, first), (2, second)].map(|(delay, text)| {
            let start = offset + 5 * index + delay;
            format!("{index}\r\n{} --> {}\r\n<i>{text}</i>\r\n\r\n", time(start), time(start + 2))
        })
    });
    header.to_owned() + &String::from_iter(cues)
}

#[test]
fn every_format_gives_the_pairs() {
    let (scratch, pairs) = (Scratch::new(), sentences());
    let (english, french) = (side(&pairs, 0), side(&pairs, 1));
    let paragraphs = Vec::from_iter(french.chunks(7).map(|paragraph| paragraph.join(" ")));
    let each =
        |form: &dyn Fn(&str) -> String| String::from_iter(paragraphs.iter().map(|paragraph| form(paragraph)));
    scratch.write("en.txt", english.join(" "));
    let files = [
        ("glued.txt", french.concat().into_bytes()),
        ("wrapped.txt", each(&|text| wrapped(text) + "\n\n").into()),
        (
            "fr.md",
            format!(
                "---\ntitle: Un titre.\n---\n{}",
                each(&|text| format!("- **{text}**\n\n```\nlet code = 1;\n```\n\n"))
            )
            .into(),
        ),
        (
            "fr.html",
            format!(
                "<title>Titre.</title><nav>Accueil.</nav>{}",
                each(&|text| format!("<p><b>{}</b><script>a < b</script>\n", text.replace('é', "&eacute;")))
            )
            .into(),
        ),
        ("fr.docx", docx(&paragraphs)),
        ("fr.srt", subtitles(&french, "", 0).into()),
    ];
    for (name, bytes) in files {
        scratch.write(name, bytes);
        assert_found(&scratch.ok(&format!("pairs --documents en.txt {name}")), &pairs, 0.97);
    }
    let printed = scratch.ok("pairs --documents en.txt fr.html --json");
    let eighth: Value = serde_json::from_str(printed.lines().nth(7).unwrap()).unwrap();
    assert_eq!(
        (&eighth["lines"], &eighth["sentences"][1], &eighth["documents"][1]),
        (&[1, 2].into(), &[8, 8].into(), &"fr.html".into())
    );
}

#[test]
fn joined_sentences_and_missing_passages_are_found_on_any_number_of_threads() {
    let (scratch, mut lines, mut gold) = (Scratch::new(), [Vec::new(), Vec::new()], Vec::new());
    for (index, five) in sentences().chunks(5).enumerate() {
        let (joined, rest) = five.split_at(2 + index % 2);
        let whole = [0, 1].map(|at| side(joined, at).join(" "));
        let is_missing = (40..46).contains(&index);
        lines[1].extend(five.iter().map(|pair| pair[1].clone()));
        lines[0].extend([&whole].into_iter().chain(rest).filter(|_| !is_missing).map(|pair| pair[0].clone()));
        gold.extend([&whole].into_iter().chain(rest).filter(|_| !is_missing).cloned());
    }
    scratch.write("a", lines[0].join("\n"));
    scratch.write("b", lines[1].join("\n"));
    let printed = scratch.warns("pairs --documents a b --lines", &["sentences without a translation"]);
    assert_found(&printed, &gold, 0.95);
    assert_eq!(printed, scratch.ok("pairs --documents a b --lines --threads 1"));
}

#[test]
fn the_times_of_subtitles_align_sentences_that_nothing_else_tells_apart() {
    let scratch = Scratch::new();
    let starts = Vec::from_iter((0..40).map(|index| 4 * index + index * index % 3));
    let cue = |text: &str, start: usize| format!("00:{:02}.000 --> 00:{:02}.900\n{text}\n\n", start, start);
    let cues = |text: &str, offset: usize, missing: usize| {
        String::from_iter(
            starts.iter().filter(|&&start| start != missing).map(|start| cue(text, start + offset)),
        )
    };
    scratch.write("a.vtt", format!("WEBVTT\n\nNOTE a comment\n\n{}", cues("Yes, sir.", 0, 1)));
    scratch.write("b.vtt", format!("WEBVTT\n\n{}", cues("Oui, chef.", 7, starts[20])));
    let printed = scratch.ok("pairs --documents a.vtt b.vtt --json");
    let firsts = printed
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap()["sentences"][0][0].as_u64().unwrap());
    assert!(firsts.eq((1..=40).filter(|&number| number != 21)), "{printed}");
}

#[test]
fn verses_are_joined_by_their_keys() {
    let (scratch, pairs) = (Scratch::new(), sentences());
    for forms in [["GEN 1:#\t", "GEN 1:#\t"], ["Genesis 1:# ", "Genèse 1:# "], ["[GEN.1.#] ", "GEN.1.#|"]] {
        let verses = |at: usize| {
            Vec::from_iter(
                (1..)
                    .zip(side(&pairs, at))
                    .map(|(number, text)| forms[at].replace('#', &number.to_string()) + text),
            )
        };
        let (english, mut french) = (verses(0), verses(1));
        french.swap(10, 400);
        french.pop();
        scratch.write("a", english.join("\n"));
        scratch.write("b", french.join("\n"));
        assert_eq!(parsed(&scratch.ok("pairs --documents a b")), pairs[..pairs.len() - 1], "{forms:?}");
    }
}

#[test]
fn documents_are_matched_by_name_or_content_and_the_rest_are_named() {
    let (scratch, pairs) = (Scratch::new(), sentences());
    let documents = Vec::from_iter(pairs.chunks(47));
    for (number, document) in documents.iter().enumerate().take(11) {
        scratch.write(&format!("en/story-{number}.en.txt"), side(document, 0).join(" "));
    }
    // Two files have swapped names, one has another, one is a copy, and one has no partner.
    for (number, name) in [
        "story-0_FR",
        "story-2.fr",
        "story-1.fr",
        "conte",
        "story-4",
        "story-5",
        "story-6",
        "story-7",
        "story-8",
    ]
    .iter()
    .enumerate()
    {
        scratch.write(&format!("fr/{name}.txt"), side(documents[number], 1).join(" "));
    }
    scratch.write("fr/story-9.txt", side(documents[9], 0).join(" "));
    let said = [
        "story-9.txt is an untranslated copy",
        "story-10.en.txt: no translation",
        "9 pairs of documents (3 matched by content)",
    ];
    assert_found(&scratch.warns("pairs --documents en fr", &said), &pairs[..9 * 47], 0.97);

    assert_has(scratch.ok("lexicon --documents en fr"), &["king\troi"]);
    scratch.ok("train --documents en fr --languages en,fr --vocab-size 1500 --out tok");
    assert_has(scratch.ok("inspect tok --word king"), &["' roi'"]);
}

#[test]
fn other_pairs_a_dictionary_or_a_saved_aligner_help() {
    let scratch = Scratch::new();
    let english = [
        "The old king lives in a big castle.",
        "My sister buys bread and milk in the morning.",
        "The black dog drinks cold water.",
    ];
    let french =
        ["Le vieux roi vit dans un grand château.", "Le chien noir boit toujours de l’eau froide le soir."];
    scratch.write("a", english.join("\n"));
    scratch.write("b", french.join("\n"));
    let words = "roi king,chien dog,vieux old,boit drinks,noir black,eau water,froide cold,château castle,\
        sœur sister,pain bread,lait milk,matin morning,grand big";
    scratch.write("words", words.replace(' ', "\t").replace(',', "\n"));
    scratch.ok("align --pairs sample.tsv:en,fr --save-aligner saved.json");

    let pairs = "pairs --documents a b --languages en,fr --lines";
    assert_eq!(scratch.run(pairs).code, Some(1), "two sentences alone do not show a translation");
    assert_eq!(side(&parsed(&scratch.ok(&format!("{pairs} --pairs sample.tsv:fr,en"))), 1), french);
    for help in ["--dictionary words", "--load-aligner saved.json"] {
        let printed = scratch.ok(&format!("{pairs} {help}"));
        assert_eq!(side(&parsed(&printed), 0), [english[0], english[2]], "{help}");
    }
}

#[test]
fn bad_documents_are_named() {
    let (scratch, pairs) = (Scratch::new(), sentences());
    scratch.write("en/a.txt", side(&pairs[..250], 0).join(" "));
    scratch.write("other.txt", side(&pairs[250..], 1).join(" "));
    scratch.fails("pairs --documents en/a.txt other.txt", 1, &["other.txt", "not translations"]);
    scratch.fails("pairs --documents en/a.txt en/a.txt", 1, &["untranslated copy"]);
    scratch.write("fr/a.txt", side(&pairs[..250], 1).join(" "));
    for (content, cause) in [
        (" \n", "has no text"),
        ("%PDF-1.7", "pdftotext"),
        ("PK\x03\x04", ".docx"),
        ("WEBVTT\n\n1 --> x\n", "line 3"),
    ] {
        scratch.write("fr/b", content);
        scratch.fails("pairs --documents en fr", 1, &[cause, "--skip-bad"]);
        scratch.warns("pairs --documents en fr --skip-bad", &[cause, "1 files skipped"]);
    }
    scratch.write("fr/b", "a\n".repeat(10_000));
    std::fs::File::options().write(true).open(scratch.path("fr/b")).unwrap().set_len(65 << 20).unwrap();
    scratch.fails("pairs --documents en fr", 1, &["64 MiB"]);
    scratch.write("p.en", "a\nb\n");
    scratch.write("p.fr", "a\n");
    scratch.fails("pairs p:en,fr", 1, &["--documents"]);
}

#[test]
fn slipped_lines_and_whole_articles_are_repaired_for_learning() {
    let (scratch, pairs) = (Scratch::new(), sentences());
    scratch.write("slipped.en", side(&pairs[..500], 0).join("\n"));
    scratch.write("slipped.fr", side(&[&pairs[..20], &pairs[23..503]].concat(), 1).join("\n"));
    let articles = pairs
        .chunks(40)
        .map(|article| format!("{}\t{}\n", side(article, 0).join(" "), side(article, 1).join(" ")));
    scratch.write("articles.tsv", String::from_iter(articles));
    let entries = |lexicon: String| {
        BTreeSet::from_iter(lexicon.lines().map(|line| Vec::from_iter(line.split('\t').take(2)).join(" ")))
    };
    let clean = entries(scratch.ok("lexicon --pairs sample.tsv:en,fr"));
    for (source, said, rows) in
        [("slipped", "had slipped", 500), ("articles.tsv", "13 pairs of whole articles", 13)]
    {
        let found = entries(scratch.warns(&format!("lexicon --pairs {source}:en,fr"), &[said]));
        assert!(10 * found.intersection(&clean).count() > 9 * clean.len(), "{source}");
        scratch.warns(&format!("train --pairs {source}:en,fr --vocab-size 1000 --out tok"), &[said]);
        assert_eq!(scratch.ok(&format!("align --pairs {source}:en,fr")).lines().count(), rows);
    }
}

#[test]
#[ignore = "needs the data"]
fn sentences_are_aligned_on_real_text() {
    let scratch = Scratch::new();
    for (name, languages, least_f1) in
        [("textberg", ["de", "fr"], 0.9), ("news-zu", ["en", "zu"], 0.95), ("news-am", ["en", "am"], 0.93)]
    {
        let folder = data_folder().join("documents").join(name);
        let ran = finish(
            scratch
                .command("pairs --lines --documents")
                .args(languages.map(|language| folder.join(language))),
        );
        let unspaced =
            |text: &str| text.replace(|character: char| character != '\n' && character.is_whitespace(), "");
        assert_found(
            &unspaced(&ran.out),
            &parsed(&unspaced(&std::fs::read_to_string(folder.join("gold.jsonl")).unwrap())),
            least_f1,
        );
    }
}

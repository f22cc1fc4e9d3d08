//! Every job finds the same words, and reads the lexicon that kintok writes.

use kintok::corpus::PairList;
use kintok::{Progress, Source};
use proptest::prelude::*;

use crate::support::{Scratch, assert_has, seeded};

/// The lexicon's words for each of `translations`, which are those of `word0`, `word1` and so on.
fn lexicon(language: &str, translations: &[&str], between: &str) -> Vec<String> {
    let scratch = Scratch::new();
    let mut text = format!("en\t{language}\n");
    for round in 0..6 {
        for (a, b) in (0..translations.len())
            .flat_map(|a| (0..translations.len()).map(move |b| (a, b)))
            .filter(|(a, b)| a != b)
        {
            let [first, second] = [a, b].map(|at| translations[at].split('|').cycle().nth(round).unwrap());
            text += &format!("word{a} word{b}\t{first}{between}{second}\n");
        }
    }
    scratch.write("pairs.tsv", text);
    let printed = scratch.ok("lexicon --pairs pairs.tsv");
    let rows = Vec::from_iter(printed.lines().map(|line| Vec::from_iter(line.split('\t'))));
    let of = |at: usize| {
        Vec::from_iter(rows.iter().filter(|row| row[0] == format!("word{at}")).map(|row| row[1])).join("|")
    };
    (0..translations.len()).map(of).collect()
}

#[test]
fn a_lexicon_has_the_corpus_s_own_words() {
    let forms = ["tog'", "m+k+", "'yar", "w'ekibiina|W’ekibiina", "café|cafe\u{301}", "'dar'|dar,|dar-|dar"];
    assert_eq!(lexicon("uz", &forms, " "), ["tog'", "m+k+", "'yar", "w'ekibiina", "café", "dar"]);
    assert_eq!(lexicon("tr", &["Irmak|ırmak", "İyi|iyi", "kral"], " "), ["ırmak", "iyi", "kral"]);
    assert_eq!(lexicon("am", &["ንጉሥ", "ውሻ", "ቤት"], "፡"), ["ንጉሥ", "ውሻ", "ቤት"]);
}

fn packed(scratch: &Scratch, arguments: &str) -> Vec<String> {
    scratch.ok(&format!("pack tok {arguments} --layout megatron --out p"));
    scratch.documents("p")
}

#[test]
fn switching_swaps_words_as_the_lexicon_has_them() {
    let scratch = Scratch::trained();
    for (list, text, wanted) in [
        ("well\tvizuri\nwell-known\tmaarufu", "Well-known, well-fed, well.", "Maarufu, well-fed, vizuri."),
        (
            "news\thabari",
            "news@example.org example.org/news 'news'",
            "news@example.org example.org/news 'habari'",
        ),
        ("durban\teThekwini", "Durban", "eThekwini"),
        ("tog'\tmountain\nm+k+\tgiven", "Tog’ m+k+.", "Mountain given."),
        ("水\twater", "我想要水。", "我想要water。"),
        ("de\tde\t9\t0.8\t0.7\nthe\tmu\t90\t0.21\t0.3\nking\troi\t9\t0.3\t0.9", "the king", "the roi"),
        ("en\tfr\t9\t0.8\t0.7", "en", "fr"),
    ] {
        scratch.write("l.tsv", list);
        scratch.write("text.txt", text);
        assert_eq!(packed(&scratch, "text.txt --switch 1 --lexicon l.tsv"), [wanted]);
    }
}

#[test]
fn a_lexicon_is_used_if_it_can_be_and_else_refused() {
    let scratch = Scratch::trained();
    for (name, text) in
        [("l.tsv", "roi\tking\n"), ("empty.tsv", "\n"), ("text.txt", "the king\n"), ("blank.txt", "")]
    {
        scratch.write(name, text);
    }
    assert_eq!(packed(&scratch, "text.txt:en --switch 1 --lexicon l.tsv:fr,en"), ["the roi"]);
    assert_eq!(packed(&scratch, "text.txt:lug --switch 1 --lexicon l.tsv:fr,lg"), ["the roi"]);
    scratch.fails("pack tok text.txt --switch 1 --lexicon l.tsv:fr,en --out p", 2, &["text.txt:en"]);
    scratch.fails(
        "pack tok text.txt:de --switch 1 --lexicon l.tsv:fr,en --out p",
        2,
        &["no source is in either"],
    );
    scratch.fails("pack tok text.txt --switch 1 --lexicon empty.tsv --out p", 1, &["empty.tsv"]);
    scratch.fails("pack tok blank.txt --out p", 1, &["blank.txt", "no text"]);
}

#[test]
fn each_copy_gets_its_own_swaps() {
    let scratch = Scratch::trained();
    scratch.write("l.tsv", "king\troi\n");
    scratch.write("text.en", "king ".repeat(40));
    scratch.write("text.de", "Haus ".repeat(400));
    let mut copies = packed(&scratch, "text.en text.de --weights 1,1 --switch 0.5 --lexicon l.tsv:en,fr");
    copies.retain(|text| text.contains("king"));
    assert!(copies.len() > 4 && copies[1..].iter().all(|copy| *copy != copies[0] && copy.contains("roi")));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 300, ..seeded() })]

    #[test]
    fn a_lexicon_is_read_back_whole(
        words in prop::collection::vec(prop::array::uniform2(
            "en|fr|de|to|is|est|source|target|text|id|msgid|b52|nan|#?'?[a-zé水]{1,3}[-'+\",;|]?[a-z]\\+?"
        ), 1..6),
        languages in "|:en,fr",
    ) {
        let scratch = Scratch::new();
        scratch.write("l.tsv", String::from_iter(words.iter().map(|[a, b]| format!("{a}\t{b}\t9\t0.8000\t1.0000\n"))));
        let source = Source::new(&format!("{}{languages}", scratch.path("l.tsv").display()));
        let entries = PairList::read(&source, &Progress::default()).unwrap().entries;
        prop_assert!(entries.iter().all(|entry| entry.shares == Some([0.8, 1.0])));
        prop_assert_eq!(Vec::from_iter(entries.into_iter().map(|entry| entry.words)), words);
    }
}

#[test]
fn marks_that_only_decorate_a_word_give_no_entry_of_their_own() {
    let scratch = Scratch::new();
    scratch.write("pairs.tsv", "جميل\tlovely\nجمـــيل\tlovely\nինչու\twhy\nինչո՞ւ\twhy\n".repeat(5));
    let lexicon = scratch.ok("lexicon --pairs pairs.tsv");
    assert_eq!(lexicon.lines().count(), 3, "{lexicon}");
    assert_has(lexicon, &["جميل\tlovely\t10", "ինչու\twhy\t10"]);
}

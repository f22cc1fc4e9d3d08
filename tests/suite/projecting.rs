//! Labels across the links.

use kintok::traits::Link;
use kintok::words::{Projection, Span};
use proptest::prelude::*;

use crate::support::*;

const PROJECT: &str = "align --pairs few.tsv:en,fr sample.tsv:en,fr --project labels";
const LABELS: &str = "The B-X\nking I-X\nis O\nin O\nthe O\nhouse B-LOC\n. O\n\n";
const PROJECTED: &str = "Le B-X\nroi I-X\nest O\ndans O\nla O\nmaison B-LOC\n. O\n\n";

fn with_labels(labels: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("few.tsv", "The king is in the house.\tLe roi est dans la maison.\nthe king zzq\tle roi\n");
    scratch.write("labels", labels);
    scratch
}

#[test]
fn labels_reach_the_translation_however_they_are_saved() {
    for labels in [
        LABELS.to_owned(),
        LABELS.trim_end().replace('\n', "\r\n"),
        LABELS.replace("B-", "I-"),
        LABELS.replace("I-X", "E-X").replace("B-LOC", "S-LOC"),
        LABELS.replace("B-", "").replace("I-", ""),
        LABELS.replace("B-", "B_").replace("I-", "M_").replace(" O", " 0"),
        LABELS.replace("B-X", "X-B").replace("I-X", "X-I").replace("B-LOC", "LOC-B").replace(" O", " -"),
        LABELS.trim_end().replace('\n', " 0.99\n") + " 1.0",
        String::from_iter(
            (1..).zip(LABELS.trim_end().lines()).map(|(number, row)| format!("{number} {row} - -\n")),
        ),
        format!(
            "# text = He sent an e-mail\n{}",
            String::from_iter(LABELS.trim_end().lines().map(|row| format!("en:{row}\n")))
        ),
        format!("\u{feff}-DOCSTART- -X- O\n\n\n# text = The king\n{}", LABELS.replace(' ', " NN ")),
    ] {
        assert_eq!(with_labels(&labels).ok(PROJECT), PROJECTED, "{labels}");
    }
    assert_eq!(with_labels(&LABELS.replace(' ', "\t")).ok(PROJECT), PROJECTED.replace(' ', "\t"));
}

#[test]
fn a_span_without_sure_links_is_counted_and_its_sentence_can_be_left_out() {
    let scratch = with_labels(&format!("{LABELS}the O\nking O\nzzq B-PER\n"));
    let all = scratch.warns(PROJECT, &["2 of 3 spans", "1 spans in 1 sentences", "--drop-unsure"]);
    assert_eq!(all, format!("{PROJECTED}le O\nroi O\n\n"));
    assert_eq!(scratch.ok(&format!("{PROJECT} --drop-unsure")), PROJECTED);
    assert_has(scratch.ok(&format!("{PROJECT} --json")), &[r#""lost":[{"start":2,"end":3,"label":"PER"}]"#]);
}

#[test]
fn labels_that_do_not_match_name_the_line() {
    for (labels, words) in [
        (LABELS.replace("house", "horse"), ["line 6", "\"horse\""]),
        (LABELS.replace(". O\n", ""), ["line 6", "the labels end here"]),
        (LABELS.replace("is O", "is"), ["line 3", "has no label"]),
        (format!("{}more O", &LABELS[..LABELS.len() - 1]), ["line 8", "sentence ends"]),
        (String::new(), ["labels", "has no sentence"]),
    ] {
        with_labels(&labels).fails(PROJECT, 1, &words);
    }
    let scratch = with_labels(&format!("{LABELS}the O\nking O\nzzq O\n\nmore O\n"));
    scratch.fails("align --pairs few.tsv --project labels", 1, &["line 13", "after the last pair"]);
}

#[test]
fn a_span_takes_in_a_gap_but_not_a_stray_link() {
    let links = [(0, 1), (1, 3), (1, 8), (2, 5), (3, 6)].map(|(first, second)| Link::new(first, second, 0.9));
    let projected = Projection::new(&[Span { words: 0..2, label: () }], &links, [4, 9]).unwrap();
    assert_eq!(projected.spans, [Span { words: 1..4, label: () }]);
    assert!(Projection::new(&[Span { words: 3..5, label: () }], &links, [4, 9]).is_err());
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn each_span_is_lost_or_is_whole_and_alone(
        links in prop::collection::vec((0..8usize, 0..10usize, 0.0..1.0f32), 0..20),
        spans in prop::collection::vec((0..6usize, 1..4usize), 0..5),
    ) {
        let links = Vec::from_iter(links.into_iter().map(|(first, second, sure)| Link::new(first, second, sure)));
        let spans = Vec::from_iter(spans.into_iter().zip(0..).map(|((start, length), label)| Span { words: start..start + length, label }));
        let projection: Projection<usize> = Projection::new(&spans, &links, [8, 10]).unwrap();
        let mut labels = Vec::from_iter(projection.spans.iter().chain(&projection.lost).map(|span| span.label));
        labels.sort_unstable();
        prop_assert_eq!(labels, Vec::from_iter(0..spans.len()));
        prop_assert!(projection.spans.windows(2).all(|two| two[0].words.end <= two[1].words.start));
        for Span { words, label } in &projection.spans {
            let carries = |link: &Link| spans[*label].words.contains(&link.first) && words.contains(&link.second);
            prop_assert!(links.iter().any(|link| link.confidence >= 0.5 && carries(link)));
        }
    }
}

#[test]
fn bare_marks_and_conll_u_are_read_and_what_is_no_tag_is_refused() {
    let unnamed = LABELS.replace("-X", "").replace("-LOC", "");
    assert_eq!(with_labels(&unnamed).ok(PROJECT), PROJECTED.replace("LOC", "X"));
    let rows = (1..).zip(LABELS.trim_end().lines()).map(|(number, row)| {
        let (word, tag) = row.split_once(' ').unwrap();
        format!("{number}\t{word}\t{word}\tNOUN\t_\t_\t0\troot\t_\tSpaceAfter=No|NER={tag}\n")
    });
    assert_eq!(with_labels(&String::from_iter(rows)).ok(PROJECT), PROJECTED.replace(' ', "\t"));
    for tags in
        [["1", "2", "0"], ["LABEL_1", "LABEL_2", "LABEL_0"], ["0.5", "0.2", "0.9"], ["le", "roi", "est"]]
    {
        let labels = LABELS
            .replace("B-X", tags[0])
            .replace("I-X", tags[1])
            .replace("B-LOC", tags[0])
            .replace('O', tags[2]);
        with_labels(&labels).fails(PROJECT, 1, &["labels", "line 1", "is not a tag"]);
    }
}

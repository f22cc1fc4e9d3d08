//! CoNLL files: a row for each token, with its label last, and an empty row after each sentence.

use std::path::Path;

use kintok_base::error::{Result, excerpt};
use kintok_corpus::Lines;

use crate::words::Span;

/// One labelled sentence. Its spans are indices into its tokens.
#[derive(Default)]
pub struct Labelled {
    /// Each token, with its line number.
    pub tokens: Vec<(String, u64)>,
    pub spans: Vec<Span>,
    /// Whether the next token may continue the last span.
    is_open: bool,
}

impl Labelled {
    /// Adds a token. Its tag may follow the IO, IOB1, IOB2, BIOES or BILOU scheme.
    fn push(&mut self, token: &str, tag: &str, line: u64) {
        let at = self.tokens.len();
        self.tokens.push((token.to_owned(), line));
        if tag.eq_ignore_ascii_case("O") || tag == "_" {
            self.is_open = false;
            return;
        }
        let marked = tag.split_once('-').map(|(mark, label)| (mark.to_uppercase(), label));
        let (mark, label) = marked
            .filter(|(mark, _)| mark.len() == 1 && "BIESLU".contains(mark))
            .unwrap_or(("I".into(), tag));
        match self.spans.last_mut() {
            Some(span) if self.is_open && span.label == label && "IEL".contains(&mark) => span.words.end += 1,
            _ => self.spans.push(Span { words: at..at + 1, label: label.to_owned() }),
        }
        self.is_open = "BI".contains(&mark);
    }
}

/// The sentences of a file, one at a time.
pub struct Conll {
    pub lines: Lines,
    /// Whether the columns are separated by tabs.
    pub has_tabs: bool,
}

impl Conll {
    pub fn open(path: &Path) -> Result<Self> {
        Ok(Self { lines: Lines::open(path)?, has_tabs: false })
    }

    pub fn next_sentence(&mut self) -> Result<Option<Labelled>> {
        let mut sentence = Labelled::default();
        while let Some(line) = self.lines.next_text()? {
            let has_tabs = line.trim().contains('\t');
            let cells =
                line.split(if has_tabs { '\t' } else { ' ' }).map(str::trim).filter(|cell| !cell.is_empty());
            let cells = Vec::from_iter(cells);
            // `#` is a token too, but then its row ends in a tag.
            let is_tag = |cell: &str| cell == "O" || cell.get(1..2) == Some("-");
            match cells[..] {
                [] if sentence.tokens.is_empty() => {}
                [] => break,
                ["-DOCSTART-", ..] => {}
                [first, ..]
                    if sentence.tokens.is_empty()
                        && first.starts_with('#')
                        && !is_tag(cells[cells.len() - 1]) => {}
                [only] => {
                    let advice = "give a token and its label, with a tab or a space between them";
                    return Err(self.lines.error(format!("{} has no label; {advice}", excerpt(only))));
                }
                [token, .., tag] => {
                    self.has_tabs |= has_tabs;
                    sentence.push(token, tag, self.lines.number);
                }
            }
        }
        Ok(Some(sentence).filter(|sentence| !sentence.tokens.is_empty()))
    }
}

/// The IOB2 tags of a sentence of `words` words.
pub fn tags(spans: &[Span], words: usize) -> Vec<String> {
    let mut tags = vec!["O".to_owned(); words];
    for Span { words, label } in spans {
        for at in words.clone() {
            tags[at] = format!("{}-{label}", if at == words.start { 'B' } else { 'I' });
        }
    }
    tags
}

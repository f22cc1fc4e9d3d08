//! Recognises the tag column of a CoNLL file, and turns its tags into spans.

use rustc_hash::FxHashSet;

use crate::words::Span;

/// A column without `O` and without marks is taken for labels only if it has at most this many, as parts of speech do.
const MOST_BARE_LABELS: usize = 60;
/// The label of a span in a scheme with only `B` and `I`.
const UNNAMED: &str = "X";

#[derive(Clone, Copy, PartialEq)]
pub enum Tag<'a> {
    Outside,
    /// A tag such as `B-PER`, `B_PER` or `PER-B`: its mark in upper case, and its label.
    Marked(u8, &'a str),
    /// A label alone, as in the IO scheme.
    Bare(&'a str),
    /// A number, a class index such as `LABEL_3`, or anything else that says nothing about spans.
    Invalid,
}

impl<'a> Tag<'a> {
    pub fn parse(cell: &'a str) -> Self {
        // CoNLL-U keeps its entities among other attributes, as in `SpaceAfter=No|NER=B-PER`.
        if cell.contains('=') {
            let mut attributes = cell.split('|').filter_map(|attribute| attribute.split_once('='));
            let entity = attributes
                .find(|(key, _)| ["ner", "name", "ne", "entity"].contains(&key.to_lowercase().as_str()));
            return entity.map_or(Self::Outside, |(_, tag)| Self::parse(tag));
        }
        let is_mark = |mark: &u8| b"BIMESLU".contains(&mark.to_ascii_uppercase());
        match cell.as_bytes() {
            b"O" | b"o" | b"0" | b"-" | b"_" | b"" => Self::Outside,
            [mark] if is_mark(mark) && mark.is_ascii_uppercase() => Self::Marked(*mark, UNNAMED),
            [mark, b'-' | b'_', _, ..] if is_mark(mark) => {
                Self::Marked(mark.to_ascii_uppercase(), &cell[2..])
            }
            [_, .., b'-' | b'_', mark] if is_mark(mark) && mark.is_ascii_uppercase() => {
                Self::Marked(*mark, &cell[..cell.len() - 2])
            }
            _ if cell.parse::<f32>().is_ok() || cell.to_uppercase().starts_with("LABEL_") => Self::Invalid,
            _ => Self::Bare(cell),
        }
    }
}

/// The index of the column of tags among `columns`, which are those after the tokens. As an error it returns the row
/// and the column of the cell that is most clearly no tag.
pub fn tag_column(columns: &[Vec<&str>]) -> Result<usize, [usize; 2]> {
    let tags =
        Vec::from_iter(columns.iter().map(|cells| Vec::from_iter(cells.iter().map(|cell| Tag::parse(cell)))));
    let count =
        |column: usize, test: fn(&Tag<'_>) -> bool| tags[column].iter().filter(|tag| test(tag)).count();
    let is_marked: fn(&Tag<'_>) -> bool = |tag| matches!(tag, Tag::Marked(..));
    let is_unmarked: fn(&Tag<'_>) -> bool = |tag| matches!(tag, Tag::Bare(_) | Tag::Invalid);
    let labels = |column: usize| {
        FxHashSet::from_iter(
            tags[column]
                .iter()
                .filter_map(|tag| if let Tag::Marked(_, label) = tag { Some(*label) } else { None }),
        )
    };

    // The entity column comes after any column of chunk tags. A score or an annotator's name may come after it.
    let has_scheme = |column: &usize| {
        count(*column, is_marked) > count(*column, is_unmarked)
            || columns[*column].iter().all(|&cell| cell == "O")
    };
    if let Some(mut column) = (0..columns.len()).rev().find(has_scheme) {
        // GermEval's last column has only the entities that are nested inside those of the one before.
        if column > 0
            && has_scheme(&(column - 1))
            && !labels(column).is_disjoint(&labels(column - 1))
            && count(column - 1, is_marked) > count(column, is_marked)
        {
            column -= 1;
        }
        return tags[column].iter().position(is_unmarked).map_or(Ok(column), |row| Err([row, column]));
    }
    let is_filler = |column: &usize| {
        columns[*column]
            .iter()
            .all(|cell| ["_", "-"].contains(cell) || cell.contains('.') && cell.parse::<f32>().is_ok())
    };
    let column = (0..columns.len()).rev().find(|column| !is_filler(column)).ok_or([0, columns.len() - 1])?;
    let bare =
        FxHashSet::from_iter(columns[column].iter().filter(|cell| matches!(Tag::parse(cell), Tag::Bare(_))));
    let has_outside = columns[column].iter().any(|cell| ["O", "o", "0", "-"].contains(cell));
    let are_words = bare.len() > MOST_BARE_LABELS
        || !has_outside && bare.iter().any(|label| label.contains(char::is_lowercase));
    let invalid =
        tags[column].iter().position(|tag| *tag == Tag::Invalid || are_words && matches!(tag, Tag::Bare(_)));
    invalid.or(bare.is_empty().then_some(0)).map_or(Ok(column), |row| Err([row, column]))
}

/// The spans of one sentence's `tags`, in the IO, IOB1, IOB2, BIOES, BMES or BILOU scheme.
pub fn spans<'a>(tags: impl Iterator<Item = Tag<'a>>) -> Vec<Span> {
    let (mut spans, mut is_open) = (Vec::<Span>::new(), false);
    for (at, tag) in tags.enumerate() {
        let (mark, label) = match tag {
            Tag::Marked(mark, label) => (mark, label),
            Tag::Bare(label) => (b'I', label),
            Tag::Outside | Tag::Invalid => (b'O', ""),
        };
        match spans.last_mut() {
            _ if mark == b'O' => {}
            Some(span) if is_open && span.label == label && b"IMEL".contains(&mark) => span.words.end += 1,
            _ => spans.push(Span { words: at..at + 1, label: label.to_owned() }),
        }
        is_open = b"BIM".contains(&mark);
    }
    spans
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

//! Plain text: a paragraph on each line, hard-wrapped paragraphs, or lines that each start with a key.

use kintok_base::text::{has_text, is_unspaced};
use rustc_hash::FxHashSet;

use super::Paragraph;

/// Text is hard-wrapped only if its long lines have at most this many characters.
const WIDEST_WRAP: usize = 160;
/// A line counts as full if the next word would have taken it past this share of the text's width. Text from a PDF
/// has a proportional font, so its full lines differ in length.
const FULL_SHARE: f32 = 0.8;
/// A text has keys if this share of its lines start with distinct ones.
const KEYED_SHARE: f32 = 0.9;
const LONGEST_KEY: usize = 40;

/// Splits off a key: a short field before a tab or a bar, a reference such as `1 Kings 2:3`, or an id such as `GEN.1.1`.
fn split_key(line: &str) -> Option<(&str, &str)> {
    let has_digit = |text: &str| text.contains(|character: char| character.is_ascii_digit());
    let head = &line[..line.floor_char_boundary(LONGEST_KEY)];
    let separator = head.rfind(['\t', '|']).filter(|&at| has_digit(&head[..at]) || !head[..at].contains(' '));
    let word_ends =
        || head.match_indices(' ').map(|(at, _)| at).chain((head == line).then_some(line.len())).take(5);
    let is_reference = |text: &str| {
        let last = text.trim_end_matches([']', ')', '.', ':']).rsplit_once([':', '.', ',']);
        last.is_some_and(|(chapter, verse)| {
            chapter.ends_with(|last: char| last.is_ascii_digit()) && verse.parse::<u32>().is_ok()
        })
    };
    let end = separator
        .or_else(|| word_ends().find(|&end| is_reference(&line[..end])))
        .or_else(|| word_ends().next().filter(|&end| has_digit(&line[..end])))?;
    Some((
        line[..end].trim_matches(['[', ']', '(', ')', ' ', '\t', '|']),
        line[end..].trim_start_matches(['\t', '|']),
    ))
}

fn keyed(lines: &[(u64, &str)]) -> Option<Vec<Paragraph>> {
    let split = Vec::from_iter(lines.iter().map(|(_, line)| split_key(line.trim_start())));
    let keys = FxHashSet::from_iter(split.iter().flatten().map(|(key, _)| key));
    let paragraphs = lines.iter().zip(&split).map(|(&(number, line), split)| match split {
        Some((key, text)) => Paragraph { key: Some(key.to_lowercase()), ..Paragraph::new(text, number) },
        None => Paragraph::new(line, number),
    });
    (keys.len() >= 3 && keys.len() as f32 >= KEYED_SHARE * lines.len() as f32).then(|| paragraphs.collect())
}

/// For each line, whether the next one continues it.
fn wrapped_lines(lines: &[(u64, &str)]) -> Vec<bool> {
    let length = |line: &str| line.trim_end().chars().count();
    let mut lengths = Vec::from_iter(lines.iter().map(|(_, line)| length(line)));
    lengths.sort_unstable();
    let width = lengths.get(lengths.len() * 9 / 10).copied().unwrap_or(0);
    let is_full = lines.array_windows().map(|&[(number, line), (next_number, next)]| {
        let word = next
            .trim_start()
            .chars()
            .take_while(|&character| character != ' ' && !is_unspaced(character))
            .count();
        next_number == number + 1 && (length(line) + 1 + word) as f32 > FULL_SHARE * width as f32
    });
    let is_full = Vec::from_iter(is_full.chain([false]));
    // A wrapped line seldom ends in punctuation, while a line that is a whole sentence usually does.
    let ends_in_word = |line: &str| {
        line.trim_end().ends_with(|last: char| kintok_base::text::is_letter(last) || ",-".contains(last))
    };
    let open =
        lines.iter().zip(&is_full).filter(|((_, line), is_full)| **is_full && ends_in_word(line)).count();
    let is_wrapped = width <= WIDEST_WRAP && 3 * open > lines.len();
    if is_wrapped { is_full } else { vec![false; lines.len()] }
}

/// Appends a wrapped line to its paragraph, with a space unless the break was inside a word or a script without spaces.
pub(super) fn continue_paragraph(paragraph: &mut String, line: &str) {
    let is_hyphenated = paragraph.strip_suffix('-').is_some_and(|word| word.ends_with(char::is_alphabetic));
    if !(is_hyphenated || paragraph.ends_with(is_unspaced) && line.starts_with(is_unspaced)) {
        paragraph.push(' ');
    }
    paragraph.push_str(line);
}

pub(super) fn paragraphs(lines: &[String], by_lines: bool) -> Vec<Paragraph> {
    let lines =
        Vec::from_iter((1..).zip(lines.iter().map(String::as_str)).filter(|(_, line)| has_text(line)));
    if let Some(paragraphs) = keyed(&lines) {
        return paragraphs;
    }
    let is_wrapped = if by_lines { vec![false; lines.len()] } else { wrapped_lines(&lines) };
    let mut paragraphs: Vec<Paragraph> = Vec::new();
    for (index, &(number, line)) in lines.iter().enumerate() {
        let line = Paragraph::new(line, number);
        match paragraphs.last_mut() {
            Some(paragraph) if is_wrapped[index - 1] => continue_paragraph(&mut paragraph.text, &line.text),
            _ => paragraphs.push(line),
        }
    }
    paragraphs
}

//! SRT and WebVTT. In both, a cue is a line `START --> END` and then its text, up to an empty line.

use std::ops::Range;

use kintok_base::text::{has_text, is_letter};

use super::{Paragraph, markup, plain};

/// A sentence may continue in the next cue if that follows within this many seconds.
const LONGEST_PAUSE: f32 = 2.0;

/// Parses `HH:MM:SS,mmm`, where the hours may be missing and the comma may be a full stop.
fn seconds(time: &str) -> Option<f32> {
    let parts = time
        .split(':')
        .map(|part| part.replace(',', ".").parse::<f32>().ok().filter(|value| (0.0..1e4).contains(value)));
    parts
        .collect::<Option<Vec<_>>>()
        .filter(|parts| parts.len() >= 2)?
        .into_iter()
        .reduce(|sum, part| 60.0 * sum + part)
}

fn timing(line: &str) -> Option<Range<f32>> {
    let (start, end) = line.split_once("-->")?;
    Some(seconds(start.trim())?..seconds(end.split_whitespace().next()?)?)
}

pub(super) fn are_subtitles(lines: &[String]) -> bool {
    let is_vtt = lines.first().is_some_and(|line| line.starts_with("WEBVTT"));
    is_vtt || lines.iter().filter(|line| has_text(line)).take(3).any(|line| timing(line).is_some())
}

/// A line's text without its tags, such as `<i>`, `<v Name>`, `<00:01.500>` and `{\an8}`.
fn spoken(line: &str) -> String {
    let mut text = line.to_owned();
    for (open, close) in [("<", '>'), ("{\\", '}')] {
        let mut parts = text.split(open);
        let before = parts.next().unwrap_or_default().to_owned();
        text = parts.fold(before, |text, part| {
            part.split_once(close)
                .map_or_else(|| format!("{text}{open}{part}"), |(_, rest)| format!("{text}{rest}"))
        });
    }
    markup::html(&text.replace('<', "&lt;"), 0).pop().unwrap_or_default().text
}

/// One paragraph for each cue, or for several if a sentence continues through them. The error has a line's number.
pub(super) fn paragraphs(lines: &[String], by_cues: bool) -> Result<Vec<Paragraph>, (u64, &'static str)> {
    let (mut cues, mut is_in_cue) = (Vec::<Paragraph>::new(), false);
    for (index, line) in lines.iter().enumerate() {
        let is_counter = line.trim().parse::<u32>().is_ok()
            && lines.get(index + 1).is_some_and(|next| next.contains("-->"));
        if let Some(time) = timing(line) {
            cues.push(Paragraph { time: Some(time), ..Paragraph::new("", index as u64 + 1) });
            is_in_cue = true;
        } else if line.contains("-->") && !is_in_cue {
            return Err((
                index as u64 + 1,
                "this is not a cue's time; write it as 00:01:02,500 --> 00:01:04,000",
            ));
        } else if !has_text(line) || is_counter {
            is_in_cue = false;
        } else if let Some(cue) = cues.last_mut().filter(|_| is_in_cue) {
            plain::continue_paragraph(&mut cue.text, &spoken(line));
        }
    }

    let is_open = |text: &str| {
        text.trim_end()
            .ends_with(|last: char| is_letter(last) || last.is_numeric() || ",،、，".contains(last))
    };
    // Without punctuation, nothing shows where a sentence ends, and the cues are the best guess.
    let joins = !by_cues && 4 * cues.iter().filter(|cue| !is_open(&cue.text)).count() > cues.len();
    let mut paragraphs: Vec<Paragraph> = Vec::new();
    for cue in cues {
        let (text, time) = (cue.text.trim(), cue.time.clone().unwrap_or_default());
        match paragraphs.last_mut() {
            Some(Paragraph { text: earlier, time: Some(shown), .. })
                if joins
                    && is_open(earlier)
                    && !text.starts_with(char::is_uppercase)
                    && time.start - shown.end < LONGEST_PAUSE =>
            {
                plain::continue_paragraph(earlier, text);
                shown.end = time.end;
            }
            _ => paragraphs.push(Paragraph { text: text.to_owned(), ..cue.clone() }),
        }
    }
    Ok(paragraphs)
}

//! The prose of HTML and Markdown, without code, scripts and navigation.

use html5gum::{DefaultEmitter, Token, Tokenizer};
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use super::Paragraph;

/// The HTML elements whose content is not the document's prose.
const HIDDEN: &str = "title script style template noscript svg math pre nav select textarea iframe rt";
/// The HTML elements that may stand inside a sentence. Any other tag ends a paragraph.
const INLINE: &str = "a abbr b bdi bdo big cite code data del dfn em font i img ins kbd mark nobr q rt ruby s samp small span \
    strike strong sub sup time tt u var wbr";

/// Collects paragraphs from the pieces of text that a parser finds in `source`.
struct Collector<'a> {
    source: &'a str,
    /// The offset at which the open paragraph starts, and its line.
    place: (usize, u64),
    open: String,
    paragraphs: Vec<Paragraph>,
}

impl<'a> Collector<'a> {
    fn new(source: &'a str, first_line: u64) -> Self {
        Self { source, place: (0, first_line), open: String::new(), paragraphs: Vec::new() }
    }

    fn line_at(&mut self, offset: usize) -> u64 {
        let passed = self.source.as_bytes().get(self.place.0..offset).unwrap_or_default();
        self.place =
            (self.place.0 + passed.len(), self.place.1 + memchr::memchr_iter(b'\n', passed).count() as u64);
        self.place.1
    }

    fn push(&mut self, text: &str, offset: usize) {
        let text = if self.open.is_empty() {
            self.line_at(offset + text.len() - text.trim_start().len());
            text.trim_start()
        } else {
            text
        };
        self.open.push_str(text);
    }

    fn end_paragraph(&mut self) {
        if !self.open.is_empty() {
            self.paragraphs.push(Paragraph::new(&std::mem::take(&mut self.open), self.place.1));
        }
    }
}

/// The paragraphs of `source`, which starts on `first_line` of its file.
pub(super) fn html(source: &str, first_line: u64) -> Vec<Paragraph> {
    let is_among = |names: &str, name: &[u8]| names.split(' ').any(|listed| listed.as_bytes() == name);
    let mut emitter = DefaultEmitter::<usize>::new_with_span();
    emitter.naively_switch_states(true);
    let mut collector = Collector::new(source, first_line);
    // The name of the outermost hidden element that is open, and how deeply that name is nested.
    let mut hidden: Option<(Vec<u8>, usize)> = None;
    for token in Tokenizer::new_with_emitter(source, emitter).flatten() {
        match (token, &mut hidden) {
            (Token::StartTag(tag), Some((name, depth))) if tag.name[..] == name[..] => *depth += 1,
            (Token::EndTag(tag), Some((name, depth))) if tag.name[..] == name[..] => {
                *depth -= 1;
                hidden.take_if(|(_, depth)| *depth == 0);
            }
            (_, Some(_)) => {}
            (Token::StartTag(tag), None) if is_among(HIDDEN, &tag.name) && !tag.self_closing => {
                hidden = Some((tag.name.to_vec(), 1))
            }
            (Token::StartTag(tag), None) if !is_among(INLINE, &tag.name) => collector.end_paragraph(),
            (Token::EndTag(tag), None) if !is_among(INLINE, &tag.name) => collector.end_paragraph(),
            (Token::String(text), None) => {
                collector.push(&String::from_utf8_lossy(&text.value), text.span.start)
            }
            _ => {}
        }
    }
    collector.end_paragraph();
    collector.paragraphs
}

pub(super) fn markdown(source: &str, by_lines: bool) -> Vec<Paragraph> {
    let extensions = Options::ENABLE_TABLES
        | Options::ENABLE_FOOTNOTES
        | Options::ENABLE_STRIKETHROUGH
        | Options::ENABLE_TASKLISTS
        | Options::ENABLE_HEADING_ATTRIBUTES
        | Options::ENABLE_YAML_STYLE_METADATA_BLOCKS
        | Options::ENABLE_PLUSES_DELIMITED_METADATA_BLOCKS;
    let (mut collector, mut is_hidden) = (Collector::new(source, 1), false);
    for (event, span) in Parser::new_ext(source, extensions).into_offset_iter() {
        match event {
            Event::Start(Tag::CodeBlock(_) | Tag::MetadataBlock(_) | Tag::Image { .. }) => is_hidden = true,
            Event::End(TagEnd::CodeBlock | TagEnd::MetadataBlock(_) | TagEnd::Image) => is_hidden = false,
            Event::Start(Tag::Emphasis | Tag::Strong | Tag::Strikethrough | Tag::Link { .. })
            | Event::End(TagEnd::Emphasis | TagEnd::Strong | TagEnd::Strikethrough | TagEnd::Link) => {}
            Event::Start(Tag::HtmlBlock) => {
                collector.end_paragraph();
                let line = collector.line_at(span.start);
                collector.paragraphs.extend(html(&source[span], line));
            }
            Event::Text(text) | Event::Code(text) if !is_hidden => collector.push(&text, span.start),
            Event::SoftBreak if !by_lines => collector.push(" ", span.start),
            Event::Start(_) | Event::End(_) | Event::SoftBreak | Event::HardBreak => {
                collector.end_paragraph()
            }
            _ => {}
        }
    }
    collector.paragraphs
}

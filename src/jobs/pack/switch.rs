//! Code-switching augmentation: replaces words with their translations, so that a model sees both in the same
//! contexts.

use std::ops::Range;

use kintok_base::error::{Error, Result, fail};
use kintok_base::progress::Progress;
use kintok_base::random::Random;
use kintok_base::text::{is_letter, is_unspaced, word_spans};
use kintok_corpus::{PairList, Source};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::segmenter::Segmenter;
use crate::words::spelling::{Casing, is_apostrophe, is_in_word, may_be_letter, with_edge_marks};

/// An entry of a learned lexicon is used if either of its two conditional probabilities reaches this.
const LIKELY: f32 = 0.5;
/// P(translation | word) must also reach this.
const LEAST_SHARE: f32 = 0.1;

pub struct Switch {
    rate: f64,
    lexicons: Vec<Lexicon>,
    /// The characters that can occur inside a word: the hyphen, and any other mark that the lexicon's words
    /// contain.
    joiners: FxHashSet<char>,
}

struct Lexicon {
    /// For each source, whether this lexicon applies. English "a" is also French, and must not be replaced in
    /// French text.
    applies: Vec<bool>,
    /// The case rules of the words' language and of the translations' language.
    casings: [Casing; 2],
    /// The best translation of each folded word.
    best: FxHashMap<String, String>,
}

/// A source of documents, with its language if that is named.
pub type Named<'a> = (&'a Source, Option<String>);

/// Swaps the list's two columns, and sorts it so that each word's best translation is first.
fn reverse(list: &mut PairList) {
    list.languages.iter_mut().for_each(|languages| languages.reverse());
    for entry in &mut list.entries {
        entry.words.reverse();
        entry.shares.iter_mut().for_each(|shares| shares.reverse());
    }
    list.entries.sort_by(|a, b| b.shares.unwrap_or([1.0; 2])[0].total_cmp(&a.shares.unwrap_or([1.0; 2])[0]));
}

/// Finds the `sources` that the list applies to. It is reversed if only its second language has a source.
fn match_up(list: &mut PairList, sources: &[Named<'_>]) -> Result<Vec<bool>> {
    let unclear = |source: &Source| {
        let advice = "name the languages, as in words.tsv:en,fr and text.txt:en";
        Error::Config(format!("it is not clear whether a lexicon is for {}; {advice}", source.path))
    };
    let Some([first, second]) = list.languages.clone() else {
        return if sources.len() > 1 { Err(unclear(sources[0].0)) } else { Ok(vec![true]) };
    };
    if let Some((unnamed, _)) = sources.iter().find(|(_, language)| language.is_none()) {
        return Err(unclear(unnamed));
    }
    let [forward, backward] = [&first, &second]
        .map(|wanted| Vec::from_iter(sources.iter().map(|(_, language)| language.as_ref() == Some(wanted))));
    if forward.contains(&true) {
        return Ok(forward);
    }
    if !backward.contains(&true) {
        fail!(
            Config,
            "{} is for {first} and {second}, and no source is in either; check the languages",
            list.name
        );
    }
    reverse(list);
    Ok(backward)
}

impl Lexicon {
    fn new(mut list: PairList, sources: &[Named<'_>]) -> Result<Self> {
        let applies = match_up(&mut list, sources)?;
        let casings =
            [0, 1].map(|side| Casing::of(list.languages.as_ref().map(|names| names[side].as_str())));

        let mut first_listed = FxHashMap::default();
        for entry in &list.entries {
            first_listed.entry(casings[0].fold(entry.words[0].trim())).or_insert(entry);
        }
        let mut best = FxHashMap::default();
        for (word, entry) in first_listed {
            let translation = entry.words[1].trim();
            let is_likely = entry
                .shares
                .is_none_or(|[forward, other]| forward >= LEAST_SHARE && forward.max(other) >= LIKELY);
            if is_likely && word != casings[1].fold(translation) {
                best.insert(word, translation.to_owned());
            }
        }
        if best.is_empty() {
            return Err(Error::in_file(
                &list.name,
                "has no word with a likely translation; give another lexicon",
            ));
        }
        Ok(Self { applies, casings, best })
    }

    /// The bytes to replace for the word at `core`, and what to put there.
    fn swap(&self, text: &str, core: &Range<usize>) -> Option<(Range<usize>, String)> {
        let mut spans = [with_edge_marks(text, core), core.clone()].into_iter();
        let (translation, span) = spans
            .find_map(|span| Some((self.best.get(&self.casings[0].fold(&text[span.clone()]))?, span)))?;
        // A name such as `eThekwini` has its own capitals.
        let takes_capital =
            text[core.clone()].starts_with(char::is_uppercase) && !translation.contains(char::is_uppercase);
        Some((
            span,
            if takes_capital { self.casings[1].capitalised(translation) } else { translation.clone() },
        ))
    }
}

pub struct Switched {
    pub text: String,
    pub swaps: u64,
}

impl Switched {
    /// In text without spaces, two swapped words must not run together.
    fn push(&mut self, text: &str) {
        let needs_space = |character: char| is_in_word(character) && !is_unspaced(character);
        if self.text.ends_with(needs_space) && text.starts_with(needs_space) {
            self.text.push(' ');
        }
        self.text.push_str(text);
    }
}

/// Whether a run without spaces is an address, a handle or a file's name, which would break if a part were swapped.
fn is_address(run: &str) -> bool {
    let has_inner_dot = run.as_bytes().array_windows().any(|&[before, mark, after]| {
        mark == b'.' && before.is_ascii_alphanumeric() && after.is_ascii_lowercase()
    });
    has_inner_dot || run.contains("://") || run.starts_with('@')
}

impl Switch {
    pub fn read(rate: f64, lists: &[Source], sources: &[Named<'_>], progress: &Progress) -> Result<Self> {
        let mut lexicons = Vec::new();
        for list in lists {
            lexicons.push(Lexicon::new(PairList::read(list, progress)?, sources)?);
        }
        let letters = lexicons.iter().flat_map(|lexicon| lexicon.best.keys()).flat_map(|word| word.chars());
        let joiners = letters.filter(|&mark| may_be_letter(mark)).chain(['-', '_']).collect();
        Ok(Self { rate, lexicons, joiners })
    }

    pub fn applies_to(&self, source: usize) -> bool {
        self.lexicons.iter().any(|lexicon| lexicon.applies[source])
    }

    /// Finds the words in a stretch of text that has no spaces, each from its first letter to its last.
    fn words(&self, run: &str) -> Vec<Range<usize>> {
        if run.contains(is_unspaced) {
            let spans = Segmenter::Unicode.spans(run).into_iter();
            return spans
                .filter(|span| run[span.clone()].contains(is_letter) && !is_address(&run[span.clone()]))
                .collect();
        }
        let mut words: Vec<Range<usize>> = Vec::new();
        if is_address(run) {
            return words;
        }
        for (at, letter) in run.char_indices().filter(|&(_, character)| is_in_word(character)) {
            let is_joined = |word: &&mut Range<usize>| {
                let mut gap = run[word.end..at].chars();
                gap.next().is_none_or(|mark| is_apostrophe(mark) || self.joiners.contains(&mark))
                    && gap.next().is_none()
            };
            match words.last_mut().filter(is_joined) {
                Some(word) => word.end = at + letter.len_utf8(),
                None => words.push(at..at + letter.len_utf8()),
            }
        }
        words
    }

    pub fn apply(&self, text: &str, source: usize, random: &mut Random) -> Switched {
        let mut switched = Switched { text: String::with_capacity(text.len()), swaps: 0 };
        let mut copied = 0;
        for run in word_spans(text) {
            for word in self.words(&text[run.clone()]) {
                let drawn = self.draw(text, &(run.start + word.start..run.start + word.end), source, random);
                if let Some((span, translation)) = drawn.filter(|(span, _)| span.start >= copied) {
                    switched.push(&text[copied..span.start]);
                    switched.push(&translation);
                    switched.swaps += 1;
                    copied = span.end;
                }
            }
        }
        switched.push(&text[copied..]);
        switched
    }

    /// Decides at random whether to replace a word, and if so picks one of the lexicons that list it.
    fn draw(
        &self,
        text: &str,
        word: &Range<usize>,
        source: usize,
        random: &mut Random,
    ) -> Option<(Range<usize>, String)> {
        if random.unit() >= self.rate {
            return None;
        }
        let lexicons = self.lexicons.iter().filter(|lexicon| lexicon.applies[source]);
        let mut swaps = Vec::from_iter(lexicons.filter_map(|lexicon| lexicon.swap(text, word)));
        let drawn = (random.bits() as usize).checked_rem(swaps.len())?;
        Some(swaps.swap_remove(drawn))
    }
}

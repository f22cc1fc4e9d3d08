//! A source as monolingual documents.

use kintok_base::error::{Error, Result, fail};
use kintok_base::progress::Progress;

use crate::record::Row;
use crate::rows::{Report, Rows, in_turn};
use crate::source::{ReadOptions, Source};
use crate::{View, language};

/// Streams the documents of a source: the lines of plain text, or one field of each record.
///
/// `FILE:NAME` names that field, which is `text` otherwise. If there is no such field it names the language.
pub struct Documents {
    rows: Rows,
    language: Option<String>,
}

impl Documents {
    /// Opens `source` with a limit, or to skip broken records. Doubts about the format go to `progress`.
    pub fn open(source: &Source, options: &ReadOptions, progress: &Progress) -> Result<Self> {
        if let Some(weight) =
            source.columns.iter().find(|name| name.contains('.') && name.parse::<f64>().is_ok())
        {
            fail!(
                Config,
                "{}:{weight} names no field or language; pack takes them as `weights`",
                source.path
            );
        }
        let rows = Rows::open(source, View::Documents, options, progress)?;
        let named = rows.report.languages.first().cloned().flatten();
        Ok(Self { language: named.or_else(|| language::of_file(&source.path)), rows })
    }

    /// The language of a source's documents. One that can be read only once is judged by its name.
    pub fn language_of(source: &Source, options: &ReadOptions) -> Result<Option<String>> {
        if source.can_be_reopened() {
            return Ok(Self::open(source, options, &Progress::default())?.language);
        }
        let mut names = source
            .languages
            .iter()
            .chain(source.columns.iter().filter(|name| language::possible(name).is_some()));
        Ok(names.next().map(|name| language::normalized(name)).or_else(|| language::of_file(&source.path)))
    }

    /// Hands each source's documents to `read`, sharing out `options.limit`, and reports on each.
    pub fn for_each_source<E: From<Error>>(
        sources: &[Source],
        options: &ReadOptions,
        progress: &Progress,
        mut read: impl FnMut(&Source, &mut Self) -> Result<(), E>,
    ) -> Result<Vec<Report>, E> {
        in_turn(sources, options, progress, |source, options| {
            let mut documents = Self::open(source, options, progress)?;
            read(source, &mut documents)?;
            documents.rows.finish()?;
            Ok(documents.rows.report)
        })
    }

    /// The language that the user or the file's name gives.
    pub fn language(&self) -> Option<&str> {
        self.language.as_deref()
    }

    /// The next documents, until they hold `bytes` or more. At the end there are none.
    pub fn next_block(&mut self, bytes: usize) -> Result<Vec<String>> {
        let (mut block, mut held) = (Vec::new(), 0);
        while held < bytes {
            let Some(document) = self.next_document()? else { break };
            held += document.len() + size_of::<String>();
            block.push(document);
        }
        Ok(block)
    }

    fn next_document(&mut self) -> Result<Option<String>> {
        loop {
            let document = match self.rows.next_row()? {
                None => return Ok(None),
                Some(Row::Line(text)) => text,
                Some(Row::Texts(mut texts)) => texts.swap_remove(0),
                Some(Row::Skipped(reason)) => {
                    self.rows.count_skipped(reason, 1);
                    continue;
                }
            };
            self.rows.report.rows += 1;
            return Ok(Some(document));
        }
    }
}

impl Iterator for Documents {
    type Item = Result<String>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_document().transpose()
    }
}

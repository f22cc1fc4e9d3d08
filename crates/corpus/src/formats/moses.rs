//! One file for each language, parallel line by line.

use kintok_base::error::{Error, Result};

use super::{Fields, Opened, Record, Records, decoded};
use crate::input::Input;
use crate::lines::Lines;
use crate::source::{Format, Source};

struct Parallel(Vec<(String, Lines)>);

pub fn open(source: &Source) -> Result<Opened> {
    let mut inputs = Vec::new();
    for language in &source.columns {
        let Some(path) = source.moses_file(language) else {
            let prefix = source.path.trim_end_matches('.');
            return Err(Error::missing(
                &source.path,
                format!("no such file, and no {prefix}.{language} either; check the path"),
            ));
        };
        inputs.push((language.clone(), Input::open(path)?));
    }
    from_inputs(inputs, source)
}

pub fn from_inputs(inputs: Vec<(String, Input)>, source: &Source) -> Result<Opened> {
    let files =
        inputs.into_iter().map(|(language, input)| Ok((language, Lines::new(decoded(input, source)?))));
    Ok((Format::Moses, Box::new(Parallel(files.collect::<Result<_>>()?))))
}

impl Records for Parallel {
    fn next_record(&mut self) -> Result<Option<Record>> {
        let (mut fields, mut broken) = (Vec::new(), None);
        for (language, lines) in &mut self.0 {
            match lines.next_line()? {
                Some(Ok(text)) => fields.push((language.clone(), Ok(text))),
                Some(Err(cause)) => broken = Some(format!("in {}, {cause}", lines.name)),
                None => return self.finish().map(|()| None),
            }
        }
        let Some((_, first)) = self.0.first() else { return Ok(None) };
        Ok(Some(Record { line: first.number, fields: broken.map_or(Fields::Named(fields), Fields::Broken) }))
    }

    fn finish(&mut self) -> Result<()> {
        for (_, lines) in &mut self.0 {
            while lines.next_line()?.is_some() {}
        }
        // Blank lines at the end of one file do not count against the other.
        let shortest = self.0.iter().map(|(_, lines)| lines.number).min().unwrap_or(0);
        let [(_, first), others @ ..] = self.0.as_slice() else { return Ok(()) };
        match others.iter().find(|(_, other)| other.number != first.number) {
            Some((_, other)) if self.0.iter().any(|(_, lines)| lines.last_filled > shortest) => {
                let counts = format!("has {} lines but {} has {}", first.number, other.name, other.number);
                Err(Error::in_file(
                    &first.name,
                    format!(
                        "{counts}; the files must be parallel line by line, or else give them as `documents`"
                    ),
                ))
            }
            _ => Ok(()),
        }
    }

    fn encoding(&self) -> Option<&'static encoding_rs::Encoding> {
        self.0.iter().map(|(_, lines)| lines.encoding).find(|&encoding| encoding != encoding_rs::UTF_8)
    }
}

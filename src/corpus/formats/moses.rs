//! One file for each language, parallel line by line.

use std::path::Path;

use super::{Fields, Opened, Record, Records};
use crate::corpus::decode::Text;
use crate::corpus::input::{COMPRESSED_SUFFIXES, Input};
use crate::corpus::lines::Lines;
use crate::corpus::{Format, Source};
use crate::{Error, Result};

struct Parallel(Vec<(String, Lines)>);

pub fn open(source: &Source) -> Result<Opened> {
    let prefix = source.path.strip_suffix('.').unwrap_or(&source.path);
    let find = |language: &String| {
        let plain = format!("{prefix}.{language}");
        let mut names =
            ["", ".txt"].iter().chain(&COMPRESSED_SUFFIXES).map(|suffix| format!("{plain}{suffix}"));
        let missing =
            || Error::missing(&source.path, format!("no such file, and no {plain} either; check the path"));
        Ok((language.clone(), Input::open(names.find(|name| Path::new(name).exists()).ok_or_else(missing)?)?))
    };
    from_inputs(source.columns.iter().map(find).collect::<Result<_>>()?, source)
}

pub fn from_inputs(inputs: Vec<(String, Input)>, source: &Source) -> Result<Opened> {
    let lines = |(language, input)| Ok((language, Lines::new(Text::new(input, source.encoding.as_deref())?)));
    Ok((Format::Moses, Box::new(Parallel(inputs.into_iter().map(lines).collect::<Result<_>>()?))))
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
        let [(_, first), others @ ..] = self.0.as_slice() else { return Ok(()) };
        match others.iter().find(|(_, other)| other.number != first.number) {
            None => Ok(()),
            Some((_, other)) => Err(Error::in_file(
                &first.name,
                format!(
                    "has {} lines but {} has {}; the files must be parallel line by line",
                    first.number, other.name, other.number
                ),
            )),
        }
    }

    fn encoding(&self) -> Option<&'static encoding_rs::Encoding> {
        self.0.iter().filter_map(|(_, lines)| lines.encoding).find(|&encoding| encoding != encoding_rs::UTF_8)
    }
}

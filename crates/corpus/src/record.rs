//! What the format readers produce, and what is left of it once the layout has picked its columns.

/// A named field's value, or a description of one that is no text, such as `a number`.
pub type Value = Result<String, &'static str>;

pub enum Fields {
    /// A line of plain text.
    Line(String),
    /// A table's row, or its header.
    Listed(Vec<String>),
    Named(Vec<(String, Value)>),
    /// A record that holds no pair, and why.
    Skipped(&'static str),
    /// A record that cannot be read, with the cause and the fix. Those after it can.
    Broken(String),
}

impl Fields {
    /// The approximate memory that the fields take, or `None` for a record without fields.
    pub fn bytes(&self) -> Option<usize> {
        let held = |text: &String| text.len() + size_of::<String>();
        match self {
            Self::Line(text) => Some(held(text)),
            Self::Listed(fields) => Some(fields.iter().map(held).sum()),
            Self::Named(fields) => {
                Some(fields.iter().map(|(name, value)| held(name) + value.as_ref().map_or(0, held)).sum())
            }
            Self::Skipped(_) | Self::Broken(_) => None,
        }
    }
}

pub struct Record {
    pub line: u64,
    pub fields: Fields,
}

/// The wanted texts of a record.
pub enum Row {
    /// One text for each column, empty where it is missing. A lexicon's entry is followed by its two
    /// probabilities.
    Texts(Vec<String>),
    /// A line of plain text, which needs no list around it.
    Line(String),
    Skipped(&'static str),
}

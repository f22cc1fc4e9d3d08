//! Self-contained HTML pages. The data goes in as JSON and the scripts write it as text nodes, so a
//! user's text is never markup.

mod data;

use kintok_base::files;
use serde::Serialize;

pub(crate) use data::{Group, Summary, groups_page, linked_pair, shared_groups, stats_page};

#[derive(Clone, Copy)]
pub(crate) enum Page {
    Adaptation,
    Groups,
    Stats,
    Links,
    Explain,
}

impl Page {
    pub fn render(self, data: &impl Serialize) -> String {
        let (title, script) = match self {
            Self::Adaptation => ("What the model was taught", include_str!("adaptation.js")),
            Self::Groups => ("Groups", include_str!("groups.js")),
            Self::Stats => ("Tokenizers compared", include_str!("stats.js")),
            Self::Links => ("Word links", include_str!("links.js")),
            Self::Explain => ("Training, step by step", include_str!("explain.js")),
        };
        let data = files::to_json(data).replace('<', "\\u003c");
        let (style, common) = (include_str!("page.css"), include_str!("common.js"));
        format!(
            "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
             <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
             <title>{title} · kintok</title>\n<style>\n{style}</style>\n<main><h1>{title}</h1></main>\n\
             <script type=\"application/json\" id=\"data\">{data}</script>\n<script>\n{common}{script}</script>\n</html>\n"
        )
    }
}

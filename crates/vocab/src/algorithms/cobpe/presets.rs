//! Ready-made modifiers. The English lists are the paper's; the others are model-written.

use indexmap::IndexSet;
use kintok_base::error::{Error, Result};

use super::modifiers::{Modifiers, Side, Slot};

const PREFIXES: &str = r#"' ‘ ’ " “ ” ` ( [ { - — '( ‘( ’( "( “( ”( '[ ‘[ ’[ "[ “[ ”[ (' (‘ (’ -( -["#;
const SUFFIXES: &str = r#"' ‘ ’ " “ ” ` ) ] } . ! ? , ; : - — )' )’ )" )” ]' ]’ ]" ]” .' .’ ." .” !' !’ !" !” ?' ?’ ?" ?”
    ,' ,’ ," ,” ', ’, ", ”, '. ’. ". ”. .) ). !) ?) ,) )- ]- 's ’s s' s’"#;

/// One language's lists of values, separated by white space. `_` stands for a space and `~` for a no-break space.
#[derive(Default)]
struct Preset {
    determiners: &'static str,
    prepositions: &'static str,
    postpositions: &'static str,
    auxiliaries: &'static str,
    prefixes: &'static str,
    suffixes: &'static str,
}

fn preset(language: &str) -> Option<Preset> {
    let none = Preset::default();
    Some(match language {
        "en" => Preset {
            determiners: "the a an my your his her our their its",
            prepositions: "by at of to in on with for from",
            ..none
        },
        "fr" => Preset {
            determiners: "le la les l' l’ un une du des ce cet cette ces mon ma mes ton ta tes son sa ses notre nos votre vos leur leurs",
            prepositions: "de d' d’ à au aux en dans par pour sur avec sans sous chez vers",
            prefixes: "« «_ «~",
            suffixes: "» _» ~» _; ~; _: ~: _! ~! _? ~? _». _», ._» …",
            ..none
        },
        "es" => Preset {
            determiners: "el la los las un una unos unas mi mis tu tus su sus este esta estos estas",
            prepositions: "de del a al en con por para sin sobre entre desde hasta",
            prefixes: "¿ ¡ «",
            suffixes: "» ». »,",
            ..none
        },
        "de" => Preset {
            determiners: "der die das den dem des ein eine einen einem einer eines sein seine seinen seiner ihr ihre ihren ihrer",
            prepositions: "in im an am auf aus bei beim mit nach von vom zu zum zur für über um unter durch vor",
            prefixes: "„ ‚ »",
            suffixes: "« .“ “, “. !“ ?“",
            ..none
        },
        "hi" => Preset {
            determiners: "एक इस उस यह वह इन उन अपने अपनी अपना",
            postpositions: "का की के को में से पर ने तक",
            auxiliaries: "है हैं था थी थे लिए साथ बाद भी ही",
            suffixes: "। _। ॥",
            ..none
        },
        "id" => Preset {
            determiners: "sebuah seorang para sang setiap semua beberapa",
            prepositions: "di ke dari pada dengan untuk dalam oleh kepada bagi sebagai yang",
            postpositions: "ini itu tersebut",
            ..none
        },
        _ => return None,
    })
}

impl Modifiers {
    /// Combines the presets of some languages, from `en`, `fr`, `es`, `de`, `hi` and `id`.
    pub fn presets(languages: &[&str]) -> Result<Self> {
        let unknown = |name| {
            Error::Config(format!(
                "`modifiers` {name}: no such file or preset; use auto, or some of en,fr,es,de,hi,id"
            ))
        };
        let presets = languages
            .iter()
            .map(|&name| preset(name.trim()).ok_or_else(|| unknown(name)))
            .collect::<Result<Vec<_>>>()?;
        let values = |common: &'static str, list: fn(&Preset) -> &'static str| {
            let all = [common].into_iter().chain(presets.iter().map(list)).flat_map(str::split_whitespace);
            Vec::from_iter(
                all.map(|value| value.replace('_', " ").replace('~', "\u{a0}")).collect::<IndexSet<_>>(),
            )
        };
        let slots = vec![
            Slot::space(),
            Slot::capital("cap", Vec::new()),
            Slot::text("det", Side::Before, " ", values("", |preset| preset.determiners)),
            Slot::capital("det cap", vec!["det".into()]),
            Slot::text("prep", Side::Before, " ", values("", |preset| preset.prepositions)),
            Slot::capital(
                "prep cap",
                Vec::from_iter(
                    presets.iter().any(|preset| !preset.prepositions.is_empty()).then(|| "prep".into()),
                ),
            ),
            Slot::text("prefix", Side::Before, "", values(PREFIXES, |preset| preset.prefixes)),
            Slot::text("post", Side::After, " ", values("", |preset| preset.postpositions)),
            Slot::text("aux", Side::After, " ", values("", |preset| preset.auxiliaries)),
            Slot::text("suffix", Side::After, "", values(SUFFIXES, |preset| preset.suffixes)),
        ];
        Ok(Self::new(slots, false))
    }
}

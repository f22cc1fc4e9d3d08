//! Telling which language a column's name, a file's suffix or a tag stands for.

const TWO_LETTER_CODES: &str = "aa ab ae af ak am an ar as av ay az ba be bg bh bi bm bn bo br bs ca ce ch co cr cs cu \
    cv cy da de dv dz ee el en eo es et eu fa ff fi fj fo fr fy ga gd gl gn gu gv ha he hi ho hr ht hu hy hz ia id ie ig \
    ii ik io is it iu iw ja jv ka kg ki kj kk kl km kn ko kr ks ku kv kw ky la lb lg li ln lo lt lu lv mg mh mi mk ml mn \
    mr ms mt my na nb nd ne ng nl nn no nr nv ny oc oj om or os pa pi pl ps pt qu rm rn ro ru rw sa sc sd se sg si sk sl \
    sm sn so sq sr ss st su sv sw ta te tg th ti tk tl tn to tr ts tt tw ty ug uk ur uz ve vi vo wa wo xh yi yo za zh zu";

/// A code, then the other names that the language goes by in headers.
const NAMES: &str = "af afr afrikaans,am amh amharic,ar ara arb arabic العربية,bg bul bulgarian,bn ben bengali,\
    ca cat catalan,cs ces czech čeština,cy cym welsh,da dan danish dansk,de deu ger german deutsch allemand alemán,\
    el ell greek,en eng english anglais englisch inglés inglese,eo epo esperanto,es spa spanish español espagnol spanisch,\
    et est estonian,eu eus basque,fa fas pes persian farsi,fi fin finnish suomi,\
    fr fra fre french français francais französisch francés,ga gle irish,gu guj gujarati,ha hau hausa,he heb hebrew,\
    hi hin hindi हिन्दी,hr hrv croatian,hu hun hungarian magyar,id ind indonesian,ig ibo igbo,is isl icelandic,\
    it ita italian italiano italien,ja jpn japanese 日本語,ka kat georgian,kk kaz kazakh,km khm khmer,kn kan kannada,\
    ko kor korean 한국어,la lat latin,lt lit lithuanian,lv lav latvian,ml mal malayalam,mr mar marathi,ms msa malay,\
    my mya burmese,ne nep nepali,nl nld dutch nederlands,no nor norwegian norsk,pa pan punjabi,pl pol polish polski,\
    pt por portuguese português,ro ron romanian română,ru rus russian русский,sk slk slovak,sl slv slovenian,\
    so som somali,sr srp serbian,sv swe swedish svenska,sw swa swh swahili kiswahili,ta tam tamil,te tel telugu,\
    th tha thai ไทย,tl tgl tagalog,tr tur turkish türkçe,uk ukr ukrainian,ur urd urdu,vi vie vietnamese,\
    xh xho xhosa,yo yor yoruba,zh zho cmn chinese 中文,zu zul zulu";

/// Words that say a column holds one side of a pair, the first side's before the second's.
pub(super) const SIDE_NAMES: [&[&str]; 2] = [
    &["src", "source", "original", "input", "msgid"],
    &["tgt", "trg", "target", "translation", "translated", "output", "ref", "reference", "msgstr"],
];
pub(super) const TEXT_NAMES: [&str; 5] = ["text", "sentence", "sent", "segment", "txt"];

/// The lower-case words of a column's own name: `translation.EN-us` gives `en` and `us`.
pub(super) fn words(name: &str) -> Vec<String> {
    let own = name.rsplit('.').next().unwrap_or(name).to_lowercase();
    let is_separator = |c: char| c.is_ascii() && !c.is_ascii_alphabetic();
    own.split(is_separator).filter(|word| !word.is_empty()).map(str::to_owned).collect()
}

fn code_of(word: &str) -> Option<&'static str> {
    let by_name =
        || NAMES.split(',').find(|names| names.split(' ').any(|name| name == word))?.split(' ').next();
    TWO_LETTER_CODES.split(' ').find(|&code| code == word).or_else(by_name)
}

fn is_role(word: &str) -> bool {
    TEXT_NAMES.contains(&word) || SIDE_NAMES.iter().any(|names| names.contains(&word))
}

/// The code of the language that `name` surely stands for: `en-US`, `English`, `text_en`, `eng_Latn`.
pub(super) fn known(name: &str) -> Option<&'static str> {
    let words: Vec<String> = words(name).into_iter().filter(|word| !is_role(word)).collect();
    let is_subtag = |word: &String| {
        matches!(word.len(), 2 | 4) && !["id", "lang", "name", "code"].contains(&word.as_str())
    };
    let is_tag = words.len() == 1
        || (!name.trim().contains(' ') || name.contains('(')) && words.iter().skip(1).all(is_subtag);
    code_of(words.first().filter(|_| is_tag)?)
}

/// The language that a chosen column's name gives, with rarer three-letter codes taken on trust.
pub(super) fn of_column(name: &str) -> Option<String> {
    let rare = || {
        let words = words(name);
        let code = words.first().filter(|code| code.len() == 3 && !is_role(code) && *code != "col")?;
        (words.len() <= 2 && !name.contains(|c: char| c.is_ascii_digit() || c == ' ')).then(|| code.clone())
    };
    known(name).map(str::to_owned).or_else(rare)
}

/// The one spelling of a language that the user named.
pub(crate) fn normalized(name: &str) -> String {
    of_column(name).unwrap_or_else(|| name.to_owned())
}

/// The languages of a source's columns. Two varieties of one language keep their full tags.
pub(super) fn of_columns(names: &[String]) -> Vec<Option<String>> {
    let codes: Vec<Option<String>> = names.iter().map(|name| of_column(name)).collect();
    let distinct = |(name, code): (&String, &Option<String>)| match code {
        Some(_) if codes.iter().filter(|other| *other == code).count() > 1 => Some(words(name).join("-")),
        _ => code.clone(),
    };
    names.iter().zip(&codes).map(distinct).collect()
}

/// The language among the dotted parts of a file's name: `news.fr.txt`.
pub(super) fn of_file(path: &str) -> Option<&'static str> {
    path.rsplit(['/', '\\']).next()?.rsplit('.').find_map(known)
}

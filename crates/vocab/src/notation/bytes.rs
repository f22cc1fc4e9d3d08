//! How byte-level vocabularies write bytes, so that every token is printable.

use std::sync::LazyLock;

/// The printable character that vocabularies write for each byte.
static BYTE_CHARS: LazyLock<[char; 256]> = LazyLock::new(|| {
    let mut stand_ins = '\u{100}'..;
    std::array::from_fn(|byte| match byte as u8 {
        printable @ (33..=126 | 161..=172 | 174..=255) => char::from(printable),
        _ => stand_ins.next().expect("an endless range"),
    })
});

pub fn to_token(bytes: &[u8]) -> String {
    bytes.iter().map(|&byte| BYTE_CHARS[usize::from(byte)]).collect()
}

/// Appends the bytes of a token and returns true, if it is in this notation.
pub fn push_bytes(token: &str, bytes: &mut Vec<u8>) -> bool {
    static BYTES: LazyLock<Vec<Option<u8>>> = LazyLock::new(|| {
        ('\0'..'\u{144}')
            .map(|wanted| BYTE_CHARS.iter().position(|&character| character == wanted).map(|byte| byte as u8))
            .collect()
    });
    let (start, known) = (bytes.len(), BYTES.as_slice());
    for character in token.chars() {
        let Some(&Some(byte)) = known.get(character as usize) else {
            bytes.truncate(start);
            return false;
        };
        bytes.push(byte);
    }
    true
}

pub fn to_bytes(token: &str) -> Option<Vec<u8>> {
    let mut bytes = Vec::with_capacity(token.len());
    push_bytes(token, &mut bytes).then_some(bytes)
}

/// The bytes of a token. One that is not in this notation stands for itself.
pub fn spell_bytes(token: &str) -> Vec<u8> {
    to_bytes(token).unwrap_or_else(|| token.into())
}

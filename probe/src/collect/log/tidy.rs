//! Undoing what terminals, mailers and web pages do to a log.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::bytes::{Captures, Regex};

use super::pattern::regex;

/// Colour codes, also as they look once a logger or a browser has had the escape character; and
/// characters that have no width, or that command a terminal.
const DROPPED: &str = r"\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)|\x1b\(B|(?:\x1b|\^\[|\xe2\x90\x9b|\\x1b|\\u001b|\\033|\\e|#033)\[[0-9;?]*[A-Za-z]|\[[0-9][0-9;]*m|\xef\xbb\xbf|\xef\xbf\xbd|\xe2\x80[\x8b-\x8f\xaa-\xae]|\xe2\x81[\xa6-\xa9]|\xc2[\x80-\x84\x86-\x9f\xad]";
/// White space in other spellings. `#011` is syslog's tab, and `\x09` is `/dev/kmsg`'s.
const SPACES: &str = r"\xc2\xa0|\xe2\x80[\x80-\x8a\xaf]|&nbsp;|#011|\\x09|\\t";
/// Line breaks that are not counted as lines.
const BREAKS: &str = r"<br ?/?>|#012|\\x0a|\\r|\\n|\xe2\x80[\xa8\xa9]|\xc2\x85";

/// HTML's, JSON's and Markdown's escapes, and what a word processor makes of punctuation.
#[rustfmt::skip]
const RESPELLED: &[(&str, &str)] = &[
    ("&lt;", "<"), ("&gt;", ">"), ("&quot;", "\""), ("&#34;", "\""), ("&#39;", "'"), ("&amp;", "&"),
    ("&#x27;", "'"), ("&apos;", "'"),
    (r"\u003c", "<"), (r"\u003e", ">"), ("\\\"", "\""), (r"\/", "/"),
    (r"\_", "_"), (r"\*", "*"), (r"\[", "["), (r"\]", "]"), (r"\<", "<"), (r"\>", ">"),
    ("‘", "'"), ("’", "'"), ("“", "\""), ("”", "\""), ("–", "-"), ("−", "-"), ("‑", "-"), ("—", "--"),
];

static ODDITIES: LazyLock<Regex> = LazyLock::new(|| {
    let spellings: Vec<_> = (RESPELLED.iter().map(|(odd, _)| regex::escape(odd))).collect();
    let spellings = spellings.join("|");
    regex(&format!("({DROPPED})|({SPACES})|({BREAKS})|{spellings}"))
});

/// Appends `raw` to `text`, keeping every line feed.
///
/// Words end up one byte apart: a space, a line feed, or a carriage return for a break that does
/// not count as a line. So a message reads the same wherever it was wrapped.
pub(super) fn append(text: &mut Vec<u8>, raw: &[u8]) {
    let line_end = match memchr::memchr(b'\n', raw) {
        Some(_) => b'\n',
        None => b'\r',
    };
    for line in raw.split_inclusive(|&byte| byte == line_end) {
        let ended = line.strip_suffix(&[line_end]);
        append_words(text, &respell(ended.unwrap_or(line)));
        if ended.is_some() {
            text.pop_if(|last| matches!(last, b' ' | b'\r'));
            text.push(b'\n');
        }
    }
}

fn respell(line: &[u8]) -> Cow<'_, [u8]> {
    let line = ODDITIES.replace_all(line, |found: &Captures<'_>| {
        let is_found = |row: &&(&str, &str)| row.0.as_bytes() == &found[0];
        match (found.get(2), found.get(3)) {
            (Some(_), _) => " ",
            (_, Some(_)) => "\r",
            _ => RESPELLED.iter().find(is_found).map_or("", |row| row.1),
        }
    });
    if str::from_utf8(&line).is_ok() {
        return line;
    }
    let mut valid = Vec::new();
    for chunk in line.utf8_chunks() {
        valid.extend(chunk.valid().as_bytes());
        // Latin-1's no-break space. Any other stray byte is noise.
        valid.extend((chunk.invalid() == b"\xa0").then_some(b' '));
    }
    valid.into()
}

fn append_words(text: &mut Vec<u8>, line: &[u8]) {
    for &byte in line {
        let last = text.last().copied().unwrap_or(b'\n');
        match byte {
            // Indentation, and a mail's quoting.
            b' ' | b'\t' | b'\r' | b'>' if matches!(last, b'\n' | b'\r') => {}
            b' ' | b'\t' if last == b' ' => {}
            b'\t' => text.push(b' '),
            b'\r' => {
                text.pop_if(|last| *last == b' ');
                text.push(b'\r');
            }
            0..b' ' | 0x7f => {}
            _ => text.push(byte),
        }
    }
}

#[test]
fn every_spelling_comes_out_the_same() {
    let spellings: [&[u8]; 6] = [
        b"hw_init of\nblock <psp> failed -22\n",
        b"\xef\xbb\xbf> > hw_init  of \r\n>> block <psp>\tfailed -22\r\n",
        b"\x1b[31mhw_\x1b[01;31m\x1b[Kinit\x1b[m of\nblock <psp> failed -22^[[0m\n",
        "hw\\_init\u{a0}of\n&gt; block &lt;psp&gt; failed −22\n".as_bytes(),
        b"hw_in\xffit\xa0of\0\nblock <psp>#011failed -22\n",
        b"hw_init of\rblock <psp> failed -22\r",
    ];
    for spelling in spellings {
        let mut text = Vec::new();
        append(&mut text, spelling);
        assert_eq!(text, spellings[0], "{}", spelling.escape_ascii());
    }
}

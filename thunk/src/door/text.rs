//! Reading the kernel's text, which is ASCII.
//!
//! Start-up runs most of its code once, so it pays for how much code there is. `str`'s own methods
//! decode Unicode and are inlined wherever they are used. These are small, and exist once.

/// What comes before the first ASCII byte that `is_end` accepts, and what comes after it.
#[inline(never)]
pub(crate) fn cut(text: &str, is_end: fn(u8) -> bool) -> (&str, &str) {
    let end = text.bytes().position(is_end);
    let parts = end.and_then(|end| Some((text.get(..end)?, text.get(end + 1..)?)));
    parts.unwrap_or((text, ""))
}

/// A number, with or without white space around it.
#[inline(never)]
pub(crate) fn decimal(text: &str) -> Option<u64> {
    text.trim_ascii().parse().ok()
}

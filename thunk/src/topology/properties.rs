//! The `key decimal` files of KFD's sysfs.

use std::collections::BTreeMap;
use std::fmt;

use crate::door::{cut, decimal};

/// The numbers in one `properties` file.
///
/// ```
/// use kfd_thunk::topology::Properties;
///
/// let properties = Properties::parse("simd_count 64\nsibling_map 1,0\n");
/// assert_eq!(properties.get("simd_count"), Some(64));
/// assert_eq!(properties.get("num_xcc"), None);
/// ```
#[derive(Clone, Default)]
pub struct Properties {
    /// In the file's order. Of a key that is repeated, the last counts. A file has a few dozen and
    /// few are ever asked for, so sorting them would cost more than it saves.
    pairs: Vec<(Box<str>, u64)>,
}

impl Properties {
    /// Keeps every line that is a key and a number, known or not, and passes over the rest.
    pub fn parse(text: &str) -> Self {
        let mut pairs = Vec::new();
        let mut rest = text;
        while !rest.is_empty() {
            let line;
            (line, rest) = cut(rest, |byte| byte == b'\n');
            let (key, value) = cut(line.trim_ascii(), |byte| byte.is_ascii_whitespace());
            if let Some(value) = decimal(value) {
                pairs.push((key.into(), value));
            }
        }
        Self { pairs }
    }

    /// The value of a key.
    #[inline(never)]
    pub fn get(&self, key: &str) -> Option<u64> {
        let (_, value) = self.pairs.iter().rfind(|(known, _)| **known == *key)?;
        Some(*value)
    }

    /// Every key with its value, in alphabetical order.
    pub fn iter(&self) -> impl Iterator<Item = (&str, u64)> {
        self.sorted().into_iter()
    }

    fn sorted(&self) -> BTreeMap<&str, u64> {
        let mut sorted = BTreeMap::new();
        sorted.extend(self.pairs.iter().map(|(key, value)| (&**key, *value)));
        sorted
    }

    pub(super) fn is_empty(&self) -> bool {
        self.pairs.is_empty()
    }

    /// The value of a key, if it fits the type that the kernel keeps it in.
    pub(crate) fn narrow<T: TryFrom<u64>>(&self, key: &str) -> Option<T> {
        self.get(key)?.try_into().ok()
    }

    /// The value of a key for which the kernel shows 0 when it has none.
    #[inline(never)]
    pub(crate) fn nonzero(&self, key: &str) -> Option<u32> {
        self.narrow(key).filter(|&value| value != 0)
    }
}

impl PartialEq for Properties {
    fn eq(&self, other: &Self) -> bool {
        self.sorted() == other.sorted()
    }
}

impl Eq for Properties {}

impl fmt::Debug for Properties {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Properties").field(&self.sorted()).finish()
    }
}

#[test]
fn order_and_spacing_do_not_matter_and_the_last_of_a_key_counts() {
    let properties = Properties::parse("b 9\r\n\n a\t 1 \nb 2\nb x\nc\n7\nd 1 2\né ü\ne -1");
    assert_eq!(properties.get("b"), Some(2));
    assert_eq!(Vec::from_iter(properties.iter()), [("a", 1), ("b", 2)]);
    assert_eq!(properties, Properties::parse("a 1\nb 2"));
    assert_ne!(properties, Properties::parse("a 1\nb 9"));
}

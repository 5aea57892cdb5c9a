//! The `key decimal` files of KFD's sysfs.

use std::collections::BTreeMap;

/// The numbers in one `properties` file.
///
/// ```
/// use kfd_thunk::topology::Properties;
///
/// let properties = Properties::parse("simd_count 64\nsibling_map 1,0\n");
/// assert_eq!(properties.get("simd_count"), Some(64));
/// assert_eq!(properties.get("num_xcc"), None);
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Properties(BTreeMap<String, u64>);

impl Properties {
    /// Keeps every line that is a key and a number, known or not, and passes over the rest.
    pub fn parse(text: &str) -> Self {
        let pair = |line: &str| {
            let (key, value) = line.trim().split_once(char::is_whitespace)?;
            Some((key.to_owned(), value.trim().parse().ok()?))
        };
        Self(text.lines().filter_map(pair).collect())
    }

    /// The value of a key.
    pub fn get(&self, key: &str) -> Option<u64> {
        self.0.get(key).copied()
    }

    /// Every key with its value, in alphabetical order.
    pub fn iter(&self) -> impl Iterator<Item = (&str, u64)> {
        self.0.iter().map(|(key, &value)| (key.as_str(), value))
    }

    /// The value of a key, if it fits the type that the kernel keeps it in.
    pub(crate) fn narrow<T: TryFrom<u64>>(&self, key: &str) -> Option<T> {
        self.get(key)?.try_into().ok()
    }

    /// The value of a key for which the kernel shows 0 when it has none.
    pub(crate) fn nonzero(&self, key: &str) -> Option<u32> {
        self.narrow(key).filter(|&value| value != 0)
    }
}

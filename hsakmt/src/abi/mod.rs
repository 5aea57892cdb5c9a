//! The types of `hsakmttypes.h`. The header packs everything to 4 bytes.
//!
//! Each item names its C counterpart, and `tests/headers.rs` has a C compiler compare the two.

/// Structures, with the C name of each field.
macro_rules! structures {
    ($($(#[$meta:meta])* struct $name:ident = $c_name:literal {
        $($(#[$field_meta:meta])* $field:ident: $type:ty = $c_field:literal,)*
    })*) => {
        $(
            $(#[$meta])*
            #[derive(Clone, Copy, Debug)]
            #[repr(C, packed(4))]
            pub(crate) struct $name {
                $($(#[$field_meta])* pub $field: $type,)*
            }

            impl Default for $name {
                fn default() -> Self {
                    // SAFETY: every field is made of numbers and raw pointers.
                    unsafe { std::mem::zeroed() }
                }
            }
        )*

        /// Expressions in C, with the values that they must have.
        #[cfg(test)]
        pub(super) fn layouts() -> Vec<(String, u64)> {
            let mut claims = Vec::new();
            $(
                claims.push((format!("sizeof({})", $c_name), size_of::<$name>()));
                $(
                    let offset = std::mem::offset_of!($name, $field);
                    claims.push((format!("offsetof({}, {})", $c_name, $c_field), offset));
                    let size = size_of::<$type>();
                    claims.push((format!("sizeof((({} *)0)->{})", $c_name, $c_field), size));
                )*
            )*
            claims.into_iter().map(|(c, value)| (c, value as u64)).collect()
        }
    };
}

/// C enumerations, which may hold any number, with the prefix of their constants.
macro_rules! enumerations {
    ($($(#[$meta:meta])* enum $name:ident = $prefix:literal { $($constant:ident = $value:literal,)* })*) => {
        $(
            $(#[$meta])*
            #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
            #[repr(transparent)]
            pub(crate) struct $name(pub u32);

            impl $name {
                $(pub(crate) const $constant: Self = Self($value);)*
            }

            impl std::fmt::Debug for $name {
                fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                    match *self {
                        $(Self::$constant => f.write_str(stringify!($constant)),)*
                        Self(other) => write!(f, "{other}"),
                    }
                }
            }
        )*

        #[cfg(test)]
        pub(super) fn constants() -> Vec<(String, u64)> {
            vec![$($((concat!($prefix, stringify!($constant)).to_owned(), $value),)*)*]
        }
    };
}

#[allow(unsafe_code)]
mod structures;
mod values;

pub(crate) use structures::*;
pub(crate) use values::*;

/// Every expression in C whose value this module relies on, with that value.
#[cfg(test)]
pub(crate) fn claims() -> Vec<(String, u64)> {
    [
        structures::layouts(),
        values::constants(),
        values::bit_fields(),
    ]
    .concat()
}

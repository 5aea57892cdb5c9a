//! C types that know their C names. In a test, each macro also defines the claims that a compiler
//! then holds against the header.

/// Structures of one `repr`, with the C name of each field. Their fields are numbers and raw
/// pointers.
#[macro_export]
macro_rules! structures {
    (#![$repr:meta] $($(#[$meta:meta])* struct $name:ident = $c_name:literal {
        $($(#[$field_meta:meta])* $field:ident: $type:ty = $c_field:literal,)*
    })*) => {
        $(
            $(#[$meta])*
            #[derive(Clone, Copy, Debug)]
            #[$repr]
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

/// C enumerations, which may hold any number, with the prefix of each group of constants.
#[macro_export]
macro_rules! enumerations {
    ($($(#[$meta:meta])* enum $name:ident $(
        = $prefix:literal { $($constant:ident = $value:literal,)* }
    )+)*) => {
        $(
            $(#[$meta])*
            #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
            #[repr(transparent)]
            pub(crate) struct $name(pub u32);

            impl $name {
                $($(pub(crate) const $constant: Self = Self($value);)*)+
            }

            impl $crate::Argument for $name {}

            impl std::fmt::Debug for $name {
                fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                    match *self {
                        $($(Self::$constant => f.write_str(stringify!($constant)),)*)+
                        Self(other) => write!(f, "{other}"),
                    }
                }
            }
        )*

        #[cfg(test)]
        pub(super) fn constants() -> Vec<(String, u64)> {
            vec![$($($((concat!($prefix, stringify!($constant)).to_owned(), $value),)*)+)*]
        }
    };
}

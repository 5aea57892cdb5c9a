//! The macros that define the ABI.
//!
//! A definition names its C counterpart. From it come the Rust type, its compile-time checks, its
//! field table and its entry in the header test, so that none of these can fall behind another.
//! A table that the header test fails to read is dead code, which the lints refuse.

/// Defines types, and for the header test a table `TYPES` of them. Use it once in a file.
///
/// ```text
/// enum Name(u32, "C_PREFIX_") { MEMBER = 0, OTHER as "WHOLE_C_NAME" = 1, }
/// flags Name(u32, "C_PREFIX_") { MEMBER = 1 << 0, }
/// struct Name("struct c_name", SIZE) { field: u32, other: u32 as Hex = "c.member", }
/// ioctl Name(NAME = direction NUMBER, "struct c_name", SIZE) { field: u32, }
/// ```
///
/// `as` picks a [`Style`](crate::Style). A C name of `""` says that C has none. An `ioctl` takes
/// its letter from the `IOCTL_KIND` in scope.
macro_rules! abi {
    ($($(#[$meta:meta])* $kind:ident $name:ident $arguments:tt { $($body:tt)* })*) => {
        $(define! { $(#[$meta])* $kind $name $arguments { $($body)* } })*

        #[cfg(test)]
        pub(crate) const TYPES: &[crate::headers::Item] = &[$($name::IN_C),*];
    };
}

/// Defines constants, and for the header test a table `CONSTANTS` of them. Use it once in a file.
macro_rules! constants {
    ($($(#[$meta:meta])* $visibility:vis $name:ident: $ty:ty = $value:expr => $c:literal;)*) => {
        $($(#[$meta])* $visibility const $name: $ty = $value;)*

        #[cfg(test)]
        pub(crate) const CONSTANTS: &[crate::headers::Item] =
            &[crate::headers::Item::Constants(&[$(($c, $name as i128)),*])];
    };
}

/// The first of its arguments, which gives an optional macro argument a default.
macro_rules! first {
    ($first:expr $(, $rest:expr)*) => {
        $first
    };
}

/// The documentation that a field has by its style alone.
macro_rules! style_doc {
    (Reserved) => {
        "Reserved: leave it zero."
    };
    ($other:ident) => {
        ""
    };
}

/// Lets a `#[repr(transparent)]` wrapper of an integer be a field, shown through its `Debug`.
macro_rules! integer_wrapper {
    ($name:ident) => {
        #[allow(unsafe_code)]
        // SAFETY: every user of this macro is a transparent wrapper of an integer, and gives all
        // its values a meaning.
        unsafe impl crate::Plain for $name {}

        impl crate::layout::Value for $name {
            const STYLE: crate::Style = crate::Style::Named;

            fn integer(&self) -> Option<i128> {
                Some(self.0.into())
            }
        }
    };
}

/// One item of [`abi!`].
macro_rules! define {
    (
        $(#[$meta:meta])* enum $name:ident($repr:ty, $prefix:literal) {
            $($(#[$doc:meta])* $member:ident $(as $c:literal)? = $value:expr,)*
        }
    ) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
        #[repr(transparent)]
        pub struct $name(pub $repr);

        impl $name {
            $($(#[$doc])* pub const $member: Self = Self($value);)*

            /// The name of the constant with this value.
            pub const fn name(self) -> Option<&'static str> {
                match self {
                    $(Self::$member => Some(stringify!($member)),)*
                    _ => None,
                }
            }
        }

        impl std::fmt::Debug for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                match self.name() {
                    Some(name) => f.write_str(name),
                    None => write!(f, "{}", self.0),
                }
            }
        }

        define!(@named $name, $prefix, $($member $($c)?,)*);
    };

    (
        $(#[$meta:meta])* flags $name:ident($repr:ty, $prefix:literal) {
            $($(#[$($doc:tt)*])* $member:ident $(as $c:literal)? = $value:expr,)*
        }
    ) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
        #[repr(transparent)]
        pub struct $name($repr);

        bitflags::bitflags! {
            impl $name: $repr {
                $($(#[$($doc)*])* const $member = $value;)*
                // The other side may set any bit, and no operation should lose it.
                const _ = !0;
            }
        }

        impl std::fmt::Debug for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                if self.is_empty() {
                    return f.write_str("0x0");
                }
                bitflags::parser::to_writer(self, f)
            }
        }

        define!(@named $name, $prefix, $($member $($c)?,)*);
    };

    (@named $name:ident, $prefix:literal, $($member:ident $($c:literal)?,)*) => {
        integer_wrapper!($name);

        #[cfg(test)]
        impl $name {
            const IN_C: crate::headers::Item = crate::headers::Item::Constants(&[$((
                first!($($c,)? concat!($prefix, stringify!($member))),
                Self::$member.0 as i128,
            )),*]);
        }
    };

    (
        $(#[$meta:meta])* struct $name:ident($c_type:literal, $size:literal) {
            $($(#[$doc:meta])* $field:ident: $ty:ty $(as $style:ident)? $(= $c:literal)?,)*
        }
    ) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
        #[repr(C)]
        pub struct $name {
            $($(#[$doc])* $(#[doc = style_doc!($style)])? pub $field: $ty,)*
        }

        const _: () = {
            let size = size_of::<$name>();
            assert!(size == $size, concat!(stringify!($name), " has the wrong size"));
            assert!(size == 0 $(+ size_of::<$ty>())*, concat!(stringify!($name), " has padding"));
        };

        #[allow(unsafe_code)]
        // SAFETY: the assertion above rules out padding, and `Field::new` below accepts only
        // fields that are `Plain` themselves.
        unsafe impl crate::Plain for $name {}

        impl crate::Described for $name {
            const LAYOUT: crate::Layout = crate::Layout {
                name: stringify!($name),
                size: $size,
                fields: &[$(crate::Field::new::<$ty>(
                    stringify!($field),
                    std::mem::offset_of!(Self, $field),
                    first!($(crate::Style::$style,)? <$ty as crate::layout::Value>::STYLE),
                )),*],
            };
        }

        impl crate::layout::Value for $name {
            const STYLE: crate::Style = crate::Style::Nested;
        }

        impl std::fmt::Debug for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                let layout = <Self as crate::Described>::LAYOUT;
                write!(f, "{}", layout.display(crate::Plain::as_bytes(self)))
            }
        }

        #[cfg(test)]
        impl $name {
            const IN_C: crate::headers::Item = crate::headers::Item::Struct {
                layout: <Self as crate::Described>::LAYOUT,
                align: align_of::<Self>(),
                c_type: $c_type,
                c_fields: &[$(first!($($c,)? stringify!($field))),*],
            };
        }
    };

    (
        $(#[$meta:meta])*
        ioctl $name:ident(
            $call:ident = $direction:ident $number:literal, $c_type:literal, $size:literal
        ) { $($fields:tt)* }
    ) => {
        define! { $(#[$meta])* struct $name($c_type, $size) { $($fields)* } }

        #[allow(unsafe_code)]
        // SAFETY: the size is the structure's own, and the header test holds the whole code
        // against the kernel's.
        unsafe impl crate::Ioctl for $name {
            const NAME: &'static str = stringify!($call);
            const REQUEST: crate::Request =
                crate::Request::$direction(IOCTL_KIND, $number, size_of::<Self>());
        }
    };
}

//! Field tables, which drive `Debug`, tracers and the comparison with the C headers.

use std::fmt;

use crate::Plain;

/// A structure with a field table.
pub trait Described: Plain {
    /// The table.
    const LAYOUT: Layout;
}

/// The fields of one structure.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Layout {
    /// The name of the Rust type.
    pub name: &'static str,
    /// Its size in bytes.
    pub size: usize,
    /// Its fields in order. Together they cover every byte.
    pub fields: &'static [Field],
}

impl Layout {
    /// Shows `bytes` on one line, as the type's `Debug` does. Missing bytes count as zero.
    pub fn display(&self, bytes: &[u8]) -> impl fmt::Display {
        fmt::from_fn(move |f| {
            f.write_str(self.name)?;
            let mut shown = self.fields.iter().filter(|field| !field.is_blank(bytes));
            let Some(first) = shown.next() else {
                return Ok(());
            };
            write!(f, " {{ {}: {}", first.name, first.display(bytes))?;
            shown.try_for_each(|field| write!(f, ", {}: {}", field.name, field.display(bytes)))?;
            f.write_str(" }")
        })
    }
}

/// One field of a [`Layout`]. Its methods take the bytes of the whole structure.
#[derive(Clone, Copy, Debug)]
pub struct Field {
    /// The name of the Rust field.
    pub name: &'static str,
    /// Bytes from the start of the structure.
    pub offset: usize,
    /// Its size in bytes.
    pub size: usize,
    /// How it is shown.
    pub style: Style,
    show: fn(&[u8], Style, &mut fmt::Formatter<'_>) -> fmt::Result,
    integer: fn(&[u8]) -> Option<i128>,
}

impl Field {
    pub(crate) const fn new<T: Value>(name: &'static str, offset: usize, style: Style) -> Self {
        Self {
            name,
            offset,
            size: size_of::<T>(),
            style,
            show: |bytes, style, f| T::from_bytes(bytes).show(style, f),
            integer: |bytes| T::from_bytes(bytes).integer(),
        }
    }

    /// Shows the field in its style. Missing bytes count as zero.
    pub fn display(&self, structure: &[u8]) -> impl fmt::Display {
        fmt::from_fn(move |f| (self.show)(self.bytes(structure), self.style, f))
    }

    /// The field's value, unless it is an array or a structure. Missing bytes count as zero.
    pub fn integer(&self, structure: &[u8]) -> Option<i128> {
        (self.integer)(self.bytes(structure))
    }

    /// Whether the field is reserved and zero, and so not worth showing.
    pub fn is_blank(&self, structure: &[u8]) -> bool {
        self.style == Style::Reserved && self.bytes(structure).iter().all(|&byte| byte == 0)
    }

    fn bytes<'a>(&self, structure: &'a [u8]) -> &'a [u8] {
        let rest = structure.get(self.offset..).unwrap_or_default();
        rest.get(..self.size).unwrap_or(rest)
    }
}

/// How a [`Field`] is shown. An array has the style of its elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Style {
    /// A count or an id.
    Decimal,
    /// An address, a size, a handle or a mask.
    Hex,
    /// Flags or an enumeration, by name where there is one.
    Named,
    /// A structure, field by field.
    Nested,
    /// Padding: left out when zero, and otherwise in hex.
    Reserved,
}

/// A type that a field can have.
pub(crate) trait Value: Plain + fmt::Debug {
    /// The style of a field that does not name one.
    const STYLE: Style;

    fn show(&self, _style: Style, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self:?}")
    }

    fn integer(&self) -> Option<i128> {
        None
    }
}

macro_rules! integers {
    ($($integer:ty: $style:ident),*) => {$(
        impl Value for $integer {
            const STYLE: Style = Style::$style;

            fn show(&self, style: Style, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                match style {
                    Style::Decimal => write!(f, "{self}"),
                    _ => write!(f, "{self:#x}"),
                }
            }

            fn integer(&self) -> Option<i128> {
                Some((*self).into())
            }
        }
    )*};
}

integers!(u8: Decimal, u16: Decimal, u32: Decimal, u64: Hex, i32: Decimal, i64: Decimal);

impl<T: Value, const N: usize> Value for [T; N]
where
    Self: Default,
{
    const STYLE: Style = T::STYLE;

    fn show(&self, style: Style, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[")?;
        for (index, element) in self.iter().enumerate() {
            f.write_str(if index == 0 { "" } else { ", " })?;
            element.show(style, f)?;
        }
        f.write_str("]")
    }
}

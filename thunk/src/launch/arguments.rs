//! A launch's arguments, each checked and put in its place as it is given.

use kfd_sys::Plain;

use crate::code::{Argument, ArgumentKind};
use crate::{Buffer, Kernel};

#[derive(Debug, Default)]
pub(super) struct Arguments {
    /// As the kernel reads them.
    pub bytes: Vec<u8>,
    /// Those that they point to.
    pub buffers: Vec<Buffer>,
    /// How many have been given.
    pub count: usize,
    /// Which are `local` pointers, and to how many bytes.
    pub locals: Vec<(usize, u32)>,
    /// What is wrong with the first that is wrong.
    pub mistake: Option<String>,
}

impl Arguments {
    #[inline]
    pub(super) fn clear(&mut self) {
        self.bytes.clear();
        self.buffers.clear();
        self.locals.clear();
        (self.count, self.mistake) = (0, None);
    }

    /// Makes it the same as another, in the memory that it has.
    pub(super) fn copy(&mut self, other: &Self) {
        self.bytes.clone_from(&other.bytes);
        self.buffers.clone_from(&other.buffers);
        self.locals.clone_from(&other.locals);
        (self.count, self.mistake) = (other.count, other.mistake.clone());
    }

    #[inline]
    pub(super) fn value(&mut self, kernel: &Kernel, value: &[u8]) {
        match self.next(kernel) {
            Some(argument)
                if matches!(argument.kind, ArgumentKind::Value)
                    && argument.bytes as usize == value.len() =>
            {
                place(&mut self.bytes, argument, value);
            }
            other => self.mismatch(kernel, other, &describe_value(value.len())),
        }
    }

    /// Returns the argument, if it is a pointer.
    #[inline]
    pub(super) fn pointer<'k>(&mut self, kernel: &'k Kernel, address: u64) -> Option<&'k Argument> {
        match self.next(kernel) {
            Some(argument) if matches!(argument.kind, ArgumentKind::Pointer) => {
                place(&mut self.bytes, argument, address.as_bytes());
                return Some(argument);
            }
            other => self.mismatch(kernel, other, POINTER),
        }
        None
    }

    /// A pointer to elements of this size, of which there must be at least `items`.
    #[inline]
    pub(super) fn array(
        &mut self,
        kernel: &Kernel,
        buffer: &Buffer,
        element_bytes: usize,
        items: u128,
    ) {
        self.buffers.push(buffer.clone());
        let Some(argument) = self.pointer(kernel, buffer.address()) else {
            return;
        };
        let [scalar, whole] = (argument.pointee).map_or([element_bytes; 2], |to| {
            [to.scalar_bytes, to.bytes].map(usize::from)
        });
        if element_bytes != whole && element_bytes != scalar {
            self.refuse(
                kernel,
                format!("points to elements of {whole} bytes, not of {element_bytes}"),
            );
        } else if items * whole as u128 > buffer.len() as u128 {
            let len = buffer.len() / whole;
            self.refuse(
                kernel,
                format!("has {len} elements, and the grid has {items} work-items"),
            );
        }
    }

    pub(super) fn local(&mut self, kernel: &Kernel, bytes: u32) {
        match self.next(kernel) {
            Some(argument) if matches!(argument.kind, ArgumentKind::Local { .. }) => {
                self.locals.push((self.count - 1, bytes))
            }
            other => self.mismatch(kernel, other, LOCAL_POINTER),
        }
    }

    #[inline]
    fn next<'k>(&mut self, kernel: &'k Kernel) -> Option<&'k Argument> {
        self.count += 1;
        kernel.signature().explicit.get(self.count - 1)
    }

    /// One too many is reported by the count.
    #[cold]
    fn mismatch(&mut self, kernel: &Kernel, wanted: Option<&Argument>, given: &str) {
        let Some(argument) = wanted else { return };
        let wanted = match &argument.kind {
            ArgumentKind::Pointer => POINTER.to_owned(),
            ArgumentKind::Local { .. } => LOCAL_POINTER.to_owned(),
            ArgumentKind::Other(kind) => format!("of the kind {kind:?}"),
            _ => describe_value(argument.bytes as usize),
        };
        self.refuse(kernel, format!("is {wanted}, not {given}"));
    }

    #[cold]
    fn refuse(&mut self, kernel: &Kernel, why: String) {
        let (index, name) = (self.count - 1, &kernel.info().name);
        self.mistake
            .get_or_insert(format!("argument {index} of {name} {why}"));
    }
}

const POINTER: &str = "a pointer";
const LOCAL_POINTER: &str = "a local pointer";

#[cold]
fn describe_value(bytes: usize) -> String {
    format!("a value of {bytes} bytes")
}

/// Writes as much of a little-endian value as its argument has room for.
#[inline]
pub(super) fn place(into: &mut [u8], argument: &Argument, value: &[u8]) {
    // The metadata's reader has made the size of the arguments cover each of them.
    let field = &mut into[argument.offset as usize..][..argument.bytes as usize];
    // The usual case has a length that is known when this is compiled.
    if field.len() == value.len() {
        return field.copy_from_slice(value);
    }
    field
        .iter_mut()
        .zip(value)
        .for_each(|(byte, &value)| *byte = value);
}

//! A format and its arguments to text. The C library converts each number.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::slice;

use kfd_sys::Plain;

/// The most that a width or a precision counts for.
const WIDEST: c_int = 4096;
/// With room for the largest `double` in `%f`.
const LONGEST: usize = WIDEST as usize + 320;

/// What is left of a record's arguments.
pub(super) struct Arguments<'a> {
    bytes: &'a [u8],
    /// Without these, each takes a multiple of 8 bytes.
    sizes: Option<slice::Iter<'a, usize>>,
}

impl<'a> Arguments<'a> {
    pub(super) fn sized(bytes: &'a [u8], sizes: &'a [usize]) -> Self {
        let sizes = Some(sizes.iter());
        Self { bytes, sizes }
    }

    pub(super) fn padded(bytes: &'a [u8]) -> Self {
        Self { bytes, sizes: None }
    }

    pub(super) fn value(&mut self) -> Option<&'a [u8]> {
        self.take(8)
    }

    pub(super) fn string(&mut self) -> Option<&'a [u8]> {
        let text = |bytes: &'a [u8]| bytes.split(|&byte| byte == 0).next();
        text(self.take((text(self.bytes)?.len() + 1).next_multiple_of(8))?)
    }

    fn take(&mut self, padded: usize) -> Option<&'a [u8]> {
        let bytes = (self.sizes.as_mut()).map_or(Some(padded), |sizes| sizes.next().copied())?;
        self.bytes.split_off(..bytes)
    }
}

/// A conversion that is unknown, or has no argument, is printed as it stands.
pub(super) fn print(mut format: &[u8], mut arguments: Arguments<'_>, text: &mut Vec<u8>) {
    while let Some(&byte) = format.split_off_first() {
        let mut rest = format;
        let converted = (byte == b'%')
            .then(|| Conversion::take(&mut rest, &mut arguments)?.print(&mut arguments, text));
        match converted.flatten() {
            Some(()) => format = rest,
            None => text.push(byte),
        }
    }
}

/// `%[flags][width][.precision][vLANES][length]letter`
struct Conversion<'a> {
    flags: &'a [u8],
    width: c_int,
    /// Negative for none.
    precision: c_int,
    lanes: usize,
    /// The width of an integer.
    bits: u32,
    letter: u8,
}

impl<'a> Conversion<'a> {
    /// Reads what follows a `%`.
    fn take(format: &mut &'a [u8], arguments: &mut Arguments<'_>) -> Option<Self> {
        let flags = take_any(format, b"-+ #0'");
        let mut number = |format: &mut &[u8]| {
            let number = match take_any(format, b"*") {
                [] => (take_any(format, b"0123456789").iter())
                    .fold(0, |n, digit| WIDEST.min(10 * n + c_int::from(digit - b'0'))),
                _ => c_int::from_bytes(arguments.value()?),
            };
            Some(number.clamp(-WIDEST, WIDEST))
        };
        let width = number(format)?;
        let mut after = |mark, otherwise| match take_any(format, mark) {
            [] => Some(otherwise),
            _ => number(format),
        };
        let (precision, lanes) = (after(b".", -1)?, after(b"v", 1)?);
        let bits = match take_any(format, b"hlLjzt") {
            b"hh" => 8,
            b"h" => 16,
            b"" | b"hl" => 32,
            _ => 64,
        };
        matches!(lanes, 1..=4 | 8 | 16).then_some(Self {
            flags,
            width,
            precision,
            lanes: lanes as usize,
            bits,
            letter: *format.split_off_first()?,
        })
    }

    fn print(&self, arguments: &mut Arguments<'_>, text: &mut Vec<u8>) -> Option<()> {
        match self.letter {
            b'%' => text.push(b'%'),
            b's' => {
                let string = arguments.string()?;
                self.pad(
                    string.get(..self.precision as usize).unwrap_or(string),
                    text,
                );
            }
            b'c' => self.pad(arguments.value()?.get(..1)?, text),
            b'p' => {
                let address = u64::from_bytes(arguments.value()?);
                self.pad(format!("{address:#x}").as_bytes(), text);
            }
            letter if b"diouxXaAeEfFgG".contains(&letter) => {
                let vector = arguments.value()?;
                let lane_bytes = vector.len() / self.lanes.next_power_of_two();
                let lanes =
                    matches!(lane_bytes, 1 | 2 | 4 | 8).then(|| vector.chunks(lane_bytes))?;
                for (index, lane) in lanes.take(self.lanes).enumerate() {
                    text.extend((index > 0).then_some(b','));
                    self.number(lane, text);
                }
            }
            _ => return None,
        }
        Some(())
    }

    fn pad(&self, bytes: &[u8], text: &mut Vec<u8>) {
        let spaces = vec![b' '; (self.width.unsigned_abs() as usize).saturating_sub(bytes.len())];
        match self.width < 0 || self.flags.contains(&b'-') {
            true => text.extend([bytes, &spaces].concat()),
            false => text.extend([&spaces, bytes].concat()),
        }
    }

    fn number(&self, bytes: &[u8], text: &mut Vec<u8>) {
        let is_integer = b"diouxX".contains(&self.letter);
        let length: &[u8] = if is_integer { b"ll" } else { b"" };
        let format = [b"%", self.flags, b"*.*", length, &[self.letter, 0]].concat();
        let unused = 64 - self.bits.min(8 * bytes.len() as u32);
        let integer = match self.letter {
            b'd' | b'i' => i64::from_bytes(bytes) << unused >> unused,
            _ => (u64::from_bytes(bytes) << unused >> unused).cast_signed(),
        };
        let float = match bytes.len() {
            8 => f64::from_bytes(bytes),
            4 => f32::from_bytes(bytes).into(),
            _ => half(u16::from_bytes(bytes)),
        };

        let mut digits = [0u8; LONGEST];
        let (to, format) = (digits.as_mut_ptr().cast(), format.as_ptr().cast());
        // SAFETY: the format is one conversion, put together above, that takes two `int`s and a
        // value of the type given. No more than `LONGEST` bytes are written.
        let length = unsafe {
            match is_integer {
                true => libc::snprintf(to, LONGEST, format, self.width, self.precision, integer),
                false => libc::snprintf(to, LONGEST, format, self.width, self.precision, float),
            }
        };
        text.extend(digits.get(..length as usize).unwrap_or_default());
    }
}

/// Takes the leading bytes that are in a set.
fn take_any<'a>(rest: &mut &'a [u8], set: &[u8]) -> &'a [u8] {
    let length = rest.iter().take_while(|byte| set.contains(byte)).count();
    rest.split_off(..length).unwrap_or_default()
}

fn half(bits: u16) -> f64 {
    let (exponent, fraction) = (i32::from(bits >> 10 & 31), f64::from(bits & 1023));
    let magnitude = match exponent {
        0 => fraction * 2f64.powi(-24),
        31 if fraction == 0.0 => f64::INFINITY,
        31 => f64::NAN,
        _ => (1024.0 + fraction) * 2f64.powi(exponent - 25),
    };
    magnitude.copysign(f64::from(bits.cast_signed()))
}

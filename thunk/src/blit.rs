//! Copies and fills as launches of `kernels/blit.cl`.

use kfd_sys::Plain;

use crate::error::ensure;
use crate::raw::Span;
use crate::{Buffer, Gpu, Kernel, Launch, Result};

const CODE: &[u8] = include_bytes!("../kernels/blit.hsaco");
const GROUP: u32 = 256;
/// Enough to keep the largest GPU busy.
const MOST_ITEMS: usize = 1 << 20;
const PATTERN_BYTES: usize = 64;
/// The most that a work-item moves at once.
const WIDEST: usize = 16;

/// The kernels, which are loaded when first needed. Each of their launches touches only the memory
/// that it was made for.
#[derive(Default)]
pub(crate) struct Blit(Option<[Kernel; 2]>);

impl Blit {
    fn kernels(&mut self, gpu: &Gpu) -> Result<&[Kernel; 2]> {
        match &mut self.0 {
            Some(kernels) => Ok(kernels),
            unloaded => {
                let module = gpu.load(CODE)?;
                Ok(unloaded.insert([module.kernel("copy")?, module.kernel("fill")?]))
            }
        }
    }

    pub(crate) fn copy(&mut self, gpu: &Gpu, to: &Buffer, from: &Buffer) -> Result<Launch> {
        to.check_copy(from)?;
        let span = Span::new(to.address(), from.address(), to.len());
        Ok(self.copy_span(gpu, span)?.keep(to).keep(from))
    }

    /// The launch keeps no memory alive.
    pub(crate) fn copy_span(&mut self, gpu: &Gpu, span: Span) -> Result<Launch> {
        let shape = Shape::new(span.to | span.from, span.bytes, 0);
        let [copy, _] = self.kernels(gpu)?;
        Ok(shape.finish(shape.start(copy).pointer(span.to).pointer(span.from)))
    }

    pub(crate) fn fill(&mut self, gpu: &Gpu, to: &Buffer, pattern: Pattern) -> Result<Launch> {
        to.check_writable()?;
        Ok(self.fill_at(gpu, to.address(), to.len(), pattern)?.keep(to))
    }

    /// The launch keeps no memory alive.
    pub(crate) fn fill_at(
        &mut self,
        gpu: &Gpu,
        to: u64,
        bytes: usize,
        pattern: Pattern,
    ) -> Result<Launch> {
        // A fill has no unit above a word.
        let shape = Shape::new(to | 4, bytes, pattern.period);
        let [_, fill] = self.kernels(gpu)?;
        let launch = shape.start(fill).pointer(to).bytes(&pattern.bytes);
        Ok(shape.finish(launch.value((pattern.period / shape.unit) as u32)))
    }
}

/// What a fill repeats.
#[derive(Clone, Copy)]
pub(crate) struct Pattern {
    bytes: [u8; PATTERN_BYTES],
    /// Whole words, if that many fit.
    period: usize,
}

impl Pattern {
    /// `value` is not empty.
    pub(crate) fn of(value: &[u8]) -> Result<Self> {
        let size = value.len();
        let repeats = |&n: &usize| size.is_multiple_of(n) && value[n..] == value[..size - n];
        let least = (1..size).find(repeats).unwrap_or(size);
        ensure!(
            least <= PATTERN_BYTES,
            "a fill can repeat up to {PATTERN_BYTES} bytes, not {least}"
        );
        let mut multiples = (least..=PATTERN_BYTES).step_by(least);
        Ok(Self {
            bytes: std::array::from_fn(|index| value[index % least]),
            period: multiples.find(|n| n % 4 == 0).unwrap_or(least),
        })
    }

    /// The word with which a copy engine could fill this buffer.
    pub(crate) fn as_word(&self, to: &Buffer) -> Option<u32> {
        let is_words = self.period == 4 && Shape::new(to.address(), to.len(), 4).unit == 4;
        is_words.then(|| u32::from_bytes(&self.bytes))
    }
}

/// How the work is shared out.
#[derive(Clone, Copy)]
struct Shape {
    unit: usize,
    units: usize,
    stride: u32,
}

impl Shape {
    /// The unit divides `addresses`, and the stride is a multiple of `period` bytes, if that is not 0.
    fn new(addresses: u64, bytes: usize, period: usize) -> Self {
        let all = addresses as usize | bytes | period;
        let fitting = [WIDEST, 4].into_iter().find(|&n| all.is_multiple_of(n));
        let unit = fitting.unwrap_or(1);
        let units = bytes / unit;
        let stride = units
            .clamp(1, MOST_ITEMS)
            .next_multiple_of((period / unit).max(1) * GROUP as usize) as u32;
        Self {
            unit,
            units,
            stride,
        }
    }

    fn start(self, kernel: &Kernel) -> Launch {
        Launch::new(kernel, [self.stride], [GROUP])
    }

    fn finish(self, launch: Launch) -> Launch {
        launch
            .value(self.units as u64)
            .value(self.stride)
            .value(self.unit as u32)
    }
}

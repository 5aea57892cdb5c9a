//! Copies and fills as launches of `kernels/blit.cl`.

use kfd_sys::Plain;

use crate::error::ensure;
use crate::{Buffer, Gpu, Kernel, Launch, Result};

const CODE: &[u8] = include_bytes!("../kernels/blit.hsaco");
const GROUP: u32 = 256;
/// Enough to keep the largest GPU busy.
const MOST_ITEMS: usize = 1 << 20;
const PATTERN_BYTES: usize = 64;

/// The kernels, which are loaded when first needed. Each of their launches touches only the buffers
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
        let shape = Shape::new(to, from.address(), 4);
        let [copy, _] = self.kernels(gpu)?;
        Ok(shape.finish(shape.start(copy).buffer(to).buffer(from)))
    }

    pub(crate) fn fill(&mut self, gpu: &Gpu, to: &Buffer, pattern: Pattern) -> Result<Launch> {
        to.check_writable()?;
        let shape = Shape::new(to, 0, pattern.period);
        let [_, fill] = self.kernels(gpu)?;
        let launch = shape.start(fill).buffer(to).bytes(&pattern.bytes);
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
        let is_words = self.period == 4 && Shape::new(to, 0, 4).unit == 4;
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
    /// The stride is a multiple of `period` bytes.
    fn new(to: &Buffer, source: u64, period: usize) -> Self {
        let all = to.address() | source | (to.len() | period) as u64;
        let unit = if all.is_multiple_of(4) { 4 } else { 1 };
        let units = to.len() / unit;
        let stride = units
            .clamp(1, MOST_ITEMS)
            .next_multiple_of(period / unit * GROUP as usize) as u32;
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
        let words = u32::from(self.unit == 4);
        launch
            .value(self.units as u64)
            .value(self.stride)
            .value(words)
    }
}

//! Copies and fills as launches of `kernels/blit.cl`.

use kfd_sys::Plain;

use crate::error::ensure;
use crate::raw::{Rows, Span};
use crate::{Buffer, Gpu, Kernel, Launch, Result};

const CODE: &[u8] = include_bytes!("../kernels/blit.hsaco");
const GROUP: u32 = 256;
/// Enough to keep the largest GPU busy.
const MOST_ITEMS: usize = 1 << 20;
const PATTERN_BYTES: usize = 64;

/// The kernels, which are loaded when first needed. Each of their launches touches only the memory
/// that it was made for.
#[derive(Default)]
pub(crate) struct Blit(Option<[Kernel; 3]>);

impl Blit {
    fn kernels(&mut self, gpu: &Gpu) -> Result<&[Kernel; 3]> {
        match &mut self.0 {
            Some(kernels) => Ok(kernels),
            unloaded => {
                let module = gpu.load(CODE)?;
                let [copy, fill, boxes] = ["copy", "fill", "copy_box"].map(|it| module.kernel(it));
                Ok(unloaded.insert([copy?, fill?, boxes?]))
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
        let [copy, ..] = self.kernels(gpu)?;
        Ok(shape.finish(shape.start(copy).pointer(span.to).pointer(span.from)))
    }

    /// The launch keeps no memory alive.
    pub(crate) fn copy_box(
        &mut self,
        gpu: &Gpu,
        ends: [Rows; 2],
        size: [u32; 3],
    ) -> Result<Launch> {
        let numbers = ends.iter().flat_map(|it| [it.start, it.pitch, it.slice]);
        let unit = widest_unit(numbers.fold(size[0].into(), |all, it| all | it)) as u32;
        let units = [size[0] / unit, size[1], size[2]];
        // Narrow rows share a group.
        let across = units[0].min(GROUP).next_power_of_two();
        let group = [across, GROUP / across, 1];
        let mut groups_left = MOST_ITEMS as u32 / GROUP;
        let stride: [u32; 3] = std::array::from_fn(|axis| {
            let groups = units[axis].div_ceil(group[axis]).clamp(1, groups_left);
            groups_left /= groups;
            groups * group[axis]
        });
        let [.., kernel] = self.kernels(gpu)?;
        let end = |launch: Launch, it: Rows| launch.pointer(it.start).value([it.pitch, it.slice]);
        let launch = ends
            .into_iter()
            .fold(Launch::new(kernel, stride, group), end);
        let launch = launch.value(units).value(stride);
        Ok(launch.value(group[0]).value(group[1]).value(unit))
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
        let [_, fill, _] = self.kernels(gpu)?;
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

/// The most bytes that a work-item can move at once, given every address and length or'ed together.
fn widest_unit(all: u64) -> usize {
    let divides = |&unit: &usize| all.is_multiple_of(unit as u64);
    [16, 4].into_iter().find(divides).unwrap_or(1)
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
        let unit = widest_unit(addresses | (bytes | period) as u64);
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

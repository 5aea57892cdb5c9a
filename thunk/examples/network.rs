//! The forward pass of a small neural network, first launched on a stream and then replayed for each
//! of many inputs. Every result is checked against the CPU's. With `--sim` it needs no GPU.
#![allow(unsafe_code)]

mod common;

use std::error::Error;

use kfd_thunk::{Array, Launch, Module, Result, Stream};

/// The width of the input, and of each layer's output.
const WIDTHS: [usize; 4] = [32, 48, 24, 10];
const INPUTS: usize = 8;
const GROUP: u32 = 64;

/// `max(weights * input + biases, floor)`
struct Layer {
    weights: Vec<f32>,
    biases: Vec<f32>,
    floor: f32,
}

impl Layer {
    fn apply(&self, input: Vec<f32>) -> Vec<f32> {
        let rows = self.weights.chunks(input.len()).zip(&self.biases);
        let dot = |row: &[f32]| row.iter().zip(&input).map(|(w, x)| w * x).sum::<f32>();
        rows.map(|(row, bias)| (dot(row) + bias).max(self.floor))
            .collect()
    }
}

fn on_cpu(layers: &[Layer], input: &[f32]) -> Vec<f32> {
    let scores = (layers.iter()).fold(input.to_vec(), |values, layer| layer.apply(values));
    let total: f32 = scores.iter().map(|score| score.exp()).sum();
    scores.iter().map(|score| score.exp() / total).collect()
}

/// A layer in VRAM, with room for its output.
struct Resident {
    weights: Array<f32>,
    biases: Array<f32>,
    output: Array<f32>,
    floor: f32,
}

impl Resident {
    fn new(stream: &mut Stream, layer: &Layer) -> Result<Self> {
        Ok(Self {
            weights: stream.upload(&layer.weights)?,
            biases: stream.upload(&layer.biases)?,
            output: stream.zeros(layer.biases.len())?,
            floor: layer.floor,
        })
    }

    fn dense(&self, module: &Module, input: &Array<f32>) -> Result<Launch> {
        let launch = Launch::new(
            &module.kernel("dense")?,
            [self.output.len() as u32],
            [GROUP],
        );
        let launch = launch
            .elementwise(&self.output)
            .array(&self.weights)
            .elementwise(&self.biases);
        Ok(launch
            .array(input)
            .value(input.len() as u32)
            .value(self.floor))
    }
}

/// The launches of one pass, from `input` to `output`.
fn pass(
    module: &Module,
    layers: &[Resident],
    input: &Array<f32>,
    output: &Array<f32>,
) -> Result<Vec<Launch>> {
    let (mut launches, mut values) = (Vec::new(), input);
    for layer in layers {
        launches.push(layer.dense(module, values)?);
        values = &layer.output;
    }
    let classes = output.len() as u32;
    let softmax = Launch::new(&module.kernel("softmax")?, [classes], [GROUP]);
    launches.push(
        softmax
            .elementwise(output)
            .elementwise(values)
            .value(classes),
    );
    Ok(launches)
}

fn main() -> std::result::Result<(), Box<dyn Error>> {
    let mut seed = 1u32;
    let mut random = |count| -> Vec<f32> {
        let next = |_| {
            seed = seed.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
            seed as f32 / u32::MAX as f32 - 0.5
        };
        (0..count).map(next).collect()
    };
    let layers = [1, 2, 3].map(|n| Layer {
        weights: random(WIDTHS[n - 1] * WIDTHS[n]),
        biases: random(WIDTHS[n]),
        floor: if n < 3 { 0.0 } else { f32::MIN },
    });
    let [width, .., classes] = WIDTHS;
    let samples = random(INPUTS * width);

    let gpu = common::open()?.acquire(0)?;
    let module = gpu.load(include_bytes!("kernels/network.hsaco"))?;
    let mut stream = gpu.stream()?;
    let resident = layers.iter().map(|layer| Resident::new(&mut stream, layer));
    let resident = resident.collect::<Result<Vec<_>>>()?;
    let (inputs, outputs) = (stream.upload(&samples)?, stream.zeros(INPUTS * classes)?);
    let input = |n: usize| inputs.slice(n * width..(n + 1) * width);
    let output = |n: usize| outputs.slice(n * classes..(n + 1) * classes);

    // The first input goes through launch by launch, and the pass is recorded on the way.
    let scores = stream.zeros(classes)?;
    let (mut recording, mut steps) = (stream.recording(), Vec::new());
    for launch in pass(&module, &resident, &input(0)?, &scores)? {
        // SAFETY: a layer has a row of weights for each output, as long as its input.
        unsafe {
            stream.launch(&launch)?;
            steps.push(recording.launch(&launch)?);
        }
    }
    stream.copy(&output(0)?, &scores)?;
    let save = recording.copy(&output(0)?, &scores)?;

    // For the others, only the first step and the last change. The CPU waits for none of them.
    for n in 1..INPUTS {
        let first = resident[0].dense(&module, &input(n)?)?;
        // SAFETY: every input has the same length.
        unsafe { recording.replace(steps[0]).launch(&first) }?;
        recording.replace(save).copy(&output(n)?, &scores)?;
        stream.replay(&mut recording)?;
    }

    let expected = samples
        .chunks(width)
        .flat_map(|sample| on_cpu(&layers, sample));
    for (index, (gpu, cpu)) in stream.read(&outputs)?.into_iter().zip(expected).enumerate() {
        if gpu.is_nan() || (gpu - cpu).abs() > 1e-4 * cpu {
            return Err(format!("output {index} is {gpu} on the GPU, and {cpu} on the CPU").into());
        }
    }
    println!(
        "1 pass on a stream and {} replays match the CPU on {}",
        INPUTS - 1,
        gpu.gfx()
    );
    Ok(())
}

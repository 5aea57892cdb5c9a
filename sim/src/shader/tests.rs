//! The decoder against LLVM's, and instructions one at a time. Whole kernels are in `tests/`.

use super::access::Lds;
use super::decode::{Form, Instruction, decode};
use super::table::{DUAL, Encoding, TABLE};
use super::wave::Wave;
use super::*;

struct Line {
    wave64: bool,
    words: Vec<u32>,
    text: &'static str,
}

fn listing() -> Vec<Line> {
    let parse = |line: &'static str| {
        let (encoding, text) = line.split_once("  ").unwrap();
        let (lanes, words) = encoding.split_once(' ').unwrap();
        let word = |word| u32::from_str_radix(word, 16).unwrap();
        Line {
            wave64: lanes == "64",
            words: words.split(' ').map(word).collect(),
            text: text.trim(),
        }
    };
    let lines = include_str!("../../tests/data/gfx11.listing").lines();
    (lines.filter(|line| !line.starts_with('#')).map(parse)).collect()
}

/// `None` too if a word is left over.
fn decode_all(words: &[u32], wave64: bool) -> Option<Instruction> {
    let mut words = words.iter().copied();
    decode(&mut || words.next(), wave64).filter(|_| words.len() == 0)
}

/// Code at address 0. Every other load gives zeros.
struct Rom(Vec<u32>);

impl Outside for Rom {
    fn load(&mut self, _: Client, address: u64, into: &mut [u8]) -> Step {
        let word = self.0.get(address as usize / 4).unwrap_or(&0);
        into.copy_from_slice(&word.to_le_bytes());
        Ok(())
    }

    fn store(&mut self, _: u64, _: &[u8]) -> Step {
        Ok(())
    }

    fn remark(&mut self, _: String) {}
}

/// Runs a line of the listing on two lanes. The values are s0 to s3, and then v0 to v2 by lane.
fn run(text: &str, sgprs: [u32; 4], vgprs: [[u32; 2]; 3]) -> Wave {
    let line = listing().into_iter().find(|line| line.text == text);
    let line = line.unwrap_or_else(|| panic!("the listing lacks {text}"));
    let mut wave = Wave::new(0, if line.wave64 { 64 } else { 32 }, 2, 8);
    wave.sgprs[..4].copy_from_slice(&sgprs);
    for (register, values) in wave.vgprs.iter_mut().zip(vgprs) {
        register[..2].copy_from_slice(&values);
    }
    wave.step(&mut Lds::new(0), &mut Rom(line.words)).unwrap();
    wave
}

#[test]
fn the_decoder_agrees_with_llvm() {
    let differences: Vec<_> = (listing().into_iter())
        .map(|line| {
            let ours = decode_all(&line.words, line.wave64).map(|known| known.to_string());
            (line.text, ours)
        })
        .filter(|(llvm, ours)| Some(*llvm) != ours.as_deref())
        .collect();
    assert_eq!(differences, []);
}

#[test]
fn the_listing_has_every_opcode() {
    let seen: Vec<_> = (listing().iter())
        .filter_map(|line| decode_all(&line.words, line.wave64))
        .flat_map(|instruction| [Some(instruction.first), instruction.second])
        .flatten()
        .map(|operation| (operation.opcode.name, operation.form == Form::Dual))
        .collect();
    let mut missing = Vec::new();
    for opcode in TABLE {
        let pairs = DUAL.iter().any(|&(_, number)| number == opcode.number);
        missing.push((opcode.name, false));
        missing.push((opcode.name, pairs && opcode.encoding == Encoding::Valu));
    }
    missing.retain(|form| !seen.contains(form));
    assert_eq!(missing, []);
}

#[test]
fn what_is_not_modelled_is_refused() {
    let add = [0xd503_0000, 0x0002_0501];
    let text = decode_all(&add, false).unwrap().to_string();
    assert_eq!(text, "v_add_f32_e64 v0, v1, v2");
    // ABS, OPSEL and CLAMP, and then OMOD and NEG.
    for bit in (8..16).chain(59..64) {
        let mut words = add;
        words[bit / 32] |= 1 << (bit % 32);
        assert!(decode_all(&words, false).is_none(), "bit {bit}");
    }
    for (what, words, wave64) in [
        ("DPP", &[0x7e00_02fa][..], false),
        ("GDS", &[0xd8da_0000, 0], false),
        ("a clamped carry", &[0xd700_ea00, 0x0002_0000], false),
        ("VOPD in wave64", &[0xca10_0002, 3], true),
        ("an odd pair of SGPRs", &[0xbe81_0102], false),
        ("a trap handler's register", &[0xbe80_006c], false),
    ] {
        assert!(decode_all(words, wave64).is_none(), "{what}");
    }
}

#[test]
fn scalar_results_and_scc() {
    const MAX: u32 = u32::MAX;
    for (text, [a, b], expected) in [
        ("s_add_u32 s0, s2, s3", [MAX, 2], (1, true)),
        ("s_add_i32 s0, s2, s3", [MAX, 2], (1, false)),
        ("s_add_i32 s0, s2, s3", [MAX >> 1, 1], (1 << 31, true)),
        ("s_sub_i32 s0, s2, s3", [1, 2], (MAX, false)),
        ("s_lshl_b32 s0, s2, s3", [2, 63], (0, false)),
        ("s_or_b64 s[0:1], s[0:1], s[2:3]", [0, 1], (0, true)),
        ("s_movk_i32 s0, 0xfffe", [0, 0], (MAX - 1, false)),
        ("s_cmp_eq_u32 s2, s3", [5, 5], (0, true)),
        ("s_cmpk_eq_i32 s2, 0xfffe", [MAX - 1, 0], (0, true)),
    ] {
        let wave = run(text, [0, 0, a, b], [[0; 2]; 3]);
        assert_eq!((wave.sgprs[0], wave.scc), expected, "{text}");
    }
}

#[test]
fn vector_results_leave_idle_lanes_alone() {
    let float = f32::to_bits;
    for (text, [a, b], expected) in [
        ("v_sub_nc_u32_e32 v0, v1, v2", [1, 2], u32::MAX),
        ("v_lshrrev_b32_e32 v0, v1, v2", [33, 1 << 31], 1 << 30),
        ("v_or_b32_e32 v0, v1, v2", [3, 6], 7),
        ("v_mul_f32_e32 v0, -0.5, v2", [0, float(3.0)], float(-1.5)),
    ] {
        let wave = run(text, [0; 4], [[0; 2], [a; 2], [b; 2]]);
        assert_eq!(wave.vgprs[0][..3], [expected, expected, LEFTOVER], "{text}");
    }
}

#[test]
fn lane_masks_have_a_bit_for_each_lane() {
    let vgprs = [[0; 2], [u32::MAX; 2], [0; 2]];
    let wave = run(
        "v_add_co_ci_u32_e64 v0, s[0:1], v1, v2, s[2:3]",
        [9, 9, !1, !0],
        vgprs,
    );
    assert_eq!(wave.vgprs[0][..2], [u32::MAX, 0]);
    assert_eq!(wave.sgprs[..2], [0b10, 0]);

    let wave = run(
        "v_cmp_gt_u32_e64 s0, v1, v2",
        [9; 4],
        [[0; 2], [2, 1], [1, 1]],
    );
    assert_eq!(wave.sgprs[..2], [0b01, 9]);

    for text in [
        "s_and_saveexec_b32 s0, s2",
        "s_and_saveexec_b64 s[0:1], s[2:3]",
    ] {
        let wave = run(text, [0, 0, 0b110, 0], vgprs);
        assert_eq!((wave.sgprs[0], wave.exec(), wave.scc), (0b11, 0b10, true));
    }
}

#[test]
fn a_pair_reads_before_it_writes() {
    let swap = "v_dual_mov_b32 v0, v1 :: v_dual_mov_b32 v1, v0";
    let wave = run(swap, [0; 4], [[1; 2], [2; 2], [0; 2]]);
    assert_eq!((wave.vgprs[0][0], wave.vgprs[1][0]), (2, 1));
}

#[test]
fn a_call_saves_where_to_return() {
    let wave = run("s_swappc_b64 s[0:1], s[0:1]", [0x100, 1, 0, 0], [[0; 2]; 3]);
    assert_eq!((wave.pc, &wave.sgprs[..2]), (0x1_0000_0100, &[4, 0][..]));
}

#[test]
fn random_words_run_or_raise_an_exception() {
    let mut state = 0x9e37_79b9_7f4a_7c15_u64;
    let mut random = move || {
        state ^= state << 13;
        state ^= state >> 7;
        state ^= state << 17;
        (state >> 16) as u32
    };
    let (listing, mut ran, mut refused) = (listing(), 0, 0);
    for _ in 0..200 {
        let lanes = 32 << (random() % 2);
        let mut wave = Wave::new(0, lanes, lanes, 8 << (random() % 7));
        (wave.scratch, wave.scratch_per_lane) = (u64::MAX - 64, u32::MAX.into());
        let mut lds = Lds::new(random() as usize % 256);
        for _ in 0..200 {
            // Few random words decode, so most are real ones with some bits flipped.
            let mut words = vec![random(), random(), random()];
            if random() % 4 != 0 {
                let real = &listing[random() as usize % listing.len()].words;
                for (word, real) in words.iter_mut().zip(real) {
                    *word = real ^ *word & random() & random() & random();
                }
            }
            let mut stream = words.iter().copied();
            if let Some(instruction) = decode(&mut || stream.next(), lanes == 64) {
                assert!(instruction.to_string().contains('_'));
            }
            wave.pc = 0;
            wave.sgprs[random() as usize % 128] = [u32::MAX, random()][ran % 2];
            match wave.step(&mut lds, &mut Rom(words)) {
                Ok(()) => ran += 1,
                Err(Stop::Exception(_)) => refused += 1,
                Err(stop) => panic!("{stop:?}"),
            }
        }
    }
    assert!(ran > 5000 && refused > 5000, "{ran} ran, {refused} did not");
}

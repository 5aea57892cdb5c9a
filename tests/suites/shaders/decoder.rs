//! The decoder against `llvm-objdump`: the same text and the same length for each instruction.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::ops::Range;

use anyhow::{Context, Result, ensure};
use harness::{Run, Test, fixture, test_folder};
use kfd_shader::disassemble;
use regex::Regex;

use super::Random;
use crate::isa::llvm::Llvm;

/// What LLVM knows and the interpreter does not: graphics, ray tracing, the debugger, the global data
/// share, and a few that only assembly or a builtin asks for.
const NOT_MODELLED: &str = "_format_|_addtid_|_gs_reg_|ds_gws_[^i]|ds_ordered_count|ds_bvh_|ds_append|ds_consume|\
    ds_storexchg_2addr|ds_condxchg32|_load_lds_|s_atc_probe|s_setkill|s_sendmsghalt|s_wait_event|s_endpgm_|\
    s_subvector_loop|_movrelsd_2_|v_swaprel|v_mullit|v_mqsad_u32_u8|s_singleuse";

/// Each encoding: its fixed bits, where its opcode is, and how many opcodes it has.
#[rustfmt::skip]
const ENCODINGS: [(u32, u32, u32); 17] = [
    (0x8000_0000, 23, 96),  (0xb000_0000, 23, 29),  (0xbe80_0000, 8, 256),  (0xbf00_0000, 16, 128), // SOP2, K, 1, C
    (0xbf80_0000, 16, 128), (0xf400_0000, 18, 256),                                                 // SOPP, SMEM
    (0x0000_0000, 25, 62),  (0x7e00_0000, 9, 256),  (0x7c00_0000, 17, 256),                         // VOP2, 1, C
    (0xd400_0000, 16, 1024), (0xcc00_0000, 16, 128), (0xc800_0000, 17, 512),                        // VOP3, 3P, D
    (0xd800_0000, 18, 256), (0xe000_0000, 18, 256),                                                 // DS, MUBUF
    (0xdc00_0000, 18, 128), (0xdc01_0000, 18, 128), (0xdc02_0000, 18, 128),                         // FLAT's three
];

/// LLVM has several ways to print a literal that is small, or too wide for its operand.
const PLAIN_LITERALS: Range<u32> = 0x1000..0x2000;

pub(super) fn tests() -> Vec<Test> {
    let every_opcode = |lanes| {
        Test::new(format!("shaders::decoder::wave{lanes}"), move || {
            every_opcode(lanes)
        })
    };
    let ggml = Test::new("shaders::decoder::ggml", ggml).slow();
    let compiled = Test::new("shaders::decoder::fast_math", fast_math).slow();
    vec![every_opcode(32), every_opcode(64), ggml, compiled]
}

/// LLVM prints each instruction as `<tab>TEXT // ADDRESS: WORDS <LABEL>`.
fn parse(line: &str) -> Option<(&str, u64, &str)> {
    let (text, comment) = line.strip_prefix('\t')?.split_once("// ")?;
    let (address, words) = comment.split_once(": ")?;
    let words = words.split('<').next()?.trim_end();
    Some((
        text.trim_end(),
        u64::from_str_radix(address, 16).ok()?,
        words,
    ))
}

fn numbers(words: &str) -> Vec<u32> {
    Vec::from_iter(
        words
            .split(' ')
            .flat_map(|word| u32::from_str_radix(word, 16)),
    )
}

/// Without the suffix of its encoding.
fn opcode_of(text: &str) -> &str {
    let name = text.split(' ').next().unwrap_or(text);
    ["_dpp", "_e32", "_e64"]
        .iter()
        .fold(name, |name, suffix| name.trim_end_matches(suffix))
}

/// Operands that are mostly zero bits or common codes, since LLVM refuses most others.
fn candidate(random: &mut Random, (fixed, shift, count): (u32, u32, u32), opcode: u32) -> [u32; 3] {
    let mut noise = || (0..=random.below(4)).fold(!0, |word, _| word & random.next() as u32);
    let [first, mut second, third] = [noise(), noise(), noise()];
    let third = random.pick(&[third, PLAIN_LITERALS.start | third & 0xfff]);
    if !(0xc000_0000..).contains(&fixed) {
        second = third;
    }
    let source = |random: &mut Random| match random.below(8) {
        0 => random.pick(&[106, 108, 124, 125, 126, 235, 237, 242, 248, 253, 255, 255]),
        1 => 128 + random.below(81) as u32,
        2 => 4 * random.below(20) as u32,
        _ => 256 + random.below(240) as u32,
    };
    let dpp = random.pick(&[233, 234, 250, 250]);
    let first_source = if random.below(4) == 0 {
        dpp
    } else {
        source(random)
    };
    let free = match fixed >> 24 {
        0x7e => 0x01fe_01ff,
        0xbe => 0x007f_00ff,
        0xdc => 0xffff,
        _ => (1 << shift) - 1,
    };
    let mut first = fixed | opcode << shift | first & free;
    match fixed >> 24 {
        _ if random.below(8) == 0 => {}
        ..0x80 => first = first & !0x1ff | first_source,
        0xc8 => {
            (first, second) = (
                first & !0x1ff | source(random),
                second & !0x1ff | source(random),
            )
        }
        0xcc | 0xd4 => {
            // A matrix product takes only VGPRs.
            let first_source = if opcode >= 64 && count == 128 {
                256
            } else {
                first_source
            };
            let unused = random.pick(&[0, 0, 0x1ff << 18, 0x3ffff << 9]);
            second = second & !0x7ff_ffff
                | (source(random) << 18 | source(random) << 9 | first_source) & !unused;
            if random.below(2) == 0 {
                let defaults = u32::from(count == 128);
                (first, second) = (
                    first & !0xff00 | defaults << 14,
                    second & 0x7ff_ffff | (3 * defaults) << 27,
                );
            }
        }
        0xdc if random.below(2) == 0 => second = second & !0xff_0000 | 124 << 16,
        _ => {}
    }
    [first, second, third]
}

/// Its last word is a literal that is not plain. Or it has DPP in one of the forms where LLVM 22
/// confuses a field's value with the code of an inline constant.
fn ends_oddly(text: &str, word: u32) -> bool {
    let is_shown = |bits: u32| text.contains(&format!("{bits:#x}"));
    let is_literal = (is_shown(word) || is_shown(word & 0xffff)) && !text.contains("_mask");
    let is_confused = text.contains("dpp8") && word >> 15 == 1
        || text.starts_with("v_fma_mix") && text.contains("quad_perm")
        || text.starts_with("v_fmac") && text.contains("_e64_dpp") && !text.contains(", s");
    is_literal && !PLAIN_LITERALS.contains(&word) || is_confused
}

/// One spelling for what LLVM spells in two ways, from one opcode to the next.
fn respelt(text: &str) -> String {
    #[rustfmt::skip]
    let spellings = [
        ("0x3800", "0.5"), ("0xb800", "-0.5"), ("0x3c00", "1.0"), ("0xbc00", "-1.0"), ("0x4000", "2.0"),
        ("0xc000", "-2.0"), ("0x4400", "4.0"), ("0xc400", "-4.0"), ("0x3118", "0.15915494"),
        ("0.15915494309189532", "0.15915494"),
    ];
    (spellings.iter()).fold(text.to_owned(), |text, (one, other)| {
        text.replace(one, other)
    })
}

/// Whatever both decode reads the same, and each opcode that LLVM knows is decoded or is listed.
fn every_opcode(lanes: usize) -> Result<()> {
    const S_NOP: u32 = 0xbf80_0000;
    let (llvm, mut random, mut candidates) = (Llvm::find()?, Random(lanes as u64), Vec::new());
    for encoding @ (.., count) in ENCODINGS {
        let opcodes = (0..count).flat_map(|opcode| [opcode; 64]);
        candidates.extend(opcodes.map(|opcode| candidate(&mut random, encoding, opcode)));
    }
    // However LLVM reads the words of one, it is in step again by the next.
    let padded = candidates
        .iter()
        .flat_map(|&[a, b, c]| [a, b, c, S_NOP, S_NOP]);
    llvm.write("words", Vec::from_iter(padded.flat_map(u32::to_le_bytes)));
    llvm.write("words.s", ".incbin \"words\"\n");
    // gfx11.5 has every opcode of gfx11.0.
    llvm.run("llvm-mc --triple=amdgcn-amd-amdhsa --mcpu=gfx1151 --filetype=obj words.s -o words.o");

    let (mut opcodes, mut differences) = (BTreeMap::new(), Differences::default());
    // It prints a name for each hardware register, message and version. The interpreter names those that it has.
    let unnamed = Regex::new(r"hwreg\(\d|^s_sendmsg\S* (\S+, )?\d|^s_version")?;
    for line in listing(&llvm, &format!("-z --mattr=+wavefrontsize{lanes} words.o"))? {
        let line = line?;
        let Some((text, address, words)) = parse(&line) else {
            continue;
        };
        if address % 20 != 0
            || text.starts_with(".long")
            || text.contains("/*")
            || words.contains(';')
        {
            continue;
        }
        let ours = disassemble(&candidates[address as usize / 20], lanes);
        *opcodes.entry(opcode_of(text).to_owned()).or_default() |= ours.is_some();
        if let Some((ours, length)) = ours
            && !unnamed.is_match(&ours)
            && !ends_oddly(&ours, candidates[address as usize / 20][length - 1])
        {
            differences.compare(&respelt(text), words, Some((respelt(&ours), length)));
        }
    }
    let not_modelled = Regex::new(NOT_MODELLED)?;
    let is_amiss =
        |(name, is_decoded): &(&String, &bool)| **is_decoded == not_modelled.is_match(name);
    let amiss = Vec::from_iter(opcodes.iter().filter(is_amiss));
    differences.verdict()?;
    ensure!(
        amiss.is_empty(),
        "whether these are decoded is not as listed: {amiss:?}"
    );
    Ok(())
}

/// Every instruction of the gfx1102 code in Debian's build of ggml.
fn ggml() -> Result<()> {
    let package = fixture::debian_packages("ggml-hip", "trixie-backports", "libggml0-backend-hip")?;
    let library = package
        .join(fixture::LIBRARIES)
        .join("ggml/backends0/libggml-hip.so");
    let llvm = Llvm::find()?;
    let mut differences = Differences::default();
    for bundle in llvm.split_bundles(&library.to_string_lossy()) {
        let bundler = format!("clang-offload-bundler --type=o --input={bundle}");
        let targets = llvm.run(&format!("{bundler} --list"));
        let target = targets.lines().find(|target| target.ends_with("gfx1102"));
        let target = target.with_context(|| format!("{bundle} has no gfx1102"))?;
        llvm.run(&format!(
            "{bundler} --unbundle --targets={target} --output=code"
        ));
        fs::remove_file(test_folder().join(bundle))?;
        differences.compare_all(&llvm, "code")?;
    }
    fs::remove_file(test_folder().join("section"))?;
    differences.verdict()
}

/// The random kernels with the freedom that HIP gives the compiler, and more. Their results could then
/// not be compared, but they have forms of instructions that strict arithmetic does not.
fn fast_math() -> Result<()> {
    let (llvm, mut differences) = (Llvm::find()?, Differences::default());
    for (batch, level) in ["O0", "O1", "O2", "O3", "Os"].into_iter().enumerate() {
        let clang = super::random::prepare(&llvm, &Vec::from_iter(40 * batch..40 * (batch + 1)))?;
        let options = "-x c++ --target=amdgcn-amd-amdhsa -mcpu=gfx1102 -nogpulib -ffast-math -ffp-contract=fast";
        llvm.run(&format!("{clang} {options} -{level} -c kernels.c -o code"));
        differences.compare_all(&llvm, "code")?;
    }
    differences.verdict()
}

/// It goes through a file, since it is too long for a test's transcript.
fn listing(llvm: &Llvm, arguments: &str) -> Result<std::io::Lines<BufReader<File>>> {
    let file = test_folder().join("listing");
    llvm.command(&format!("llvm-objdump -d {arguments}"))
        .stdout(File::create(&file)?)
        .succeed()?;
    Ok(BufReader::new(File::open(file)?).lines())
}

#[derive(Default)]
struct Differences {
    /// The words of those that were compared.
    seen: HashSet<String>,
    opcodes: BTreeSet<String>,
    /// One for each opcode.
    examples: BTreeMap<String, String>,
}

impl Differences {
    fn compare(&mut self, text: &str, words: &str, ours: Option<(String, usize)>) {
        self.seen.insert(words.to_owned());
        (self.opcodes).extend(text.split(" :: ").map(|half| opcode_of(half).to_owned()));
        if ours != Some((text.to_owned(), words.split(' ').count())) {
            let example = format!("{words}\n  LLVM: {text}\n  ours: {ours:?}\n");
            self.examples.insert(opcode_of(text).to_owned(), example);
        }
    }

    /// Every instruction of a code object for waves of 32.
    fn compare_all(&mut self, llvm: &Llvm, file: &str) -> Result<()> {
        for line in listing(llvm, file)? {
            if let Some((text, _, words)) = parse(&line?).filter(|line| !self.seen.contains(line.2))
            {
                self.compare(text, words, disassemble(&numbers(words), 32));
            }
        }
        Ok(())
    }

    fn verdict(self) -> Result<()> {
        let (compared, opcodes) = (self.seen.len(), self.opcodes.len());
        println!("{compared} different instructions compared, of {opcodes} opcodes");
        ensure!(compared > 10_000, "LLVM decoded too little");
        let count = self.examples.len();
        ensure!(
            count == 0,
            "{count} opcodes differ:\n{}",
            String::from_iter(self.examples.into_values())
        );
        Ok(())
    }
}

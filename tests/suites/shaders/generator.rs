//! Random kernels, in the C that `random.h` makes common to four languages.
//!
//! Nothing in them is undefined or left to the processor, given `-fwrapv` and `-ffp-contract=off`. So
//! every bit of the result must be the same.

use std::fmt::Write;

use super::Random;

const INTEGERS: [&str; 10] = [
    "u8", "i8", "u16", "i16", "u32", "i32", "u32", "i32", "u64", "i64",
];
const FLOATS: [&str; 4] = ["f16", "f32", "f32", "f64"];
const VECTORS: [&str; 4] = ["u16x2", "i16x2", "f16x2", "u8x4"];

// In these, `$a`, `$b` and `$c` have the result's type `$T`, which has `$N` bits and is `$U` without
// its sign. `$k` is a small constant, and `$?` a condition.

#[rustfmt::skip]
const ON_INTEGERS: &[&str] = &[
    "$a + $b", "$a - $b", "$a * $b", "$a * $b + $c", "$a + $b + $c", "-$a",
    "$a & $b", "$a | $b", "$a ^ $b", "~$a", "$a & ~$b", "~($a ^ $b)", "$a & $b | ~$a & $c", "($a ^ $b) + $c",
    "($U)$a << ($b & ($N - 1))", "$a >> ($b & ($N - 1))", "(($U)$a << $k) + $b", "($U)$a << $k | $b",
    "$a >> $k & 31", "($T)(($U)$a << $k) >> ($N - 3)", "__builtin_rotateleft$N($a, $b)",
    "$b == 0 || $b == ($T)-1 ? $a : $a / $b", "$b == 0 || $b == ($T)-1 ? $c : $a % $b", "$a / ($k + 3)", "$a % 10",
    "$a < $b ? $a : $b", "$a > $b ? $a : $b", "MIN(MAX($a, $b), $c)", "MAX(MAX($a, $b), $c)",
    "MIN(MAX($a, ($T)3), ($T)100)", "$a < 0 ? -$a : $a", "$a > $b ? $a - $b : $b - $a", "$? ? $a : $b", "$a + ($?)",
    "__builtin_popcountl(($U)$a)", "$a ? __builtin_clzl(($U)$a) : 64", "$a ? __builtin_ctzl(($U)$a) : -1",
    "__builtin_bitreverse$N($a)", "__builtin_bswap32($a)", "(u64)(u32)$a * (u32)$b >> 32", "(i64)(i32)$a * (i32)$b + $c",
    "(u32)($a & 0xffffff) * (u32)($b & 0xffffff) + (u32)$c", "($T)__builtin_elementwise_add_sat($a, $b)",
    "($T)__builtin_elementwise_sub_sat($a, $b)", "($a & 0xff00ff) | ($b & 0xff) << 8",
];

#[rustfmt::skip]
const ON_FLOATS: &[&str] = &[
    "$a + $b", "$a - $b", "$a * $b", "$a / $b", "$a / $b", "-$a", "fma_$T($a, $b, $c)", "fma_$T(-$a, ABS($b), $c)",
    "ABS($a) - $b", "$a * -ABS($b)", "$? ? $a : -$b", "$a * ($T)0.5", "__builtin_elementwise_sqrt(ABS($a))",
    "__builtin_elementwise_floor($a)", "__builtin_elementwise_ceil($a)", "__builtin_elementwise_trunc($a)",
    "__builtin_elementwise_roundeven($a)", "__builtin_elementwise_round($a)",
    "$b == $b ? __builtin_elementwise_copysign($a, $b) : $c",
    // Which zero is the less is left open, and adding zero hides it.
    "MIN($a, $b) + ($T)0", "MAX($a, $b) + ($T)0", "MIN(MAX($a, ($T)0), ($T)1) + ($T)0", "MAX(MAX($a, $b), $c) + ($T)0",
    "__builtin_ldexp($a, (i32)(of_$T($b) & 63) - 32)", "__builtin_ldexpf($a, (i32)(of_$T($b) & 511) - 256)",
];

#[rustfmt::skip]
const ON_VECTORS: &[&str] = &[
    "$a + $b", "$a - $b", "$a * $b", "-$a", "$a + $b.$R", "$a.$R * $b", "$? ? $a : $b.$R",
    "$T_of(of_$T($a) >> 16 | of_$T($b) << 16)", "$T_of(of_$T($a) & 0xff00 | of_$T($b) >> 8 & 0xffff00ff)",
];
#[rustfmt::skip]
const ON_INTEGER_VECTORS: &[&str] = &[
    "$a * $b + $c", "MIN($a, $b)", "MAX($a, $b.$R)", "$a >> ($b & ($T)7)", "$a << ($b & ($T)7)", "$a & $b",
    "__builtin_elementwise_add_sat($a, $b)", "__builtin_elementwise_sub_sat($a, $b)",
];
const ON_HALF_VECTORS: &[&str] = &[
    "MIN($a, $b) + ($T)(f16)0",
    "MAX($a, -$b.$R) + ($T)(f16)0",
    "ABS($a) * $b",
];

const MACROS: &str = "#define ABS __builtin_elementwise_abs
#define MIN __builtin_elementwise_min
#define MAX __builtin_elementwise_max
";

/// A file of kernels, each from its own seed and named by it.
pub(super) fn source(seeds: &[usize]) -> String {
    let kernels = seeds.iter().map(|&seed| {
        let mut writer = Writer {
            random: Random(seed as u64),
            text: String::new(),
            variables: Vec::new(),
            name: format!("k{seed:04}"),
            may_call: false,
        };
        writer.kernel();
        writer.text
    });
    format!(
        "#include \"random.h\"\n{MACROS}{}",
        String::from_iter(kernels)
    )
}

/// Words that are often special as an integer or as a float of some size.
pub(super) fn input(words: usize) -> Vec<u8> {
    let mut random = Random(0);
    let word = |_| {
        let bits = random.next() as u32;
        let word = match random.below(8) {
            0 => random.pick(&[
                0,
                1,
                !0,
                1 << 31,
                !0 >> 1,
                0x7f80_0000,
                0x7ff0_0000,
                0xfc00_7c00,
                0x0080_0000,
            ]),
            1 => bits >> random.below(32),
            2 => bits & 0x87ff_ffff | 0x4000_0000,
            3 => bits & 0x8fff_8fff | 0x3000_4000,
            4 => bits & 0x80ff_83ff,
            _ => bits,
        };
        word.to_le_bytes()
    };
    (0..words).flat_map(word).collect()
}

struct Writer {
    random: Random,
    text: String,
    /// Those in scope, with their types.
    variables: Vec<(String, &'static str)>,
    name: String,
    may_call: bool,
}

impl Writer {
    fn line(&mut self, line: impl AsRef<str>) {
        _ = writeln!(self.text, "{}", line.as_ref());
    }

    fn kernel(&mut self) {
        let name = self.name.clone();
        let helper =
            format!("DEVICE __attribute__((noinline)) u32 {name}_helper(PARAMETERS, u32 *shared)");
        self.function(
            &helper,
            "shared[item % 8]",
            4,
            "shared[group] ^= sums[1]; return sums[0];",
        );
        self.may_call = true;
        self.function(
            &format!("DEVICE u32 {name}_first(PARAMETERS)"),
            "item",
            6,
            "return sums[0] ^ sums[1];",
        );
        let second =
            format!("DEVICE void {name}_second(PARAMETERS, const u32 *lds, GLOBAL u32 *out)");
        let results = "for (u32 i = 0; i < 8; i++) out[i] = sums[i];
            ((GLOBAL u8 *)out)[32 + item % 7] = sums[0]; ((GLOBAL u16 *)out)[20 + item % 3] = sums[1] >> 16;";
        self.function(&second, "lds[(item * 7 + group) % GROUP]", 24, results);
        self.line(format!("KERNEL({name})"));
    }

    /// `seed` is an expression that differs between work-items. `end` sees a digest of the variables.
    fn function(&mut self, head: &str, seed: &str, statements: usize, end: &str) {
        self.line(format!("{head} {{ u32 seed = {seed}, sums[8] = {{ 0 }};"));
        let length = self.random.pick(&[8, 8, 16, 70]);
        self.line(format!(
            "u32 array[{length}]; enum {{ LENGTH = {length} }};"
        ));
        self.line("for (u32 i = 0; i < LENGTH; i++) array[i] = seed * i + group;");
        self.variables = vec![("seed".into(), "u32")];
        // A few types at a time, so that values meet.
        let types = [&INTEGERS[..], &INTEGERS, &FLOATS, &FLOATS, &VECTORS]
            .map(|types| self.random.pick(types));
        for index in 0..2 + statements / 2 {
            let kind = self.random.pick(&types);
            let value = self.load(kind);
            self.line(format!("{kind} v{index} = {value};"));
            self.variables.push((format!("v{index}"), kind));
        }
        self.block(statements, 0);
        for index in 0..self.variables.len() {
            let bits = bits_of(&self.variables[index]);
            self.line(format!("sums[{index} % 8] = sums[{index} % 8] * 31 + (u32){bits} + (u32)({bits} >> 32) * 5;"));
        }
        self.line(format!("sums[7] += array[seed % LENGTH]; {end} }}"));
    }

    /// An input. Those that a whole group shares keep the scalar unit busy.
    fn load(&mut self, kind: &str) -> String {
        let start = self.random.below(1000);
        let index = self
            .random
            .pick(&["group", "group", "item", "item * 5 + group", "seed % 900"]);
        let word = |offset| format!("in[{start} + {index} + {offset}]");
        match (kind, self.random.below(4)) {
            ("u8" | "i8" | "u16" | "i16", 0) => {
                format!("((GLOBAL const {kind} *)in)[{start} + {index}]")
            }
            ("f16" | "f32" | "f64", 0) => format!("({kind})(i8){} / 8", word(0)),
            _ => from_bits(kind, &format!("((u64){} << 32 | {})", word(1), word(0))),
        }
    }

    fn block(&mut self, statements: usize, depth: usize) {
        for _ in 0..statements {
            self.statement(depth);
        }
    }

    fn statement(&mut self, depth: usize) {
        let (target, kind) = self.random.pick(&self.variables);
        let (bits, other) = (self.any_bits(), self.any_bits());
        let value = match self.random.below(if depth < 2 { 24 } else { 20 }) {
            0 => return self.line(format!("array[{bits} % LENGTH] = {other};")),
            1 => from_bits(kind, &format!("array[{bits} % LENGTH]")),
            2 => return self.line(format!("((u8 *)array)[{bits} % 32] += {other};")),
            3 if self.may_call => from_bits(
                kind,
                &format!("{}_helper(group, item, in, array)", self.name),
            ),
            4 => from_bits(
                kind,
                &format!("({} ^ {bits})", bits_of(&(target.clone(), kind))),
            ),
            5..8 => self.conversion(kind),
            20.. => return self.control(depth, &bits),
            _ => self.arithmetic(kind),
        };
        self.line(format!("{target} = {value};"));
    }

    fn control(&mut self, depth: usize, bits: &str) {
        let (condition, counter) = (self.condition(), format!("i{depth}"));
        let parts = match self.random.below(3) {
            0 => vec![format!("if ({condition}) {{"), "} else {".into()],
            1 => vec![
                format!(
                    "for (u32 {counter} = {bits} % 6; {counter}; {counter}--) {{ seed += {counter};"
                ),
                format!("if ({condition}) break;"),
            ],
            // Not a `switch`: LLVM 22 can lose a value on the way into one of its cases.
            _ => vec![
                format!("if ({bits} % 5 < 2) {{"),
                format!("}} else if ({condition}) {{"),
            ],
        };
        for part in parts {
            self.line(part);
            self.block(2, depth + 1);
        }
        self.line("}");
    }

    fn any_bits(&mut self) -> String {
        format!("(u32){}", bits_of(&self.random.pick(&self.variables)))
    }

    fn any_scalar(&mut self) -> (String, &'static str) {
        let (name, kind) = self.random.pick(&self.variables);
        match kind.split_once('x') {
            Some((element, _)) => (format!("{name}.{}", self.random.pick(&["x", "y"])), element),
            None => (name, kind),
        }
    }

    fn conversion(&mut self, kind: &'static str) -> String {
        let (value, from) = self.any_scalar();
        match kind.split_once('x') {
            Some(_) => from_bits(kind, &self.any_bits()),
            None if from.starts_with('f') && !kind.starts_with('f') => {
                let limit = format!("0x1p{}", width(kind) - 1);
                let least = if kind.starts_with('u') {
                    "-1"
                } else {
                    &format!("-{limit}")
                };
                format!("({value} > {least} && {value} < {limit} ? ({kind}){value} : ({kind})7)")
            }
            None => format!("({kind}){value}"),
        }
    }

    fn condition(&mut self) -> String {
        let (value, kind) = self.any_scalar();
        let relation = self.random.pick(&["<", "<=", "==", "!=", ">=", ">"]);
        match self.random.below(6) {
            0 if kind.starts_with('f') => format!(
                "__builtin_isfpclass({value}, {})",
                self.random.below(256) * 4
            ),
            1 => format!("!({value} {relation} {})", self.operand(kind)),
            2 => format!(
                "({} & {}) != 0",
                self.any_bits(),
                1u32 << self.random.below(32)
            ),
            _ => format!("{value} {relation} {}", self.operand(kind)),
        }
    }

    /// A variable or a constant of this type.
    fn operand(&mut self, kind: &str) -> String {
        let fitting = self.variables.iter().filter(|variable| variable.1 == kind);
        let names = Vec::from_iter(fitting.map(|variable| variable.0.clone()));
        match self.random.below(12) {
            2.. if !names.is_empty() => self.random.pick(&names),
            0 if FLOATS.contains(&kind) => format!(
                "({kind}){}",
                self.random.pick(&["1", "-2", "0.5", "4", "3.25"])
            ),
            0 if INTEGERS.contains(&kind) => {
                format!("({kind}){}", self.random.below(90) as i32 - 20)
            }
            _ => from_bits(kind, &format!("{:#x}ul", self.random.next())),
        }
    }

    fn arithmetic(&mut self, kind: &'static str) -> String {
        let templates = match kind {
            "f16x2" => [ON_VECTORS, ON_HALF_VECTORS].concat(),
            _ if VECTORS.contains(&kind) => [ON_VECTORS, ON_INTEGER_VECTORS].concat(),
            _ if FLOATS.contains(&kind) => ON_FLOATS.to_vec(),
            _ => ON_INTEGERS.to_vec(),
        };
        let (template, bits) = (self.random.pick(&templates), width(kind));
        let values = [
            ("$a", format!("({})", self.operand(kind))),
            ("$b", format!("({})", self.operand(kind))),
            ("$c", format!("({})", self.operand(kind))),
            ("$?", format!("({})", self.condition())),
            ("$k", self.random.below(bits).to_string()),
            ("$R", if kind == "u8x4" { "wxzy" } else { "yx" }.to_owned()),
            ("$T", kind.to_owned()),
            ("$U", format!("u{bits}")),
            ("$N", bits.to_string()),
        ];
        let fill = |text: String, (name, value): (&str, String)| text.replace(name, &value);
        format!(
            "({kind})({})",
            values.into_iter().fold(template.to_owned(), fill)
        )
    }
}

/// Of a scalar, or of a vector's element.
fn width(kind: &str) -> usize {
    kind[1..]
        .split('x')
        .next()
        .and_then(|bits| bits.parse().ok())
        .expect("a type is named by its width")
}

fn bits_of((name, kind): &(String, &str)) -> String {
    match INTEGERS.contains(kind) {
        true => format!("(u64)(u{}){name}", width(kind)),
        false => format!("of_{kind}({name})"),
    }
}

fn from_bits(kind: &str, bits: &str) -> String {
    match INTEGERS.contains(&kind) {
        true => format!("({kind}){bits}"),
        false => format!("{kind}_of({bits})"),
    }
}

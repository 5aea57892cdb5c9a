//! ggml's own `test-backend-ops`, for the operations of a llama model.

use std::fs;

use anyhow::{Result, ensure};
use harness::{Guest, captures, test_folder};
use regex::Regex;

use super::counts::Counts;

/// Every type but F32, F16, Q8_0, Q4_0, Q4_K and the integers. Both ggml and `regex` read these patterns.
const OTHER_TYPES: &str = "=(bf16|q[12356]_|q4_1|iq|tq|mxfp|nvfp)";

pub(super) struct Operation {
    pub name: &'static str,
    /// Parameters that only other kinds of model have.
    foreign: Option<&'static str>,
    /// The parameters whose product is a case's size, and the most bits that this may have. ggml
    /// does not list the cases of a fused operation, so those have no limit.
    limit: Option<(&'static str, u32)>,
}

const fn plain(name: &'static str, sizes: &'static str, bits: u32) -> Operation {
    Operation {
        name,
        foreign: None,
        limit: Some((sizes, bits)),
    }
}

const fn fused(name: &'static str, foreign: Option<&'static str>) -> Operation {
    Operation {
        name,
        foreign,
        limit: None,
    }
}

pub(super) const ALL: &[Operation] = &[
    plain("MUL_MAT", "m n k bs nr", 25),
    fused("MUL_MAT_VEC_FUSION", Some("use_id=1")),
    fused("MUL_MAT_ADD", None),
    Operation {
        foreign: Some(
            "hsk=(40|65|72|80|96|192|256|320|512|576),|sinks=1|max_bias=[1-9]|logit_softcap=[1-9]",
        ),
        ..plain("FLASH_ATTN_EXT", "hsk nh nr23 kv nb", 24)
    },
    plain("ADD", "ne nr", 22),
    plain("MUL", "ne nr", 22),
    plain("CONT", "ne", 22),
    plain("CPY", "ne_src", 22),
    plain("GET_ROWS", "n m be1 be2", 22),
    plain("SET_ROWS", "ne nr23", 22),
    plain("RMS_NORM", "ne", 22),
    plain("ROPE", "ne_a", 20),
    plain("SOFT_MAX", "ne nr23", 22),
    plain("SWIGLU", "ne_a", 22),
    fused("ADD_RMS_NORM", None),
    fused("RMS_NORM_MUL_ADD", None),
    fused("ROPE_SET_ROWS", None),
];

impl Operation {
    /// `start` leads up to the program's name.
    pub(super) fn agrees(&self, guest: &mut Guest, start: &str) -> Result<Counts> {
        let (name, foreign) = (self.name, self.foreign.unwrap_or(OTHER_TYPES));
        let program = format!("{start} test-backend-ops -b ROCm0 -o {name}");
        let listed = match self.limit {
            Some(_) => guest.succeed(format!("{program} support --output csv"))?,
            None => String::new(),
        };
        let mut cases = captures(r#"^"ROCm0","\w+","([^"]*)""#, &listed)?;
        let mut leave_out = |is_unwanted: &dyn Fn(&str) -> bool| {
            Vec::from_iter(cases.extract_if(.., |case| is_unwanted(case)))
        };
        let [of_types, of_models] = [Regex::new(OTHER_TYPES)?, Regex::new(foreign)?]
            .map(|it| leave_out(&|case| it.is_match(case)).len());
        let large = leave_out(&|case| {
            self.limit
                .is_some_and(|(keys, bits)| size(case, keys) > 1 << bits)
        });

        let each_large = String::from_iter(
            large
                .iter()
                .map(|case| format!("|{}$", regex::escape(case))),
        );
        fs::write(
            test_folder().join("wanted"),
            format!("^(?!.*({OTHER_TYPES}|{foreign}){each_large})"),
        )?;
        guest.timeout = 3600;
        let run = guest.run(format!(r#"{program} -p "$(cat wanted)""#))?;
        let count = |end: &str| {
            anyhow::Ok(captures(&format!(r"{name}(\(.*\)): .*{end}"), &run.stdout)?.len())
        };
        let (passed, failed, unsupported) = (count("OK")?, count("FAIL")?, count("not supported")?);
        println!(
            "\n{name}: {passed} passed, {failed} failed, {unsupported} not supported; left out: {of_types} of other types, {of_models} of other models, {} too large",
            large.len()
        );
        // A few more run than are listed, which fuse several of the same operation.
        ensure!(
            passed > 0 && passed + failed + unsupported >= cases.len(),
            "not every case ran"
        );
        run.expect(0, &format!("^  {passed}/{passed} tests passed"))?;
        Ok([passed, failed, unsupported])
    }
}

/// The product of these parameters of a case such as `m=16,bs=[3,2]`.
fn size(case: &str, keys: &str) -> u64 {
    let (mut key, mut product) = ("", 1u64);
    for part in case.split(',') {
        let value;
        (key, value) = part.split_once('=').unwrap_or((key, part));
        if keys.split(' ').any(|wanted| wanted == key) {
            product = product.saturating_mul(value.trim_matches(['[', ']']).parse().unwrap_or(1));
        }
    }
    product
}

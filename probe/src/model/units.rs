//! Sizes and counts, as people write them.

/// `8573157376` is `8176 MiB`: the largest unit that is exact, or else one decimal.
pub(crate) fn bytes(count: u64) -> String {
    const UNITS: [(u32, &str); 4] = [(40, "TiB"), (30, "GiB"), (20, "MiB"), (10, "KiB")];
    let fits = |&&(shift, _): &&(u32, &str)| count >> shift != 0;
    let mut units = UNITS.iter().filter(fits);
    let exact =
        |&&(shift, _): &&(u32, &str)| count.trailing_zeros() >= shift && count >> shift < 100_000;
    match (units.clone().find(exact), units.next()) {
        (Some((shift, unit)), _) => format!("{} {unit}", count >> shift),
        (None, Some((shift, unit))) => {
            format!("{:.1} {unit}", count as f64 / (1u64 << shift) as f64)
        }
        (None, None) => format!("{count} B"),
    }
}

/// `16384` is `16K pages`.
pub(crate) fn pages(page_size: usize) -> String {
    format!("{}K pages", page_size / 1024)
}

/// `1 GPU`, `2 GPUs`.
pub(crate) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

#[test]
fn sizes_are_exact_where_that_is_short() {
    let shown = [0, 1023, 32768, 8573157376, 48 << 30, 46206824448, u64::MAX].map(bytes);
    let expected = "0 B, 1023 B, 32 KiB, 8176 MiB, 48 GiB, 43.0 GiB, 16777216.0 TiB";
    assert_eq!(shown.join(", "), expected);
}

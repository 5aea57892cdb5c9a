//! AER's counters along the path to a card, and the card's temperatures.

use std::path::Path;

use kfd_thunk::door::Files;

use super::FilesExt;
use super::pci::DEVICES;
use crate::model::vitals::{Class, Counter, Sensor};

/// `hops` are PCI addresses. The kernel keeps these counts itself, so no device is touched.
pub(crate) fn counters<'a>(files: &dyn Files, hops: impl Iterator<Item = &'a str>) -> Vec<Counter> {
    let counters = hops.flat_map(|hop| Class::ALL.map(|class| counter(files, hop, class)));
    counters.flatten().collect()
}

/// The file has a name and a count on each line, and the total last. One error can set several bits.
fn counter(files: &dyn Files, address: &str, class: Class) -> Option<Counter> {
    let text = files.line(format!("{DEVICES}/{address}/aer_dev_{}", class.name()))?;
    let mut counts = text.lines().filter_map(|line| {
        let (name, count) = line.rsplit_once(' ')?;
        Some((name.to_owned(), count.parse().ok()?))
    });
    let (_, total) = (counts.next_back()).filter(|(name, _)| name.starts_with("TOTAL_"))?;
    Some(Counter {
        address: address.into(),
        class,
        total,
        by_name: counts.filter(|&(_, count)| count > 0).collect(),
    })
}

pub(crate) fn sensors(files: &dyn Files, card: &str) -> Vec<Sensor> {
    let top = Path::new(DEVICES).join(card).join("hwmon");
    let Some(name) = files.names(&top).pop() else {
        return Vec::new();
    };
    let sensor = |number: u32| {
        let read = |item| files.line(top.join(format!("{name}/temp{number}_{item}")));
        let degrees = |item| Some(read(item)?.parse::<i64>().ok()? / 1000);
        Some(Sensor {
            degrees: degrees("input")?,
            // The driver gives 0 or absolute zero for a limit that it does not know.
            critical: degrees("crit").filter(|&limit| limit > 0),
            label: read("label").unwrap_or(format!("temp{number}")),
        })
    };
    (1..=3).filter_map(sensor).collect()
}

#[test]
fn sensors_are_read_as_amdgpu_writes_them() {
    let file = |name| format!("{DEVICES}/0000:01:00.0/hwmon/hwmon4/{name}");
    let files = [
        (file("temp1_input"), "47000\n"),
        (file("temp1_label"), "edge\n"),
        (file("temp1_crit"), "100000\n"),
        (file("temp3_input"), "-5000\n"),
        (file("temp3_crit"), "-273150\n"),
    ];
    let files = Vec::from_iter(files.iter().map(|(name, text)| (&**name, text.as_bytes())));
    let (_folder, root) = super::fixture(&files, &[]);
    let sensors = sensors(&root, "0000:01:00.0");
    let sensors = (sensors.iter()).map(|it| (&*it.label, it.degrees, it.critical));
    assert_eq!(
        Vec::from_iter(sensors),
        [("edge", 47, Some(100)), ("temp3", -5, None)]
    );
}

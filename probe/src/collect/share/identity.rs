//! The names by which a machine and its users are known.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use kfd_thunk::door::Files;

use crate::collect::host::FilesExt;
use crate::model::Stage;

const USER: &str = "<user>";
const HOST: &str = "<host>";
const SERIAL: &str = "<serial>";

/// Beyond the catalogue's own words: those of paths and logs, and names that many machines have.
const COMMON_WORDS: &str = "aarch64 admin amd64 archlinux armbian bin cix cmdline conda conf \
    config cpu debian dev email etc extlinux fedora grub guest hip home host iommu kfd kmsg lib \
    lib64 local localdomain localhost mac modules nobody none nvidia opt pci proc radeon radxa \
    raspberrypi render rockchip root run secrets serial share sys tmp ubuntu updates user usr \
    uuid var video x86_64";
/// With a number after them, these are parts of a GPU or a machine.
const NUMBERED: [&str; 8] = [
    "gfx", "sdma", "vcn", "jpeg", "renderd", "card", "cpu", "smmuv",
];

/// The words of `prose`, the names of the stages, and [`COMMON_WORDS`].
fn vocabulary(prose: &[&str]) -> HashSet<String> {
    let words = (prose.iter()).flat_map(|text| text.split(|c: char| !c.is_ascii_alphanumeric()));
    let words = words.chain(COMMON_WORDS.split_whitespace());
    let stages = Stage::all().map(|stage| stage.to_string());
    words.map(str::to_lowercase).chain(stages).collect()
}

/// Something to take out wherever it stands as a word.
#[derive(Clone, Debug)]
pub(crate) struct Name {
    pub text: String,
    pub placeholder: &'static str,
}

/// Whether taking this word out everywhere could cost a reader something.
fn is_vocabulary(name: &str, vocabulary: &HashSet<String>) -> bool {
    let name = name.to_lowercase();
    let has_digit = name.contains(|c: char| c.is_ascii_digit());
    let is_all_hex = |text: &str| text.chars().all(|c| c.is_ascii_hexdigit());
    let is_hex = is_all_hex(name.trim_start_matches("0x"));
    let is_part = |part: &&str| name.strip_prefix(*part).is_some_and(is_all_hex);
    name.len() < 3
        || !name.contains(char::is_alphabetic)
        || is_hex && (has_digit || name.len().is_power_of_two())
        || NUMBERED.iter().any(is_part)
        || vocabulary.contains(&name)
}

/// The names in these machines' files and in the environment, less those that are also words of
/// the trade, such as any in `prose`.
pub(crate) fn names(
    machines: &[&dyn Files],
    variable: impl Fn(&str) -> Option<String>,
    prose: &[&str],
) -> Vec<Name> {
    let user_variables = ["USER", "LOGNAME", "SUDO_USER"].into_iter();
    let mut users = Vec::from_iter(user_variables.filter_map(&variable));
    let (mut hosts, mut serials) = (Vec::from_iter(variable("HOSTNAME")), Vec::new());
    let mut homes = Vec::from_iter(variable("HOME"));
    for files in machines {
        for account in files.line("/etc/passwd").unwrap_or_default().lines() {
            if let [name, _, id, _, about, home, ..] = account.split(':').collect::<Vec<_>>()[..]
                && id.parse().is_ok_and(|id: u32| (1000..65534).contains(&id))
            {
                let full_name = about.split(',').next().unwrap_or_default();
                users.extend([name, full_name].map(str::to_owned));
                homes.push(home.to_owned());
            }
        }
        let host_files = ["/proc/sys/kernel/hostname", "/etc/hostname"];
        hosts.extend(host_files.iter().filter_map(|path| files.line(path)));
        let dmi = ["product", "board", "chassis"].map(|p| format!("/sys/class/dmi/id/{p}_serial"));
        serials.extend(dmi.iter().filter_map(|path| files.line(path)));
        serials.extend(files.line("/sys/firmware/devicetree/base/serial-number"));
    }
    let label = |host: &String| Some(host.split_once('.')?.0.to_owned());
    hosts.extend(Vec::from_iter(hosts.iter().filter_map(label)));
    // Firmware fills a blank with words, or with zeros.
    serials.retain(|serial| serial.len() >= 6 && serial.contains(|c| matches!(c, '1'..='9')));
    // A home that is not under /home is a place where even a user called `gpu` is known for one.
    homes.retain(|home| {
        let home = Path::new(home);
        let is_named_after = |user: &String| !user.is_empty() && home.ends_with(user);
        home.components().count() > 2 && users.iter().any(is_named_after)
    });

    let (mut names, vocabulary) = (BTreeMap::new(), vocabulary(prose));
    let is_telling = |text: &String| !is_vocabulary(text, &vocabulary);
    for (texts, placeholder) in [(hosts, HOST), (users, USER), (homes, "/home/<user>")] {
        let telling = texts.into_iter().filter(is_telling);
        names.extend(telling.map(|text| (text, placeholder)));
    }
    names.extend(serials.into_iter().map(|text| (text, SERIAL)));
    let name = |(text, placeholder)| Name { text, placeholder };
    names.into_iter().map(name).collect()
}

//! The PCIe path from the host to a card, hop by hop.

use std::path::Path;

use kfd_thunk::door::Files;
use kfd_thunk::topology::PciAddress;

use super::FilesExt;
use crate::model::{Atomics, Hop, Link, Role, file_name};

/// All of configuration space that is wanted. The serial number is beyond it.
pub(crate) const CONFIG_BYTES: usize = 256;
/// All that a user who is not root gets.
const HEADER_BYTES: usize = 64;

/// The root port comes first, and the card last.
pub(crate) fn read(files: &dyn Files, card: &Path) -> Vec<Hop> {
    let is_function =
        |folder: &&Path| file_name(folder).is_some_and(|name| PciAddress::parse(&name).is_some());
    let mut folders: Vec<_> = card.ancestors().take_while(is_function).collect();
    folders.reverse();
    // The kernel would power a device up to answer, and that runs the driver's resume.
    let is_off =
        |folder: &&Path| files.line(folder.join("power_state")).as_deref() == Some("D3cold");
    let may_ask = !folders.iter().any(is_off);

    let hop = |(place, folder): (usize, &&Path)| {
        let link = |which| may_ask.then(|| read_link(files, folder, which)).flatten();
        let config = may_ask.then(|| files.read(&folder.join("config")).ok());
        let config = config.flatten().unwrap_or_default();
        let express = express_capability(&config);
        let role = match (express.map(|express| express[2] >> 4), place) {
            _ if *folder == card => Role::Gpu,
            (Some(4), _) => Role::RootPort,
            (Some(5), _) => Role::SwitchUpstream,
            (Some(6), _) => Role::SwitchDownstream,
            (Some(_), _) => Role::Bridge,
            // Without the registers, the place in the path tells. Only PCIe has link files.
            _ if !files.has(folder.join("max_link_speed")) => Role::Bridge,
            (None, 0) => Role::RootPort,
            (None, _) if place % 2 == 1 => Role::SwitchUpstream,
            (None, _) => Role::SwitchDownstream,
        };
        let id = |name| u16::try_from(files.hex(folder.join(name))?).ok();
        Hop {
            address: file_name(folder).unwrap_or_default(),
            id: id("vendor").zip(id("device")),
            role,
            link: link("current"),
            best_link: link("max"),
            atomics: (role != Role::Gpu).then(|| match express {
                Some(express) => atomics(role, express),
                None if config.len() == HEADER_BYTES => Atomics::NeedsRoot,
                None => Atomics::Unknown,
            }),
            silent: config.starts_with(&[0xff; 16]),
        }
    };
    folders.iter().enumerate().map(hop).collect()
}

/// The PCI Express capability, as far as Device Control 2.
type Express = [u8; 0x2a];

fn express_capability(config: &[u8]) -> Option<&Express> {
    const FIRST_POINTER: usize = 0x34;
    const EXPRESS: u8 = 0x10;
    let mut pointer = FIRST_POINTER;
    // A list that is longer than this has a loop.
    for _ in 0..48 {
        let at = usize::from(config.get(pointer)? & !3);
        let capability = config.get(at..).filter(|_| at >= HEADER_BYTES)?;
        if *capability.first()? == EXPRESS {
            return capability.first_chunk();
        }
        pointer = at + 1;
    }
    None
}

fn atomics(role: Role, express: &Express) -> Atomics {
    const ROUTES: u16 = 0x40;
    const COMPLETES_32_AND_64: u16 = 0x180;
    const EGRESS_BLOCKED: u16 = 0x80;
    // Version 1 of the capability ends before these registers.
    let register = |at: usize| match express[2] & 0xf {
        2.. => u16::from_le_bytes([express[at], express[at + 1]]),
        _ => 0,
    };
    let (can, control) = (register(0x24), register(0x28));
    match role {
        Role::RootPort if can & COMPLETES_32_AND_64 == COMPLETES_32_AND_64 => Atomics::Completes,
        Role::RootPort => Atomics::DoesNotComplete,
        Role::Bridge | Role::Gpu => Atomics::Unknown,
        Role::SwitchUpstream if control & EGRESS_BLOCKED != 0 => Atomics::BlocksEgress,
        _ if can & ROUTES == 0 => Atomics::DoesNotRoute,
        _ => Atomics::Routes,
    }
}

/// A link that is down has the speed `Unknown`, and a width of 0, 63 or 255.
fn read_link(files: &dyn Files, folder: &Path, which: &str) -> Option<Link> {
    let speed = files.line(folder.join(format!("{which}_link_speed")))?;
    let lanes = files.number(folder.join(format!("{which}_link_width")))?;
    let gigatransfers = speed.split_once(" GT/s")?.0.parse().ok()?;
    let lanes = u8::try_from(lanes).ok()?;
    ((1..=32).contains(&lanes) && (1.0..1e3).contains(&gigatransfers)).then_some(Link {
        gigatransfers,
        lanes,
    })
}

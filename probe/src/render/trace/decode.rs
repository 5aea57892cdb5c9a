//! A call's arguments as a tree, which prints as text or as JSON.

use std::fmt;

use itertools::Itertools;
use kfd_thunk::sys::kfd::{self, EventData, EventType, SvmAttributeType, SvmFlags};
use kfd_thunk::sys::{Described, Field, Layout, Plain, Style};
use serde::{Serialize, Serializer};

use crate::model::trace::pointees::{self, Element, Pointee};
use crate::model::trace::{Call, Device, Ioctl, Raw, Space};

pub(crate) enum Item<'a> {
    /// A field of a structure: as it was sent, and as the driver left it.
    Field(&'static Field, &'a [u8], &'a [u8]),
    Decimal(u64),
    /// A size or a word: hex in text, and a number in JSON.
    Hex(u64),
    Text(String),
    List(Vec<Item<'a>>),
    Struct(Fields<'a>),
}

pub(crate) type Fields<'a> = Vec<(&'static str, Item<'a>)>;

/// `space` says which kind each event is.
pub(crate) fn arguments<'a>(call: &'a Call, space: Option<&Space>) -> Fields<'a> {
    match call.raw {
        Raw::Ioctl(ref ioctl) => of_ioctl(call, ioctl, space),
        Raw::Open { ref path, .. } => vec![("path", Item::Text(path.clone()))],
        Raw::Mmap {
            address,
            length,
            protection,
            flags,
            offset,
        } => {
            let protections = [
                (libc::PROT_READ, "READ"),
                (libc::PROT_WRITE, "WRITE"),
                (libc::PROT_EXEC, "EXEC"),
            ];
            let kinds = [
                (libc::MAP_SHARED, "SHARED"),
                (libc::MAP_PRIVATE, "PRIVATE"),
                (libc::MAP_FIXED, "FIXED"),
            ];
            let of = match (call.device, offset >> 62) {
                (Device::Kfd, 3) => "doorbells",
                (Device::Kfd, 2) => "events",
                (Device::Kfd, 1) => "reserved memory",
                (Device::Kfd, _) => "MMIO",
                _ => "buffer",
            };
            vec![
                ("of", Item::Text(of.into())),
                ("address", address_of(address)),
                ("length", Item::Hex(length)),
                ("protection", bits(protection, &protections)),
                ("flags", bits(flags, &kinds)),
                ("offset", address_of(offset)),
            ]
        }
    }
}

fn of_ioctl<'a>(call: &Call, ioctl: &'a Ioctl, space: Option<&Space>) -> Fields<'a> {
    let request = ("request", Item::Hex(ioctl.request.into()));
    let (Some(sent), Some(latest)) = (&ioctl.sent, ioctl.latest()) else {
        return vec![request, ("unreadable", address_of(ioctl.address))];
    };
    let Some(known) = call.known() else {
        return vec![request, ("bytes", Item::Text(hex::encode(latest)))];
    };
    let mut all = fields(known.layout, &sent.0, latest);
    if let Some((name, at, layout)) = pointees::union(call) {
        let tail = |bytes: &'a [u8]| bytes.get(at..).unwrap_or_default();
        all.retain(|(field, _)| *field != name);
        let member = fields(layout, tail(&sent.0), tail(latest));
        all.push((name, Item::Struct(member)));
    }
    match (known.name, latest.get(known.layout.size..)) {
        ("SVM", _) => all.push(("attrs", svm_attributes(latest))),
        (_, Some(tail @ [_, ..])) => all.push(("further_bytes", Item::Text(hex::encode(tail)))),
        _ => {}
    }
    for pointee in pointees::of(call) {
        match ioctl.pointed.get(pointee.name) {
            Some(Some(bytes)) => all.push((pointee.name, array(&pointee, &bytes.0, space))),
            Some(None) => all.push((pointee.name, Item::Text("unreadable".into()))),
            None => {}
        }
    }
    all
}

/// The fields that the caller's own structure has room for.
fn fields<'a>(layout: Layout, sent: &'a [u8], latest: &'a [u8]) -> Fields<'a> {
    (layout.fields.iter())
        .filter(|field| field.offset < latest.len() && !field.is_blank(latest))
        .map(|field| (field.name, Item::Field(field, sent, latest)))
        .collect()
}

fn array<'a>(pointee: &Pointee, bytes: &'a [u8], space: Option<&Space>) -> Item<'a> {
    let element = |bytes: &'a [u8]| match pointee.element {
        Element::Id => Item::Decimal(u32::from_bytes(bytes).into()),
        Element::Struct(layout, _) => Item::Struct(fields(layout, bytes, bytes)),
        Element::Event => event(bytes, space),
        _ => Item::Hex(u32::from_bytes(bytes).into()),
    };
    let size = pointee.element.size();
    let more = pointee.count.saturating_sub((bytes.len() / size) as u64);
    let more = (more != 0).then(|| format!("and {more} more"));
    match pointee.element {
        Element::Text => Item::Text(String::from_utf8_lossy(bytes).into_owned()),
        Element::Byte => {
            Item::Text(hex::encode(bytes) + &more.map_or(String::new(), |m| format!(" {m}")))
        }
        _ => {
            let elements = bytes.chunks_exact(size).map(element);
            Item::List(elements.chain(more.map(Item::Text)).collect())
        }
    }
}

fn event<'a>(bytes: &'a [u8], space: Option<&Space>) -> Item<'a> {
    let data = EventData::from_bytes(bytes);
    let mut all = vec![("event_id", Item::Decimal(data.event_id.into()))];
    match space.map_or(EventType::SIGNAL, |space| space.event_type(data.event_id)) {
        EventType::MEMORY if data.memory_exception().gpu_id != 0 => {
            all.extend(fields(kfd::MemoryExceptionData::LAYOUT, bytes, bytes));
        }
        EventType::HW_EXCEPTION if data.hw_exception().gpu_id != 0 => {
            all.extend(fields(kfd::HwExceptionData::LAYOUT, bytes, bytes));
        }
        EventType::SIGNAL => all.push(("age", Item::Decimal(data.last_event_age()))),
        _ => {}
    }
    Item::Struct(all)
}

fn svm_attributes(argument: &[u8]) -> Item<'static> {
    let attribute = |kfd::SvmAttribute { kind, value }| {
        let value = match kind {
            SvmAttributeType::SET_FLAGS | SvmAttributeType::CLR_FLAGS => {
                Item::Text(format!("{:?}", SvmFlags::from_bits_retain(value)))
            }
            _ => Item::Decimal(value.into()),
        };
        let kind = Item::Text(format!("{kind:?}"));
        Item::Struct(vec![("type", kind), ("value", value)])
    };
    Item::List(pointees::svm_attributes(argument).map(attribute).collect())
}

fn address_of(value: u64) -> Item<'static> {
    Item::Text(format!("{value:#x}"))
}

fn bits(value: i32, names: &[(i32, &str)]) -> Item<'static> {
    let named = names.iter().filter(|(bit, _)| value & bit != 0);
    let mut parts: Vec<_> = named.map(|(_, name)| (*name).to_owned()).collect();
    let rest = names.iter().fold(value, |rest, (bit, _)| rest & !bit);
    if rest != 0 || value == 0 {
        parts.push(format!("{rest:#x}"));
    }
    Item::Text(parts.join(" | "))
}

/// `a=1, b=2`.
pub(crate) fn listed(fields: &Fields<'_>) -> impl fmt::Display {
    (fields.iter()).format_with(", ", |(name, item), f| f(&format_args!("{name}={item}")))
}

impl fmt::Display for Item<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Field(field, sent, latest) => {
                // An input that the driver has overwritten.
                let before = field.integer(sent);
                if before != field.integer(latest) && before != Some(0) {
                    write!(f, "{}->", field.display(sent))?;
                }
                field.display(latest).fmt(f)
            }
            Self::Decimal(value) => write!(f, "{value}"),
            Self::Hex(value) => write!(f, "{value:#x}"),
            Self::Text(text) => f.write_str(&text.replace(char::is_control, " ")),
            Self::Struct(fields) => write!(f, "{{{}}}", listed(fields)),
            Self::List(items) => write!(f, "[{}]", items.iter().format(", ")),
        }
    }
}

impl Serialize for Item<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Field(field, _, latest) => {
                // Addresses and handles are strings, since many readers keep only 53 bits.
                let is_size = field.name.ends_with("size") || field.name == "available";
                let is_number = match field.style {
                    Style::Decimal => true,
                    Style::Hex | Style::Reserved => field.size < 8 || is_size,
                    _ => false,
                };
                match field.integer(latest).filter(|_| is_number) {
                    Some(value) => serializer.serialize_i128(value),
                    None => serializer.collect_str(&field.display(latest)),
                }
            }
            Self::Decimal(value) | Self::Hex(value) => serializer.serialize_u64(*value),
            Self::Text(text) => serializer.serialize_str(text),
            Self::List(items) => serializer.collect_seq(items),
            Self::Struct(fields) => serializer.collect_map(fields.iter().map(|(k, v)| (k, v))),
        }
    }
}

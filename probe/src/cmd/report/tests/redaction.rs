use std::net::{Ipv4Addr, Ipv6Addr};

use itertools::Itertools;
use proptest::prelude::*;
use proptest::sample::select;

use super::seeded;
use crate::collect::share::identity;
use crate::collect::share::redact::Redactor;
use crate::render::findings;

/// For a machine with this user and host name.
fn redactor(user: &str, host: &str) -> Redactor {
    let variable = |name: &str| match name {
        "USER" => Some(user.to_owned()),
        "HOME" => Some(format!("/srv/{user}")),
        "HOSTNAME" => Some(host.to_owned()),
        _ => None,
    };
    let kept = ["6.17.0-8-generic", "radxa,orion-o6", "Radxa Orion O6"];
    let names = identity::names(&[], variable, &findings::prose());
    Redactor::new(names, kept.map(String::from).into())
}

/// Lines that must come through as they are.
const NEEDED: &[&str] = &[
    "[   12.345678] amdgpu 0000:c1:00.0: amdgpu: GPU reset begin! gpu_id 0x1234",
    "pci 0001:01:00.0: BAR 0 [mem 0x1800000000-0x19ffffffff 64bit pref]: assigned",
    "pci_bus 0000:00: root bus resource [bus 00-ff], 0000:00:01.0/0000:01:00.0",
    "Linux version 6.6.87.2-microsoft-standard-WSL2 #1 SMP Thu Jun  5 18:30:46 UTC 2025",
    "CPU: 3 PID: 81 Comm: kworker/u8:2 Not tainted 5.15.167.4-microsoft #1",
    "Hardware name: Radxa Orion O6/Radxa Orion O6, BIOS 0.3.0.1 6.17.0-8-generic",
    "OF: compatible radxa,orion-o6 /soc@0/pcie@a010000",
    "amdgpu: ATOM BIOS: 113-D7070100-101, version 022.012.000.027, fw version: 1.2.3.4",
    "/opt/rocm-6.1.2.1/lib/libhsa-runtime64.so.1.13.60102 ROCm 6.4.3.1 gfx1102 renderD128",
    "HSA_OVERRIDE_GFX_VERSION=11.0.0 thunk 6.2.4+ds-1",
    "arm-smmu-v3 arm-smmu-v3.0.auto:  0x0000010000000007 0x0000020800000000 sid: 0x100",
    "x29: ffff800082a3b9e0 x28: 0000000000000000 Code: d503201f f9400a60 (a9017c7f) dead",
    "kfd kfd: amdgpu: added device 1002:7480, ring sdma0 timeout, signaled seq=12",
    "AMD-Vi: Event logged [IO_PAGE_FAULT device=03:00.0 domain=0x000c address=0xfffffffdf8000000]",
    "rocr::core::Runtime::VMFaultHandler face::add input3::capslock ::1",
    "usb usb1: SerialNumber: 0000:03:00.0",
    "9000000.serial: ttyAMA0 at MMIO, Mfr=3, Product=2, SerialNumber=1",
    "audit: syscall=29 ip=0xffff9a3c1b2c, segfault at 0 ip 00007f3a9c0d1e2f",
    "WARNING: CPU: 0 PID: 1 at drivers/media/v4l2-core/v4l2-dev.c:12",
    "Serial: AMBA PL011 UART driver",
    "usbserial: USB Serial support registered, serial port 0, arm-smmu-v3 sid: 0x100 ssid: 0x0",
    "Direct firmware load for amdgpu/gc_11_0_2_mes_2.bin failed with error -2",
];

#[test]
fn what_a_diagnosis_needs_survives_any_name() {
    let names = "alice gpu amdgpu orion-o6 orion radxa kfd ring root user pi c1 0000 dead 1002 \
        gfx1102 sdma0 renderD128 rocm firmware generic 6.1.2 a";
    for name in names.split_whitespace() {
        let mut redactor = redactor(name, name);
        for line in NEEDED {
            assert_eq!(redactor.text(line), *line, "for one called {name}");
        }
    }
}

#[test]
fn each_kind_of_identifier_goes() {
    let cases = "\
        Linux version 6.17.0 (bob@forge.example) (gcc 14.2.0) => Linux version 6.17.0 (<user>@<host>) (gcc 14.2.0)
        /home/bob/.venv/lib:/run/media/eve/disk => /home/<user>/.venv/lib:/run/media/<user>/disk
        acct=\"bob\" hostname=forge addr=10.0.0.7 => acct=\"<user>\" hostname=<host> addr=<ip>
        Hostname set to <forge>. => Hostname set to <<host>>.
        Product: Alice's phone on DEN, alice_job, not malice => Product: <user>'s phone on <host>, <user>_job, not malice
        den.corp.example: /srv/alice/x => <host>: /home/<user>/x
        nfs: server filer not responding => nfs: server <host> not responding
        root=/dev/mapper/forge--vg-root ro => root=/dev/mapper/<host> ro
        Copyright Bob <bob@mail.example.org> => Copyright Bob <<email>>
        usb 1-1: SerialNumber: AB 12 cd => usb 1-1: SerialNumber: <serial>
        S/N: WD-WX12A3, unique_id: 0x8f3a11 => S/N: <serial>, unique_id: <serial>
        bcm2708.serial=0x1a2b3c4d quiet => bcm2708.serial=<serial> quiet
        rd.iscsi.password=hunter2 k3os.token=\"a b\" wifi.psk=x ro => rd.iscsi.password=<hidden> k3os.token=<hidden> wifi.psk=<hidden> ro
        systemd.set_credential=id:x API_KEY=k1 vconsole.keymap=de => systemd.set_credential=<hidden> API_KEY=<hidden> vconsole.keymap=de
        inst.repo=ftp://bob:hunter2@[x]/os => inst.repo=ftp://<hidden>@[x]/os
        netroot=iscsi:bob:hunter2@[x]::::t => netroot=iscsi:<hidden>@[x]::::t
        root=PARTUUID=4e639091-02 resume=UUID=ABCD-1234 => root=PARTUUID=<uuid-1> resume=UUID=<uuid-2>
        0b5c9d1e-7a42-4f7e-9c55-3d2e1f0a9b8c 0B5C9D1E-7A42-4F7E-9C55-3D2E1F0A9B8C => <uuid-3> <uuid-3>
        GPU-8f3a11c2d4e5f607,0 => GPU-<uuid-4>,0
        /var/log/journal/0123456789abcdef0123456789abcdef/x => /var/log/journal/<uuid-5>/x
        eth0: RTL8126A, 00:e0:4c:68:01:2f, XID 649 => eth0: RTL8126A, <mac>, XID 649
        enx00e04c68012f: renamed, 00-E0-4C-68-01-2F => enx<mac>: renamed, <mac>
        MAC=00:e0:4c:68:01:2f:ff:ff:ff:ff:ff:ff:08:00 SRC=192.168.1.20 => MAC=<mac> SRC=<ip>
        ip=10.0.0.2::10.0.0.1:255.0.0.0:forge:eth0:off rw => ip=<ip> rw
        input: Bob's Buds (AVRCP), Product: Eve’s phone => input: <user>'s Buds (AVRCP), Product: <user>’s phone
        host=forge, domain=lab.example.org, SSID=\"Our Net\" => host=<host>, domain=<host>, SSID=\"<host>\"
        root=LABEL=forge-root BTRFS: device label forge devid 1 => root=LABEL=<host> BTRFS: device label <host> devid 1
        ata1.00: Serial Number WD-WX12A3456, mmc0: serial 0x1badcafe => ata1.00: Serial Number <serial>, mmc0: serial <serial>
        nqn.2014.08.org.nvmexpress:144dS4EW01 UUID 12AB-34CD => nqn.2014.08.org.nvmexpress:<serial> UUID <uuid-6>
        peer 203.0.113.9:443, 10.0.0.1-10.0.0.9, from 8.8.8.8. => peer <ip>:443, <ip>-<ip>, from <ip>.
        kernel: 192.168.1.2-eth0 => kernel: <ip>-eth0
        addr:fe80::2e0:4cff:fe68:12f: up, [2001:db8::7]:22 => addr:<ip>: up, [<ip>]:22";
    let mut redactor = redactor("alice", "den.corp.example");
    for case in cases.lines() {
        let (line, expected) = case.trim().split_once(" => ").unwrap();
        assert_eq!(redactor.text(line), expected);
    }
}

#[test]
fn a_name_of_the_trade_goes_where_it_is_a_name() {
    assert_eq!(
        redactor("gpu", "amdgpu").text("amdgpu: gpu /home/gpu/a /srv/gpu/b hostname=amdgpu"),
        "amdgpu: gpu /home/<user>/a /home/<user>/b hostname=<host>"
    );
    assert_eq!(
        redactor("gpu", "orion-o6").text("orion-o6 login: radxa,orion-o6"),
        "<host> login: radxa,orion-o6"
    );
}

fn secret() -> impl Strategy<Value = String> {
    let joined = |bytes: &[u8], by| bytes.iter().map(|b| format!("{b:02x}")).join(by);
    let ipv6 = |groups: [u16; 8]| Ipv6Addr::from(groups).to_string();
    prop_oneof![
        any::<u32>().prop_map(|bits| Ipv4Addr::from(bits).to_string()),
        any::<[u16; 4]>().prop_map(move |[a, b, c, d]| ipv6([0x2001, a, b % 2, 0, 0, c % 3, c, d])),
        any::<[u8; 6]>().prop_map(move |bytes| joined(&bytes, ":")),
        any::<[u8; 16]>().prop_map(move |b| [0..4, 4..6, 6..8, 8..10, 10..16]
            .map(|at| joined(&b[at], ""))
            .join("-")),
        select(&["alice", "Alice", "den"][..]).prop_map(String::from),
    ]
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn a_secret_goes_and_its_neighbours_stay(
        secret in secret(),
        [before, after] in [select(NEEDED), select(NEEDED)],
        (open, close) in select(&[(" ", " "), (" (", ") "), (" from=", ", "), (" '", "'. ")][..]),
    ) {
        // A USB serial number may have spaces in it, so the rest of its line goes.
        prop_assume!(!before.contains("SerialNumber: "));
        // Four numbers after this word are taken for its version.
        prop_assume!(!before.ends_with(" driver"));
        let line = redactor("alice", "den").text(&format!("{before}{open}{secret}{close}{after}"));
        let expected = ["ip", "mac", "uuid-1", "user", "host"].map(|it| format!("{before}{open}<{it}>{close}{after}"));
        prop_assert!(expected.contains(&line), "{line}");
    }

    #[test]
    fn addresses_and_words_stay(domain: u16, bus: u8, device in 0..32, function in 0..8, word: u64) {
        let pci = format!("{domain:04x}:{bus:02x}:{device:02x}.{function}");
        let line = format!("amdgpu {pci}: {pci}:pcie001 {word:#018x} {word:016x} {:08x}", word as u32);
        prop_assert_eq!(redactor("alice", "den").text(&line), line);
    }

    #[test]
    fn any_text_keeps_its_lines(
        parts in prop::collection::vec(select(&["é", "\u{2003}", "\n", ":", "::", ".", "1", "fe80", "/home/", "@", "a", "alice", "serial=", "host=", " ", "-"][..]), 0..24),
        name in "[aé1:.]{0,4}",
    ) {
        let text = parts.concat();
        let redacted = redactor(&name, "den").text(&text);
        prop_assert_eq!(redacted.matches('\n').count(), text.matches('\n').count());
    }
}

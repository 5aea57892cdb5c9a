//! Whether amdgpu and its KFD half are there, and what they said of the cards.

use kfd_thunk::door::Files;

use super::{FilesExt, config, kernel_release, pci, platform};
use crate::collect::log::kmsg;
use crate::model::{Ban, Driver, LogError};

pub(crate) fn read(files: &dyn Files) -> Driver {
    let log = kmsg::read(files);
    let loaded = (files.has("/sys/module")).then(|| files.has("/sys/module/amdgpu"));
    let is_absent = loaded == Some(false);
    Driver {
        device_node: files.has("/dev").then(|| files.has("/dev/kfd")),
        registered: files.has("/sys/class/kfd") || files.has("/sys/devices/virtual/kfd"),
        amdgpu_loaded: loaded,
        amdgpu_version: files.line("/sys/module/amdgpu/version"),
        ban: is_absent.then(|| find_blacklisting(files)).flatten(),
        config: config::read(files),
        firmware_installed: firmware_installed(files),
        has_dxg: files.has("/dev/dxg"),
        cards: pci::cards(files),
        log_unreadable: log.as_ref().err().map(|errno| LogError(errno.0)),
        log: log.unwrap_or_default(),
    }
}

fn firmware_installed(files: &dyn Files) -> Option<bool> {
    let release = kernel_release(files).unwrap_or_default();
    let places = ["", "updates", &release, &format!("updates/{release}")];
    if (places.iter()).any(|place| files.has(format!("/lib/firmware/{place}/amdgpu"))) {
        return Some(true);
    }
    let elsewhere = files.line("/sys/module/firmware_class/parameters/path");
    (elsewhere.is_none() && files.has(format!("/lib/modules/{release}"))).then_some(false)
}

fn find_blacklisting(files: &dyn Files) -> Option<Ban> {
    let bans = |argument: &String| match argument.split_once('=') {
        Some((name, list)) if name.ends_with("blacklist") => {
            list.split(',').any(|module| module == "amdgpu")
        }
        _ => argument == "nomodeset" || argument == "amdgpu.modeset=0",
    };
    if let Some(setting) = platform::arguments(files).into_iter().find(bans) {
        let file = None;
        return Some(Ban { setting, file });
    }
    let bans = |line: &&str| {
        let words: Vec<_> = line.split_whitespace().take(3).collect();
        match words[..] {
            ["blacklist", "amdgpu", ..] => true,
            ["install", "amdgpu", run] => run.ends_with("/false") || run.ends_with("/true"),
            _ => false,
        }
    };
    let in_folder = |folder: &&str| {
        let names = files.names(folder).into_iter();
        names.filter(|n| n.ends_with(".conf")).find_map(|name| {
            let file = format!("{folder}/{name}");
            let setting = files.line(&file)?.lines().find(bans)?.trim().to_owned();
            let file = Some(file);
            Some(Ban { setting, file })
        })
    };
    let folders = ["/etc/modprobe.d", "/lib/modprobe.d"];
    folders.iter().find_map(in_folder)
}

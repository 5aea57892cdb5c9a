//! The distribution, and what is installed.

use kfd_thunk::Gfx;
use kfd_thunk::door::Files;

use super::FilesExt;
use crate::model::{Distribution, IMAGE, System};

/// `home` is that of the user whose images count.
pub(crate) fn read(files: &dyn Files, home: Option<&str>) -> Option<System> {
    let text = (files.line("/etc/os-release")).or_else(|| files.line("/usr/lib/os-release"))?;
    let value = |key: &str| {
        let mut lines = text.trim_start_matches('\u{feff}').lines();
        let value = lines.find_map(|line| line.trim().strip_prefix(key)?.strip_prefix('='));
        value.unwrap_or("").trim_matches(['"', '\''])
    };
    let own = distribution(value("ID"));
    let (version, sources) = (value("VERSION_ID"), apt_sources(files));
    let mut numbers = version.split('.').map(|it| own.and(it.parse().ok()));
    let has_word = |word: &str| sources.split_whitespace().any(|it| it.ends_with(word));
    let in_either =
        |path: &str| files.has(format!("/usr/{path}")) || files.has(format!("/opt/rocm/{path}"));
    let has_back_end = |name: &str| {
        let folder = "/usr/lib/aarch64-linux-gnu/ggml";
        (files.names(folder).iter())
            .any(|abi| files.has(format!("{folder}/{abi}/libggml-{name}.so")))
    };
    let drivers = files.names("/usr/share/vulkan/icd.d");
    Some(System {
        distribution: own.or_else(|| value("ID_LIKE").split(' ').find_map(distribution)),
        release: numbers.next().flatten(),
        month: numbers.next().flatten(),
        is_derivative: own.is_none(),
        is_rolling: own == Some(Distribution::Debian) && version.is_empty(),
        is_raspberry_pi_os: files.has("/etc/rpi-issue"),
        is_armbian: files.has("/etc/armbian-release"),
        has_backports: has_word("trixie-backports"),
        has_firmware_source: has_word("non-free-firmware"),
        has_hipcc: in_either("bin/hipcc"),
        has_hipcc_in_opt: !files.has("/usr/bin/hipcc") && in_either("bin/hipcc"),
        has_our_thunk: files.has("/usr/lib/kfdprobe/libhsakmt.so.1"),
        has_our_runtime: files.has("/usr/lib/kfdprobe/hsa/libhsa-runtime64.so.1"),
        has_blas_headers: in_either("include/hipblas/hipblas.h") && in_either("include/rocblas"),
        has_podman: files.has("/usr/bin/podman") && files.has("/usr/bin/crun"),
        has_vulkan_driver: drivers.iter().any(|name| name.starts_with("radeon_icd")),
        has_llama: files.has("/usr/bin/llama-completion"),
        has_ggml_hip: has_back_end("hip"),
        has_ggml_vulkan: has_back_end("vulkan"),
        images: home.map_or(Vec::new(), |home| images(files, home)),
        has_access: None,
    })
}

fn distribution(id: &str) -> Option<Distribution> {
    Some(match id {
        "debian" | "raspbian" => Distribution::Debian,
        "ubuntu" => Distribution::Ubuntu,
        "fedora" => Distribution::Fedora,
        "arch" => Distribution::Arch,
        "nixos" => Distribution::NixOs,
        _ => return None,
    })
}

/// The entries for binary packages that are turned on, in either of apt's formats.
fn apt_sources(files: &dyn Files) -> String {
    let list = "/etc/apt/sources.list";
    let names = files.names(format!("{list}.d")).into_iter();
    let mut kept = String::new();
    for path in (names.map(|name| format!("{list}.d/{name}"))).chain([list.into()]) {
        let text = files.line(&path).unwrap_or_default().replace('\r', "");
        let entries: Vec<&str> = match path.rsplit_once('.') {
            Some((_, "list")) => text.lines().collect(),
            Some((_, "sources")) => text.split("\n\n").collect(),
            _ => continue,
        };
        for entry in entries {
            let lines = entry.lines().filter_map(|line| line.split('#').next());
            let words = Vec::from_iter(lines.flat_map(str::split_whitespace));
            if words.contains(&"deb") && !words.windows(2).any(|it| it == ["Enabled:", "no"]) {
                kept += &(words.join(" ") + " ");
            }
        }
    }
    kept
}

/// Only the tags that a plan gives, since they go into a bundle.
fn images(files: &dyn Files, home: &str) -> Vec<String> {
    let list = format!("{home}/.local/share/containers/storage/overlay-images/images.json");
    let list = files.line(list).unwrap_or_default();
    let names = list.split("\"names\":[").skip(1);
    let names = names.flat_map(|rest| rest.split(']').next().unwrap_or("").split('"'));
    let tags = names.filter_map(|name| name.split_once(&format!("/{IMAGE}:")));
    let is_ours = |tag: &&str| *tag == "hip" || tag.parse::<Gfx>().is_ok();
    (tags.map(|(_, tag)| tag).filter(is_ours).map(Into::into)).collect()
}

#[test]
fn only_an_images_present_name_counts() {
    let list = br#"[{"names":["localhost/kfdprobe-rocm:gfx1102","localhost/kfdprobe-rocm:private"],
        "names-history":["localhost/kfdprobe-rocm:hip"]},{"names":["localhost/other:gfx1100"]}]"#;
    let path = "/home/a/.local/share/containers/storage/overlay-images/images.json";
    let (_folder, root) = super::fixture(&[(path, list)], &[]);
    assert_eq!(images(&root, "/home/a"), ["gfx1102"]);
}

//! Reading sysfs: live, captured, hidden and damaged.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};

use kfd_sim::{Board, Sim};
use kfd_thunk::door::{Files, Root};
use kfd_thunk::rules::{QueueSizes, RuleSet};
use kfd_thunk::sys::sysfs::CacheType;
use kfd_thunk::topology::{CpuCache, Node, Processor, Topology};
use kfd_thunk::{Errno, Error};
use tempfile::TempDir;

use crate::harness::{assert_fails, everywhere, inapplicable};
use crate::machines::{KIB, machine, two_gpus};

type Contents = Result<Vec<u8>, Errno>;

/// A machine whose files pass through a function.
struct Edited<'a, F>(&'a Sim, F);

impl<F> std::fmt::Debug for Edited<'_, F> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Edited").field(self.0).finish()
    }
}

impl<F: Fn(&Path, Vec<u8>) -> Contents + Send + Sync> Files for Edited<'_, F> {
    fn read(&self, path: &Path) -> Contents {
        self.1(path, self.0.read(path)?)
    }

    fn list(&self, path: &Path) -> Result<Vec<String>, Errno> {
        self.0.list(path)
    }

    fn resolve(&self, path: &Path) -> Result<PathBuf, Errno> {
        self.0.resolve(path)
    }
}

/// Reads a machine's topology with one file replaced.
fn read_with(sim: &Sim, file: &str, contents: Contents) -> Topology {
    let edit = |path: &Path, real| match path.ends_with(file) {
        true => contents.clone(),
        false => Ok(real),
    };
    Topology::read(&Edited(sim, edit)).unwrap()
}

fn boot(board: &Board) -> Sim {
    Sim::new(board, &[]).unwrap()
}

/// Works out all that can be from a node, which must not panic.
fn derive_everything(node: &Node) -> String {
    let sizes = QueueSizes::of(node, 64 * KIB, RuleSet::default());
    let total = sizes.map(|sizes| sizes.total(node.xccs(), 64 * KIB));
    let shape = (node.compute_units(), node.shader_engines(), node.xccs());
    let memory = (node.vram_bytes(), node.has_large_bar());
    let place = (node.pci_address(), node.render_minor(), node.capability());
    format!("{:?}", (node.gfx(), total, shape, memory, place))
}

#[test]
fn a_live_topology_is_whole_and_agrees_with_the_connection() {
    everywhere(|rig| {
        let topology = Topology::read(&*rig.audit).unwrap();
        assert_eq!(topology.gaps, []);
        assert!(topology.gpus().eq(rig.kfd.gpus()));

        let gpu = topology.gpus().next().unwrap();
        assert_eq!(topology.host_link(gpu).unwrap().to, 0);
        assert!(topology.caches.iter().any(|cache| cache.node == gpu.index));
        let device = format!("/sys/bus/pci/devices/{}", gpu.pci_address().unwrap());
        rig.audit.resolve(Path::new(&device)).unwrap();
    });
}

#[test]
fn a_hidden_gpu_is_listed_and_is_no_gap() {
    let mut board = two_gpus();
    board.gpus[0].hidden = true;
    let topology = Topology::read(&boot(&board)).unwrap();
    let gpus: Vec<_> = topology.gpus().map(|gpu| (gpu.hidden, gpu.gfx())).collect();
    assert_eq!(gpus, [(true, None), (false, Some(board.gpus[1].gfx))]);
    assert_eq!(topology.gaps, []);
}

#[test]
fn a_damaged_file_is_a_gap_and_the_rest_is_read() {
    let sim = boot(&two_gpus());
    let damages = [
        Err(Errno::EIO),
        Ok(Vec::new()),
        Ok(b"\xff\xfe\0\n\n \t\nsize_in_bytes -1\nheap_type".to_vec()),
        Ok(b"99999999999999999999999".to_vec()),
    ];
    for (file, gap) in [
        ("nodes/1/properties", "node 1: no properties"),
        ("nodes/1/gpu_id", "node 1: no gpu_id"),
        ("nodes/1/mem_banks/0/properties", "node 1: no mem_banks"),
        ("nodes/1/io_links/0/properties", "node 1: no io_links"),
    ] {
        for damage in &damages {
            let topology = read_with(&sim, file, damage.clone());
            let gaps: Vec<_> = topology.gaps.iter().map(ToString::to_string).collect();
            assert_eq!(gaps, [gap], "{damage:?}");
            assert_eq!(topology.gpus().count(), 2);
        }
    }
}

#[test]
fn no_absurd_number_causes_a_panic() {
    for chip in ["gfx942", "gfx1102"] {
        let sim = boot(&machine(chip, "7.3.0", 4 * KIB));
        let real = Topology::read(&sim).unwrap().nodes.remove(1);
        let mut outcomes = std::collections::BTreeSet::new();
        for value in [0, 1, u32::MAX.into(), u64::MAX] {
            // Each key in turn, and then all but the chip's version at once.
            for changed in real
                .properties
                .iter()
                .map(|(key, _)| Some(key))
                .chain([None])
            {
                let line =
                    |(key, real)| match changed.map_or(key != "gfx_target_version", |c| c == key) {
                        true => format!("{key} {value}\n"),
                        false => format!("{key} {real}\n"),
                    };
                let mut node = real.clone();
                let text: String = real.properties.iter().map(line).collect();
                node.properties = kfd_thunk::topology::Properties::parse(&text);
                outcomes.insert(derive_everything(&node));
            }
        }
        assert!(outcomes.len() > 10, "the changes had no effect");
    }
}

#[test]
fn an_absurd_count_is_a_gap_and_not_a_loop() {
    let text = format!("simd_count 4\ncaches_count {}\n", u64::MAX);
    let topology = read_with(&boot(&two_gpus()), "nodes/1/properties", Ok(text.into()));
    let gaps: Vec<_> = (topology.gaps.iter().map(|gap| (gap.part, gap.promised))).collect();
    assert_eq!(gaps, [("caches", u64::MAX)]);
}

#[test]
fn a_changing_topology_is_read_again_but_not_for_ever() {
    let sim = boot(&two_gpus());
    let changing = |changes| {
        let reads = AtomicU32::new(0);
        let edit = |path: &Path, real| match path.ends_with("generation_id") {
            true => Ok(vec![
                b'A' + reads.fetch_add(1, Ordering::Relaxed).min(changes) as u8,
            ]),
            false => Ok(real),
        };
        Topology::read(&Edited(&sim, edit))
    };
    assert_eq!(changing(3).unwrap(), Topology::read(&sim).unwrap());
    assert_fails!(
        changing(50),
        Error::Read {
            errno: Errno::EAGAIN,
            ..
        }
    );
}

#[test]
fn no_link_leads_out_of_a_root() {
    let outside = TempDir::new().unwrap();
    let folder = outside.path().join("root");
    fs::create_dir_all(folder.join("dir")).unwrap();
    fs::write(outside.path().join("file"), "outside").unwrap();
    fs::write(folder.join("file"), "inside").unwrap();
    for (link, target) in [
        ("absolute", Path::new("/file")),
        ("dir/upward", Path::new("../../file")),
        ("top", Path::new("..")),
        ("host", &outside.path().join("file")),
        ("loop", Path::new("loop")),
    ] {
        symlink(target, folder.join(link)).unwrap();
    }

    let root = Root::new(&folder).unwrap();
    let text = |path| root.text(Path::new(path));
    for path in ["/absolute", "/dir/upward", "/top/file", "/../file"] {
        assert_eq!(text(path).unwrap(), "inside", "{path}");
        assert_eq!(root.resolve(Path::new(path)).unwrap(), Path::new("/file"));
    }
    assert_eq!(text("/host"), Err(Errno::ENOENT));
    assert_eq!(text("/loop"), Err(Errno::ELOOP));
    assert_eq!(text("/dir"), Err(Errno::EINVAL));
    assert!(!(root.list(Path::new("/top")).unwrap()).contains(&"root".to_owned()));
    assert_fails!(
        Topology::read(&root),
        Error::Read {
            errno: Errno::ENOENT,
            ..
        }
    );
}

/// How many GPUs of a kind a capture has, their chip, their compute units and their VRAM.
type Kind = (usize, &'static str, u32, Option<u64>);

/// The table in the captures' README: name, CPU nodes, whether nodes have gaps, and GPUs.
#[rustfmt::skip]
const CAPTURES: [(&str, usize, bool, &[Kind]); 7] = [
    ("krackan-apu-laptop",        1, false, &[(1, "gfx1152", 8, Some(46206824448))]),
    ("mi210-x8-xgmi",             2, true,  &[(8, "gfx90a", 104, None)]),
    ("mi300a-x4",                 4, true,  &[(4, "gfx942", 228, None)]),
    ("mi308x-x8-partitioned",     2, false, &[(24, "gfx942", 20, Some(51539607552)),
                                              (8, "gfx942", 20, Some(51522830336))]),
    ("navi48-gpu-node-only",      0, true,  &[(1, "gfx1201", 64, Some(17095983104))]),
    ("vega10-2018",               1, false, &[(1, "gfx900", 64, Some(17163091968))]),
    ("workstation-3-generations", 1, true,  &[(1, "gfx906", 60, Some(17163091968)),
                                              (1, "gfx1102", 28, Some(8573157376)),
                                              (1, "gfx1032", 32, Some(8573157376))]),
];

/// The captures have licences of their own, so they lie beside the checkout and not in it.
#[test]
#[ignore = "needs captures from outside the repository: `cargo lab captures` runs it"]
fn captures_of_real_machines_read_as_their_table_says() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/topologies");
    let Ok(entries) = fs::read_dir(&folder) else {
        return inapplicable("the captures in ../shared/topologies are not in the repository");
    };
    let names = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let mut names: Vec<_> = names.filter(|name| name.ends_with(".tar.gz")).collect();
    names.sort();
    assert_eq!(names, CAPTURES.map(|(name, ..)| format!("{name}.tar.gz")));

    for (archive, (name, cpus, has_gaps, kinds)) in names.iter().zip(CAPTURES) {
        let root = TempDir::new().unwrap();
        let mut tar = Command::new("tar");
        tar.arg("-xzf").arg(folder.join(archive));
        assert!(tar.current_dir(&root).status().unwrap().success());
        let topology = Topology::read(&Root::new(root.path()).unwrap()).unwrap();

        let gpus = kinds.iter().map(|&(count, ..)| count).sum();
        assert_eq!(topology.gpus().count(), gpus, "{name}");
        assert_eq!(topology.nodes.len(), cpus + gpus, "{name}");
        assert_eq!(
            !topology.gaps.is_empty(),
            has_gaps,
            "{name}: {:?}",
            topology.gaps
        );
        for &(count, chip, units, vram) in kinds {
            let wanted = (chip.parse().ok(), Some(units), vram);
            let alike = |gpu: &&Node| (gpu.gfx(), gpu.compute_units(), gpu.vram_bytes()) == wanted;
            assert_eq!(topology.gpus().filter(alike).count(), count, "{name}");
        }
    }
}

#[test]
fn a_cpu_cache_is_listed_once_with_those_that_share_it() {
    let folder = TempDir::new().unwrap();
    let write = |path: &str, text: &str| {
        let path = folder.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    };
    write(
        "proc/cpuinfo",
        "processor\t: 0\nmodel name\t: Chip: 2\napicid\t\t: 8\n\nprocessor\t: 1\nBogoMIPS\t: 50\n",
    );
    for cpu in 0..2 {
        let cache = format!("sys/devices/system/cpu/cpu{cpu}/cache");
        write(&format!("{cache}/index0/shared_cpu_list"), &cpu.to_string());
        write(&format!("{cache}/index0/type"), "Data\n");
        write(&format!("{cache}/index1/shared_cpu_list"), "0-1\n");
        write(&format!("{cache}/index1/size"), "512K\n");
        write(&format!("{cache}/index2/shared_cpu_list"), "1-4294967295\n");
        write(
            &format!("{cache}/index3/shared_cpu_list"),
            "0-65535,0-65535\n",
        );
    }
    let root = Root::new(folder.path()).unwrap();

    let processors = Processor::read_all(&root).unwrap();
    let named: Vec<_> = (processors.iter().map(|cpu| (cpu.id, cpu.name.as_deref()))).collect();
    assert_eq!(named, [(8, Some("Chip: 2")), (1, None)]);
    let caches = CpuCache::read_all(&root, 0).unwrap();
    let shared: Vec<_> = (caches
        .iter()
        .map(|cache| (cache.bytes, &cache.processors[..])))
    .collect();
    assert_eq!(shared, [(0, &[0][..]), (512 << 10, &[0, 1]), (0, &[1])]);
    assert_eq!(caches[0].kind, CacheType::CPU | CacheType::DATA);
    assert_eq!(CpuCache::read_all(&root, 1).unwrap(), []);
}

//! Several GPUs, and the variables that choose among them.

use kfd_thunk::topology::{Node, Properties};

use super::rig::{Rig, address_of, answer, board, listed, memory, output, ptr, refusal, settings};
use crate::abi::{Access, AgentInfo, AgentPoolInfo, PointerInfo, PointerType, Status};
use crate::boundary::Ptr;

fn names(rig: &Rig) -> Vec<String> {
    let name = |&gpu| answer::<[u8; 64]>(|to| rig.agent_info(gpu, AgentInfo::NAME, to)).unwrap();
    let text = |bytes: [u8; 64]| {
        String::from_utf8_lossy(&bytes)
            .trim_end_matches('\0')
            .to_owned()
    };
    rig.gpus.iter().map(name).map(text).collect()
}

#[test]
fn variables_choose_order_and_rename_gpus() {
    let board = board(&["gfx1102", "gfx906", "gfx1201"], 4);
    for (variables, wanted) in [
        (&[][..], &["gfx1102", "gfx906", "gfx1201"][..]),
        (&[("ROCR_VISIBLE_DEVICES", "2, 0")], &["gfx1201", "gfx1102"]),
        (&[("ROCR_VISIBLE_DEVICES", "1,7,0")], &["gfx906"]),
        (&[("ROCR_VISIBLE_DEVICES", "")], &[]),
        (
            &[("HSA_OVERRIDE_GFX_VERSION_1", "11.0.0")],
            &["gfx1100", "gfx906", "gfx1201"],
        ),
        (
            &[
                ("HSA_OVERRIDE_GFX_VERSION", "11.0.0"),
                ("ROCR_VISIBLE_DEVICES", "0"),
            ],
            &["gfx1100"],
        ),
    ] {
        let rig = Rig::new(&board, variables);
        assert_eq!(names(&rig), wanted, "{variables:?}");
        rig.finish();
    }
    refusal(
        settings(&[("HSA_OVERRIDE_GFX_VERSION", "11.0")]),
        "not a version",
    );
}

#[test]
fn a_gpu_is_chosen_by_any_start_of_its_uuid_that_no_other_has() {
    let nodes = [0xab12_0000_0000_0001u64, 0xab34_0000_0000_0002, 0].map(|id| {
        let mut node = Node::default();
        node.properties = Properties::parse(&format!("unique_id {id}"));
        node
    });
    for (list, wanted, stray) in [
        ("GPU-ab34000000000002,gpu-AB1", &[1, 0][..], None),
        ("2,GPU-ab", &[2], Some("GPU-ab")),
        ("GPU-XX", &[], Some("GPU-XX")),
        ("0,GPU-ab12,1", &[0], Some("GPU-ab12")),
        ("0,,1", &[0], Some("")),
        ("GPé-é", &[], Some("GPé-é")),
    ] {
        let settings = settings(&[("ROCR_VISIBLE_DEVICES", list)]).unwrap();
        assert_eq!(
            settings.choose(&nodes.each_ref()),
            (wanted.into(), stray),
            "{list}"
        );
    }
}

#[test]
fn with_no_gpu_memory_and_signals_still_work() {
    let rig = Rig::new(&board(&["gfx1102"], 16), &[("ROCR_VISIBLE_DEVICES", "")]);
    let [to, from] = [(); 2].map(|()| rig.alloc(rig.cpu, 100).unwrap());
    rig.fill(from, 0x0102_0304, 25).unwrap();
    rig.transfer((to, rig.cpu), (from, rig.cpu), 100).unwrap();
    assert_eq!(memory::<[u32; 25]>(to).read().unwrap(), [0x0102_0304; 25]);
    rig.finish();
}

#[test]
fn data_passes_through_every_generation_and_page_size() {
    const BYTES: usize = 70_001;
    for page_kib in [4, 16, 64] {
        let rig = Rig::new(
            &board(&["gfx1102", "gfx906", "gfx1030", "gfx1201"], page_kib),
            &[],
        );
        let data = Vec::from_iter((0..BYTES).map(|index| (index % 251) as u8));
        let mut host = (rig.alloc(rig.cpu, BYTES).unwrap(), rig.cpu);
        memory(host.0).write_all(data.iter().copied()).unwrap();
        for &gpu in &rig.gpus {
            let vram = (rig.alloc(gpu, BYTES).unwrap(), gpu);
            rig.transfer(vram, host, BYTES).unwrap();
            rig.free(host.0).unwrap();
            host.0 = rig.alloc(rig.cpu, BYTES).unwrap();
            rig.transfer(host, vram, BYTES).unwrap();
        }
        assert_eq!(memory::<u8>(host.0).read_all(BYTES).unwrap(), data);
        rig.finish();
    }
}

#[test]
fn gpus_with_no_path_between_them_are_refused_access_and_still_copied_between() {
    let rig = Rig::new(&board(&["gfx1102", "gfx1100"], 4), &[]);
    let [first, second] = [0, 1].map(|index| rig.gpus[index]);
    let [here, there] = [first, second].map(|gpu| rig.alloc(gpu, 4096).unwrap());
    let access =
        answer(|to| rig.agent_pool_info(second, rig.first_pool(first), AgentPoolInfo::ACCESS, to));
    assert_eq!(access.ok(), Some(Access::NEVER_ALLOWED));
    let allowed = rig.allow_access((1, ptr(&mut [second])), Ptr::NULL, here);
    assert_eq!(refusal(allowed, "no path"), Status::OUT_OF_RESOURCES);

    let mut back = [0u32; 1024];
    rig.fill(here, 7, 1024).unwrap();
    rig.copy(there, here, 4096).unwrap();
    rig.copy(address_of(&mut back), there, 4096).unwrap();
    assert_eq!(back, [7; 1024]);
    rig.finish();
}

#[test]
fn system_memory_is_on_exactly_the_gpus_that_were_named() {
    extern "C" fn allocate(bytes: usize) -> Ptr<u64> {
        ptr(Vec::leak(vec![0; bytes / 8]))
    }
    let rig = Rig::new(&board(&["gfx1102", "gfx1030"], 4), &[]);
    let address = output(|to| rig.allocate(rig.first_pool(rig.cpu), 100, 0, to)).unwrap();
    for wanted in [&rig.gpus[..1], &rig.gpus, &rig.gpus[1..]] {
        rig.allow_access(
            (wanted.len() as u32, ptr(&mut wanted.to_vec())),
            Ptr::NULL,
            address,
        )
        .unwrap();
        let mut info = [PointerInfo {
            size: size_of::<PointerInfo>() as u32,
            ..Default::default()
        }];
        let (mut count, mut agents) = ([0], [Ptr::NULL]);
        rig.pointer_info(
            address + 99,
            ptr(&mut info),
            Some(allocate),
            (ptr(&mut count), ptr(&mut agents)),
        )
        .unwrap();
        assert_eq!(
            (info[0].kind, info[0].bytes, info[0].owner),
            (PointerType::HSA, 100, rig.cpu)
        );
        assert_eq!(agents[0].read_all(count[0] as usize).unwrap(), wanted);
    }
    assert_eq!(
        listed(|visitor, data| rig.each_agent(visitor, data)).len(),
        3
    );
    rig.finish();
}

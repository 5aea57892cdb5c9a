//! The kernel's command line.

/// The names of the parameters that bear on a GPU, its bus or the IOMMU. A name that ends in a dot
/// is a module's, and stands for all of that module's.
const OF_GPU: &str = "acpi amd_iommu amd_iommu_dump amd_iommu_intr amdgpu. amdttm. arm_smmu. \
    arm_smmu_v3. intel_iommu iommu iommu. nomodeset pci pcie_aspm pcie_aspm. pcie_pme pcie_port_pm \
    pcie_ports ttm. vfio_iommu_type1.";
/// Others that help whoever reads a bundle: of other drivers for the card, memory, and crashes.
const ALSO_SHARED: &str = "cma coherent_pool crashkernel default_hugepagesz drm.debug hugepages \
    hugepagesz irqpoll mem numa numa_balancing oops panic panic_on_warn pcie_acs_override radeon. \
    swiotlb transparent_hugepage vfio_pci.";

const BLACKLISTS: &str = "modprobe.blacklist module_blacklist rd.driver.blacklist rd.blacklist \
    rdblacklist blacklist";

/// A value in quotes may have spaces in it. What follows `--` is for init, and comes last.
fn split(line: &str) -> impl Iterator<Item = &str> {
    let mut is_quoted = false;
    let words = line.split(move |c: char| {
        is_quoted ^= c == '"';
        c.is_whitespace() && !is_quoted
    });
    words.filter(|word| !word.is_empty())
}

fn of_kernel(line: &str) -> impl Iterator<Item = &str> {
    split(line).take_while(|&word| word != "--")
}

fn is_in(list: &str, parameter: &str) -> bool {
    // The kernel takes `-` and `_` for the same.
    let name = (parameter.split('=').next().unwrap_or_default()).replace('-', "_");
    let module = name.find('.').map(|dot| &name[..=dot]);
    list.split(' ')
        .any(|known| known == name || Some(known) == module)
}

fn bears_on_gpu(parameter: &str) -> bool {
    let bans = |(name, list): (&str, &str)| {
        BLACKLISTS.split(' ').any(|known| known == name) && list.contains("amdgpu")
    };
    is_in(OF_GPU, parameter) || parameter.split_once('=').is_some_and(bans)
}

pub(crate) fn on_gpu(line: &str) -> impl Iterator<Item = &str> {
    of_kernel(line).filter(|parameter| bears_on_gpu(parameter))
}

/// The line as it may be shared, and how many parameters that leaves out.
pub(crate) fn select(line: &str) -> (String, usize) {
    let is_shared = |parameter: &&str| bears_on_gpu(parameter) || is_in(ALSO_SHARED, parameter);
    let kept = Vec::from_iter(of_kernel(line).filter(is_shared));
    (kept.join(" "), split(line).count() - kept.len())
}

#[test]
fn a_parameter_is_known_by_its_whole_name() {
    let line = "root=/dev/a arm-smmu.disable_bypass=0 my_iommu_key=x note=\"a pci=x b\" pcie_token=x \
        cma=1G modprobe.blacklist=amdgpu rd.blacklist=x member=x pci=noats -- amdgpu.x=1";
    let kept = "arm-smmu.disable_bypass=0 cma=1G modprobe.blacklist=amdgpu pci=noats";
    assert_eq!(select(line), (kept.into(), 8));
    assert_eq!(on_gpu(line).count(), 3);
}

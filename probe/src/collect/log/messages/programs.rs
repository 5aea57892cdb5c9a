//! What ROCm, the programs on top of it, and the tools around it say.

use crate::model::log::Topic::{self, *};

#[rustfmt::skip]
pub(super) const TABLE: &[(Topic, &str)] = &[
    // No driver, or no way to it
    (NotLoaded, r"`ROCk module is NOT` (?:loaded|live)"),
    (NotLoaded, r"Driver not initialized \(`amdgpu not found in modules`\)"),
    (NotLoaded, r"modprobe: FATAL: `Module amdgpu not found`"),
    (NotLoaded, r"modprobe: ERROR: could not `insert 'amdgpu':` {reason:l}"),
    (NotLoaded, r"`Module amdgpu is blacklisted`"),
    (NotLoaded, r"`VGACON disables amdgpu` kernel modesetting"),
    (NotBuilt,  r"# `CONFIG_HSA_AMD is not set`"),

    // rocminfo, strace, C and Go programs, ls, Python, Docker and Podman. The path is /dev/kfd
    // unless a field says otherwise.
    (Open, r"Unable to open `/dev/kfd read-write:` {error:e}"),
    (Open, r#"open(?:at)?\((?:AT_FDCWD\S* )?"`/dev/kfd", O_`[\w|]+\) = -1 (?<error>E[A-Z]+)"#),
    (Open, r#"open(?:at)?\((?:AT_FDCWD\S* )?"(?<path>`/dev/dri/renderD`\d+)", O_[\w|]+\) = -1 (?<error>EACCES|EPERM)"#),
    (Open, r"(?:(?:[Ff]ailed to|[Uu]nable to|[Cc]annot|[Cc]ould not) )?`open /dev/kfd:` {error:e}"),
    (Open, r"(?:(?:[Ff]ailed to|[Uu]nable to|[Cc]annot|[Cc]ould not) )?open '?(?<path>`/dev/dri/renderD`\d+)'?: (?<error>(?i:permission denied|operation not permitted))"),
    (Open, r"cannot (?:access|open|stat\w?) `'/dev/kfd':` {error:e}"),
    // A healthy /dev/kfd cannot be read, so cat's "Invalid argument" is no fault.
    (Open, r"(?:ls|cat)`: /dev/kfd:` (?<error>(?i:no such file or directory|permission denied|operation not permitted))"),
    (Open, r"`kfd driver not loaded.` If running in a container(?<absent>)"),
    (Open, r"\[Errno \d+\] {error:e}`: '/dev/kfd'`"),
    (Open, r#"error gathering device information while adding `custom device "/dev/kfd"`: (?<on_host>){error:e}"#),
    (Open, r"Error: l?`stat /dev/kfd:` (?<on_host>){error:e}"),

    // Errors that do not say why
    (Runtime,  r#"(?:Call returned |(?:failed )?with (?:error |status )?)?(?<hsa_status>`HSA_STATUS_ERROR`\w*)(?:[:.'"\x60]|\s|$)"#),
    (Runtime,  r"`hsa_init failed` with \w+"),
    (Runtime,  r"`hsa api call failure at line` \d+, file: \S+ Call returned \d+"),
    (Runtime,  r"`hsa_init Failed,` possibly no supported GPU devices"),
    (NoDevice, r"(?:\w+ error: |failed to initialize \w+: )?`no ROCm-capable device` is detected"),
    (NoDevice, r"`No HIP GPUs are available`"),
    (NoDevice, r"(?:Returned|failed with|[Ee]rror:?|returned) '?`hipErrorNoDevice`"),
    (NoDevice, r"`no compatible amdgpu devices` detected"),
    (NoDevice, r"rocBLAS error: Could not `initialize Tensile host:` No devices found"),

    // Queues and what runs on them
    (RuntimeQueue, r"(?:HSA exception: )?`Queue create failed at` hsaKmtCreateQueue"),
    (RuntimeQueue, r"acquireQueue: `hsa_queue_create failed`"),
    (RuntimeQueue, r"ioctl\(\d+\S*, `AMDKFD_IOC_CREATE_QUEUE`, \w+\) = -1 (?<error>E[A-Z]+)"),
    (RuntimeQueue, r"ioctl\(\d+\S*, _IOC\(_IOC_READ\|`_IOC_WRITE, 0x4b, 0x`0?2, \w+\), \w+\) = -1 (?<error>E[A-Z]+)"),
    (RuntimeFault, r"`Memory access fault by GPU` node-\d+ (?:\(Agent handle: \S+\) )?on address (?:\(nil\)(?<nil>)|{address:x})(?:\.? Reason: (?<reason>Page not present or supervisor privilege|Write access to a read-only page|Execute access to a page marked NX|Host access only|\w+ ECC failure))?"),
    (RuntimeReset, r"`HW Exception by GPU` node-\d+ \(Agent handle: \S+\) reason ?: ?(?:GPU Hang|ECC)"),
    (QueueAborted, r"(?:Callback: Queue \w+ |Device::callbackQueue )`aborting with error :` (?<hsa_status>HSA_STATUS_ERROR\w*)"),
    (QueueAborted, r"`Queue error`(?: -|:) (?<hsa_status>HSA_STATUS_ERROR\w*)"),
    (Hostcall,     r"`Pcie atomics not enabled`, hostcall not supported"),
    (BusError,     r"--- SIGBUS \{si_signo=SIGBUS, `si_code=BUS_ADRALN`, si_addr={address:x}"),
    (BusError,     r"{process}\[\d+\]: `unhandled exception: DABT` \(lower EL\), ESR {esr:x}, alignment fault"),
    (BusError,     r"(?:Program|Thread \S+(?: \S+)?) `received signal SIGBUS`, Bus error"),
    (BusError,     r"`Bus error (core dumped)`"),
    (BusError,     r"`Caught signal 7 (Bus error)`"),

    // Memory
    (MemoryInUse, r"`Memory critical error by agent` node-\d+ \(Agent handle: \S+\) on address (?:{address:x}\.|\S+) Reason: Memory in use"),
    (OutOfMemory, r"`HIP out of memory.` Tried to allocate [\d.]+ \w+(?:\. GPU \d* ?has a total capac[it]+y of (?<total>[\d.]+ [MG]iB)| \(GPU \d+; (?<total.again>[\d.]+ [MG]iB) total capacity)?"),
    (OutOfMemory, r"(?:HIP|ROCm) `error: out of memory`"),
    (OutOfMemory, r"allocating [\d.]+ MiB on device \d+: (?<maybe_cuda>)`cudaMalloc failed:` out of memory"),
    (OutOfMemory, r"hip\w*Malloc\w*: Returned `hipErrorOutOfMemory`"),
    (SmallApu,    r#"`unsupported Radeon iGPU detected` skipping"?(?: id=\S+)?(?: total="(?<total>[\d.]+ [MG]iB)")?"#),
    (NoAddresses, r"`Failed to reserve SVM address range`\. Giving up"),
    (NoAddresses, r"`No SVM range compatible` with all GPU and software constraints"),

    // Code for another chip
    (NoCode,      r"(?:HIP|ROCm|hip\w*) (?:[Ee]rror|ERROR)(?: \d+)?[\w./ :-]{0,80}?:? [Ii]`nvalid device function`"),
    (NoCode,      r"`hipErrorInvalidDeviceFunction`: invalid device function"),
    (NoCode,      r"(?<maybe_cuda>)CUDA error(?: \d+ at \S+|:) `invalid device function`"),
    (NoCode,      r"(?:HIP|ROCm) error: `no kernel image is available` for execution on the device"),
    (NoCode,      r"`hipErrorNoBinaryForGpu`: (?:Unable to find|Couldn't find|Coudn't find) [\w ]*?(?:devices?|object)"),
    (NoCode,      r"(?:Returned|failed with|[Ee]rror:?|returned) '?`hipErrorNoBinaryForGpu`"),
    (NoCode,      r"(?:Returned|failed with|[Ee]rror:?|returned) '?`hipErrorInvalidDeviceFunction`"),
    (NoCode,      r"`No compatible code objects found` for:? {gfx:g}"),
    (NoCode,      r"`Cannot find CO in the bundle` (?:\S+ )?for ISA: amdgcn-amd-amdhsa--{gfx:g}"),
    (NoCode,      r"amdgcn-amd-amdhsa--{gfx:g}\S*` - [Not Found]`"),
    (NoCode,      r#"`amdgpu is not supported`(?: \(supported types:\[(?<list>[\w ]*)\]\))?"(?: \w+=\S+)*? gpu_type={gfx:g}(?: library=\S+ supported_types="?\[(?<list.again>[\w ]*)\])?"#),
    (NoCode,      r"`Ignoring visible gpu device` \(device: (?s:.){0,160}?\) with AMDGPU version : {gfx:g}\. The supported AMDGPU versions are (?<list>gfx\w+(?:, gfx\w+)*)"),
    (NoTensile,   r#"(?<library>rocBLAS|rocblaslt|hipblaslt) error: (?:Cannot read|Could not load) (?:\S+ ){0,2}?\S*`TensileLibrary`(?:_lazy)?(?:_{gfx:g})?\.(?:dat|yaml)"?(?::[\w ]*? for GPU arch ?: {gfx:g})?"#),
    (NoTensile,   r"(?<library>rocBLAS|rocblaslt) warning: `No paths matched` \S*?{gfx:g}"),
    (NoTensile,   r"(?<library>rocBLAS) error: Could not `initialize Tensile library`"),
    (Available,   r#""\S*/`TensileLibrary_`(?:lazy_)?{item:g}\.dat""#),
    (Available,   r"`[code object `(?:v\d|targetID) is amdgcn-amd-amdhsa--{item:g}"),
    (UnknownChip, r"`The GPU node has an unrecognized id`"),
    (UnknownChip, r"device ID 0x\w+ is `not supported in libhsakmt`"),
    (UnknownChip, r"`Unsupported HSA device` \S+ \(PCI ID \w+\) for ISA (?:amdgcn-amd-amdhsa--{gfx:g})?"),
    (BadOverride, r"`HSA_OVERRIDE_GFX_VERSION `(?:(?<override>\S+) )?is invalid(?:[\r\n]|$| \[)"),

    // Builds, by clang and by gcc
    (X86Only, r"error: (?:use of|call to) `undeclared `(?:identifier|function) '(?<item>_mm\d*_\w+|__rdtscp?|__builtin_ia32_\w+)'"),
    (X86Only, r"error: `implicit declaration of function` '(?<item>_mm\d*_\w+|__rdtscp?|__builtin_ia32_\w+)'"),
    (X86Only, r"error: '(?<item>_mm\d*_\w+|__m\d+[id]?|__rdtscp?|__builtin_ia32_\w+)`' was not declared`"),
    (X86Only, r"`fatal error: `(?<item>[a-z0-9]*intrin\.h|mm_malloc\.h|cpuid\.h): No such file"),
    (X86Only, r"fatal error: '(?<item>[a-z0-9]*intrin\.h|mm_malloc\.h|cpuid\.h)`' file not found`"),
    (X86Only, r"error: `unrecognized command`[ -]line option '(?<item>-m(?:no-)?(?:sse[\d.]*|avx\w*|64|f16c|fma|mwaitx))'"),
    (X86Only, r"error: `unsupported option '`(?<item>-m(?:sse[\d.]*|avx\w*|f16c|fma|mwaitx))' for target"),
    (X86Only, r#"error: (?:#error )?"This header is only meant to be `used on x86 and x64` architecture""#),
    (X86Only, r#"error: (?:#error )?\\?\s?"`Processor not identified`"#),
    (X86Only, r"error: (?:#error )?`this header is for x86 only`"),
    (X86Only, r"error: `unknown type name '`(?<item>__m\d+[id]?)'"),
    (X86Only, r"error: '(?<item>__m\d+[id]?)`' does not name a type`"),
    (X86Only, r"error: `there are no arguments to` '(?<item>_mm\d*_\w+|__rdtscp?)'"),
    (X86Only, r"error: `invalid output constraint` '[=+][abcd]' in asm"),

    // kfdprobe's own output
    (Reported, r"`error[`(?<id>[a-z][a-z0-9-]+)\]: {summary:l}"),
    (Reported, r#""id": ?"(?<id>[a-z][a-z0-9-]+)", ?`"severity":` ?"error""#),
];

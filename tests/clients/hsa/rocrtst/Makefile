# Builds AMD's rocrtst for aarch64, and its kernels for gfx1102, into $(OUT). Debian strips the gtest
# and hwloc that its CMake file expects, so this uses Debian's own. tests/suites/hsa/rocrtst.rs sets
# the variables.

here := $(dir $(MAKEFILE_LIST))
tests := $(ROCR)/rocrtst
gtest := $(USR)/src/googletest/googletest
libraries := $(USR)/lib/aarch64-linux-gnu
sources := $(wildcard $(tests)/common/*.cc $(tests)/suites/*/*.cc) $(gtest)/src/gtest-all.cc
objects := $(patsubst %.cc,$(OUT)/%.o,$(notdir $(sources)))
kernels := test_case_template dispatch_time gpuReadWrite atomicOperations groupMemoryDynamic cu_mask \
	vector_add_debug_trap vector_add_memory_fault signal_operations
VPATH := $(sort $(dir $(sources))) $(tests)/suites/test_common/kernels
compile := aarch64-linux-gnu-g++ -std=gnu++17 -O0 -w -fpermissive -fms-extensions -DLITTLEENDIAN_CPU=1 \
	$(addprefix -I,$(here) $(tests) $(gtest) $(gtest)/include) \
	$(addprefix -idirafter ,$(RUNTIME)/include $(USR)/include $(USR)/include/aarch64-linux-gnu)

all: $(OUT)/rocrtst $(kernels:%=$(OUT)/%_kernels.hsaco)

# ROCm SMI stays unresolved: it is called only with --monitor_verbosity.
$(OUT)/rocrtst: $(objects)
	$(compile) -s -o $@ $^ -Wl,--unresolved-symbols=ignore-all,-z,lazy,--export-dynamic \
		-Wl,--disable-new-dtags,-rpath,$(libraries) $(libraries)/libhwloc.so.15 \
		$(addprefix $(RUNTIME)/lib/aarch64-linux-gnu/,libhsa-runtime64.so.1 libnuma.so.1)

$(OUT)/%.o: %.cc $(OUT)/common.h.gch
	$(compile) -include $(OUT)/common.h -c $< -o $@

# Precompiled, as most of each file's time would go into it. The old gtest included the others.
$(OUT)/common.h.gch:
	mkdir -p $(OUT)
	printf '#include <%s>\n' gtest/gtest.h algorithm cmath iomanip >$(OUT)/common.h
	$(compile) -x c++-header $(OUT)/common.h

opencl = mkdir -p $(OUT) && PATH=$(LLVM):$$PATH clang -x cl -cl-std=CL2.0 -w --target=amdgcn-amd-amdhsa -mcpu=gfx1102 \
	-DROCRTST_GPU=0x1102 -mcode-object-version=4 --rocm-device-lib-path=$(BITCODE) $< -o $@

$(OUT)/%_kernels.hsaco: %_kernels.cl
	$(opencl)
$(OUT)/%_kernels.hsaco: %_kernel.cl
	$(opencl)
$(OUT)/%_kernels.hsaco: %.cl
	$(opencl)

# Builds AMD's kfdtest for aarch64 as $(OUT)/kfdtest. Debian strips the gtest that its CMake file
# expects, so this uses Debian's own. tests/suites/hsakmt/kfdtest.rs sets the variables.

here := $(dir $(MAKEFILE_LIST))
gtest := $(USR)/src/googletest/googletest
tests := $(THUNK)/tests/kfdtest
VPATH := $(tests)/src $(gtest)/src $(here)
# Without the assembler, and a test of it that never calls the thunk.
names := $(filter-out Assemble KFDASMTest,$(basename $(notdir $(wildcard $(tests)/src/*.cpp))))
compile := aarch64-linux-gnu-g++ -std=gnu++17 -O0 -w -DPAGE_SHIFT=$(PAGE_SHIFT) -DPAGE_SIZE=$(PAGE_SIZE) \
	$(addprefix -I,$(USR)/include/libdrm $(gtest) $(gtest)/include $(THUNK)/include $(tests)/include $(tests)/src) \
	-idirafter $(USR)/include

$(OUT)/kfdtest: $(names:=.cpp) gtest-all.cc kfdtest-assembler.cpp $(OUT)/common.h.gch
	$(compile) -include $(OUT)/common.h -s -o $@ $(filter-out %.gch,$^) -Wl,--allow-shlib-undefined \
		$(addprefix $(LIBRARIES)/,libhsakmt.so.1 libdrm_amdgpu.so.1 libnuma.so.1 libdrm.so.2)

# Precompiled, as most of each file's time would go into it. The old gtest included iomanip.
$(OUT)/common.h.gch: $(MAKEFILE_LIST)
	mkdir -p $(OUT)
	printf '#include <%s>\n' gtest/gtest.h iomanip >$(OUT)/common.h
	$(compile) -x c++-header $(OUT)/common.h

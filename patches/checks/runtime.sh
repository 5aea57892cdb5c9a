# shellcheck shell=bash disable=SC2154
# The checks that build the thunk and ROCr, and run them against the real driver in the lab.

# The kernel's call trace, when an SVM range's length trips it.
svm_crash='Oops - BUG.*amdgpu_vm_update_range.*svm_range_'

can_build() { is_long && needs_sources; }

# runs COMMAND LAB-OPTIONS...: on the release that has $count patches of this series.
runs() {
	local release=${series#*-}
	[[ $series != thunk-6.2.4 ]] || release=6.1.2
	assemble "$release" "$work/rocm" "$series" "$count"
	runs_assembled "$@"
}

# If the command fails, this prints its status and the driver's reasons.
runs_assembled() {
	local options=(--debug)
	# A thunk without no-svm-where-it-crashes would now and then crash the guest. A caller's
	# own --env comes later, and wins.
	[[ $* != *--pages* ]] || options+=(--env HSA_USE_SVM=0)
	add_page_test "$work/rocm"
	in_lab "$work/rocm" "${options[@]}" "${@:2}" -- \
		sh -c "$1"' || { echo "exit status $?"; dmesg | grep -E "not equal|not sufficient|VA hole"; exit 1; }'
}

check_allocate_whole_cpu_pages() {
	can_build || return
	proves 'it starts and allocates with 16K pages' 'exit status 139' runs 'page-test memory' --pages 16k
}

check_ring_of_at_least_a_page() {
	can_build || return
	proves 'the smallest queue works with 16K pages' 'expected size 0x1000 not equal to mapping' \
		runs 'page-test ring' --pages 16k
}

check_svm_ranges_in_cpu_pages() {
	can_build || return
	proves 'part of a 16K page can be advised and prefetched' 'FAILED: hsa_amd_svm_attributes_set' \
		runs 'page-test svm' --pages 16k
}

check_scratch_in_cpu_pages() {
	can_build || return
	proves 'two queues get use-once scratch with 16K pages' 'FAILED: a second queue gets use-once scratch' \
		runs 'page-test scratch' --pages 16k
	proves 'they get lasting scratch after a reserve that ends inside a page' 'FAILED: a second queue gets lasting scratch' \
		runs 'page-test scratch' --pages 16k --env HSA_SCRATCH_SINGLE_LIMIT=$(((140 << 20) + 4096))
}

check_svm_profile_in_cpu_pages() {
	can_build || return
	proves 'the SVM profile has the range that was unmapped, with 16K pages' 'FAILED: the profile has that range' \
		runs 'page-test profile' --pages 16k
}

check_ipc_in_cpu_pages() {
	can_build || return
	proves 'a signal and a small buffer can be shared with 16K pages' 'FAILED: hsa_amd_ipc_signal_create' \
		runs 'page-test share' --pages 16k --env HSA_ENABLE_IPC_MODE_LEGACY=0
}

check_ipc_below_the_address_hole() {
	can_build || return
	proves 'another process attaches to a shared signal, and its GPU writes to it' 'is in VA hole' \
		runs 'echo file amdgpu_gem.c +p >/proc/dynamic_debug/control && page-test attach' \
		--env HSA_ENABLE_IPC_MODE_LEGACY=0
}

check_queue_sizes_from_sysfs() {
	can_build || return
	proves "a gfx1100 with 16K pages gets a queue under Linux 7.0's rule for the control stack" \
		'queue ctl stack size 0xc000 not equal to node ctl stack size 0xa000' \
		runs hsa-test --pages 16k --patch "$patches/checks/control-stack-in-4k.diff" --param lab_gpu=gfx1100
}

check_size_queues_for_the_real_chip() {
	local without_sysfs=(hsa-test --param lab_hide_cwsr_size=1)
	can_build || return
	proves 'a gfx1102 that poses as 11.0.0 gets a queue under the rule of Linux 6.17.0' \
		'queue cwsr size 0xea4000 not equal to node cwsr size 0xaa4000' \
		runs "${without_sysfs[@]}" --param lab_strict_cwsr=1 --env HSA_OVERRIDE_GFX_VERSION=11.0.0
	proves 'so does a gfx1100 that poses as 11.0.2, where a larger area is allowed' \
		'queue cwsr size 0x1fea000 not sufficient for node cwsr size 0x2bea000' \
		runs "${without_sysfs[@]}" --param lab_gpu=gfx1100 --env HSA_OVERRIDE_GFX_VERSION=11.0.2
}

check_no_svm_where_it_crashes() {
	local by_default=(--pages 16k --env HSA_USE_SVM=)
	can_build || return
	proves 'the GPU reaches locked memory with 16K pages' 'Memory access fault' runs 'page-test lock' "${by_default[@]}"
	proves 'locking five pages of 16K leaves the kernel running' "$svm_crash" runs 'page-test lengths' "${by_default[@]}"
}

check_doorbells_in_cpu_pages() {
	needs_sources thunk-6.2.4 || return
	holds "it goes on before or after 6.2.4's series, which 6.1.2 needs too" applies_in_either_order
	is_long || return
	proves 'in thunk 6.2.4 with its own fix taken out, the GPU can ring a doorbell with 16K pages' \
		'Memory access fault' runs_on_stand_in 'page-test doorbell' --pages 16k
}

applies_in_either_order() {
	local tree
	for tree in "$work"/{before,after}; do
		unpack_source thunk-6.2.4 "$tree"
		patch -s -d "$tree" -p1 -i "$patches/checks/doorbells-in-8k.diff"
	done
	"$patches/apply" "$series" "$work/before"
	for tree in "$work"/{before,after}; do "$patches/apply" thunk-6.2.4 "$tree"; done
	"$patches/apply" "$series" "$work/after"
	diff -r "$work"/{before,after}
}

# As runs does, but this series' patches go onto a 6.2.4 that sizes its doorbells as 6.1.2 does.
runs_on_stand_in() {
	local files=("$patches/$series"/*.patch) thunk
	assemble 6.1.2 "$work/rocm"
	thunk=$(built thunk-6.2.4 0 "$patches/checks/doorbells-in-8k.diff" "${files[@]:0:count}")
	cp -a "$thunk"/lib/*.so* "$work/rocm/lib"
	runs_assembled "$@"
}

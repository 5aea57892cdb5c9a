/* Shared virtual memory. */
#include "observe.h"

static HSAKMT_STATUS set(void *memory, size_t size, HSAuint32 type, HSAuint32 value)
{
	return hsaKmtSVMSetAttr(memory, size, 1, &(HSA_SVM_ATTRIBUTE){ type, value });
}

static HSAKMT_STATUS get(void *memory, size_t size, HSAuint32 type, HSAuint32 value)
{
	return hsaKmtSVMGetAttr(memory, size, 1, &(HSA_SVM_ATTRIBUTE){ type, value });
}

static void see_attributes(const char *name, void *memory, size_t size)
{
	HSA_SVM_ATTRIBUTE all[] = {
		{ HSA_SVM_ATTR_PREFERRED_LOC, 0 }, { HSA_SVM_ATTR_PREFETCH_LOC, 0 },
		{ HSA_SVM_ATTR_ACCESS, GPU },	   { HSA_SVM_ATTR_SET_FLAGS, 0 },
		{ HSA_SVM_ATTR_CLR_FLAGS, 0 },	   { HSA_SVM_ATTR_GRANULARITY, 0 },
	};
	HSAKMT_STATUS status = hsaKmtSVMGetAttr(memory, size, COUNT(all), all);

	if (status != HSAKMT_STATUS_SUCCESS)
		see_status(name, status);
	else
		see(name, "preferred=%d prefetch=%d access=%u:%d set=%#x clear=%#x granularity=%u",
		    all[0].value, all[1].value, all[2].type, all[2].value, all[3].value, all[4].value,
		    all[5].value);
}

static void see_good_ranges(void)
{
	size_t size = 4 * page;
	char *memory = anonymous_low(size);
	HSA_SVM_ATTRIBUTE several[] = {
		{ HSA_SVM_ATTR_PREFERRED_LOC, GPU },
		{ HSA_SVM_ATTR_SET_FLAGS, HSA_SVM_FLAG_GPU_EXEC },
		{ HSA_SVM_ATTR_CLR_FLAGS, HSA_SVM_FLAG_COHERENT },
		{ HSA_SVM_ATTR_GRANULARITY, 3 },
	};
	bool has_access;

	see_attributes("untouched", memory, size);
	if ((has_access = SEE(set(memory, size, HSA_SVM_ATTR_ACCESS, GPU))))
		must("the GPU shares it", gpu_shares(memory, (uintptr_t)memory, size));
	see_pointer("pointer", memory, memory);
	SEE(hsaKmtSVMSetAttr(memory, page, COUNT(several), several));
	must("the caller's attributes are left alone", several[0].value == GPU);
	see_attributes("that page", memory, page);
	see_attributes("the whole", memory, size);
	SEE(set(memory, page, HSA_SVM_ATTR_PREFERRED_LOC, CPU));
	see_attributes("preferring the CPU", memory, page);
	SEE(set(memory, page, HSA_SVM_ATTR_PREFERRED_LOC, INVALID_NODEID));
	see_attributes("preferring nothing", memory, page);
	if (SEE(set(memory, size, HSA_SVM_ATTR_PREFETCH_LOC, GPU)) && has_access)
		must("the GPU uses it in VRAM", gpu_keeps((uintptr_t)memory, size));
	see_attributes("prefetched", memory, size);
	if (SEE(set(memory, size, HSA_SVM_ATTR_PREFETCH_LOC, CPU)) && has_access)
		must("the GPU shares it again", gpu_shares(memory, (uintptr_t)memory, size));
	SEE(set(memory, size, HSA_SVM_ATTR_ACCESS_IN_PLACE, GPU));
	see_attributes("in place", memory, size);
	SEE(set(memory, size, HSA_SVM_ATTR_NO_ACCESS, GPU));
	see_attributes("without access", memory, size);
}

static void see_bad_ranges(HSAKMT_STATUS call(void *, size_t, HSAuint32, HSAuint32))
{
	char *memory = anonymous_low(page);

	SEE(call(NULL, page, HSA_SVM_ATTR_ACCESS, GPU));
	SEE(call(memory, 0, HSA_SVM_ATTR_ACCESS, GPU));
	SEE(call(memory + 8, page, HSA_SVM_ATTR_ACCESS, GPU));
	SEE(call(memory, 100, HSA_SVM_ATTR_ACCESS, GPU));
	SEE(call(memory + page, page, HSA_SVM_ATTR_ACCESS, GPU));
	SEE(call(memory, page, HSA_SVM_ATTR_ACCESS, CPU));
	SEE(call(memory, page, HSA_SVM_ATTR_NO_ACCESS, NO_NODE));
	SEE(call(memory, page, HSA_SVM_ATTR_PREFERRED_LOC, NO_NODE));
	SEE(call(memory, page, HSA_SVM_ATTR_PREFETCH_LOC, INVALID_NODEID));
	SEE(call(memory, page, 99, 0));
	SEE(call(mapped(CPU, page, PINNED), page, HSA_SVM_ATTR_ACCESS, GPU));
	SEE(call(anonymous(page), page, HSA_SVM_ATTR_ACCESS, GPU));
}

GROUP(observe_svm, "svm")
{
	start();
	see_good_ranges();
	SEE(hsaKmtSVMSetAttr(anonymous_low(page), page, 0, NULL));
	SEE(hsaKmtSVMGetAttr(anonymous_low(page), page, 0, NULL));
	topic("setting");
	see_bad_ranges(set);
	topic("getting");
	see_bad_ranges(get);
}

GROUP(observe_xnack, "xnack")
{
	struct queue queue;
	HSAint32 mode = 7;

	start();
	SEE(hsaKmtGetXNACKMode(&mode));
	see("mode", "%d", mode);
	SEE(hsaKmtSetXNACKMode(1));
	SEE(hsaKmtSetXNACKMode(0));
	SEE(hsaKmtSetXNACKMode(-1));
	topic("with a queue");
	NEED(create_queue(&queue, HSA_QUEUE_SDMA));
	SEE(hsaKmtSetXNACKMode(0));
	SEE(hsaKmtSetXNACKMode(1));
	SEE(hsaKmtGetXNACKMode(&mode));
	see("mode", "%d", mode);
}

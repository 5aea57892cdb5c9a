// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * The compute units are a program on the host, ../../shaders, which shares the
 * guest's memory and so interprets kernels at the host's speed. It knows no
 * page table and raises no interrupt: it asks for both here.
 *
 * The two sides take turns at a mailbox. lab.lock is held throughout a call, so
 * no translation goes stale during one.
 */
#include "lab.h"

#include "soc15_ih_clientid.h"
#include "soc15_int.h"

#define REGION_PAGES	512

/* In a wave's interrupt. */
#define MESSAGE_PRIVILEGED	BIT_ULL(26)
#define MESSAGE_FROM_WAVE	BIT_ULL(38)

/* This and the mailbox are repeated in mailbox.rs. */
enum kind {
	/* To the host */
	START = 1, RESUME, DISCARD, ANSWER,
	/* From the host, which then waits for an ANSWER */
	TRANSLATE, EVENT, MESSAGE, REMARK,
	/* From the host, to end a call */
	DONE, RUNNING, WAITING, STOPPED, EXCEPTION,
};

struct mailbox {
	u64 kind, arguments[2];
	/* For START and RESUME */
	u64 queue, pasid, epoch, clock, window;
	/* For START */
	u64 slot, index, amd_queue, doorbell_id, trap_code, trap_data, privileged;
	u64 engines, compute_units, vgprs_per_simd;
	u8 packet[64];
	/* A region's physical pages, or a remark */
	union {
		u64 pages[REGION_PAGES];
		char text[REGION_PAGES * sizeof(u64)];
	};
};

static struct mailbox *mailbox(void)
{
	return lab.memory + lab.doorbell_offset + LAB_MAILBOX_OFFSET;
}

/* Hands the mailbox to the host, and returns what that comes back with. */
static enum kind exchange(enum kind sent)
{
	unsigned long pause = 40;
	enum kind answer;

	/* This pair's partners are in mailbox.rs. */
	smp_store_release(&mailbox()->kind, sent);
	while ((answer = smp_load_acquire(&mailbox()->kind)) == sent) {
		usleep_range(pause, pause + 20);
		pause = min(2 * pause, 400UL);
	}
	return answer;
}

/* Translates the region around an address, and raises a fault if the address itself is bad. */
static void translate(const struct lab_vm *vm, u64 address, enum lab_access access)
{
	u64 i, first = ALIGN_DOWN(address, (u64)REGION_PAGES * AMDGPU_GPU_PAGE_SIZE);

	lab_check(vm, address, access);
	for (i = 0; i < REGION_PAGES; i++)
		mailbox()->pages[i] = lab_physical(vm, first + i * AMDGPU_GPU_PAGE_SIZE, access);
}

static int serve(const struct lab_ring *ring, enum kind request)
{
	struct mailbox *box = mailbox();
	const struct lab_vm *vm = &ring->vm;

	for (;; request = ANSWER) {
		switch (exchange(request)) {
		case TRANSLATE:
			translate(vm, box->arguments[0], box->arguments[1]);
			break;
		case EVENT:
			lab_interrupt(vm, SOC21_IH_CLIENTID_GRBM_CP, SOC15_INTSRC_CP_END_OF_PIPE, 0,
				      box->arguments[0]);
			break;
		case MESSAGE:
			lab_interrupt(vm, SOC21_IH_CLIENTID_GFX, SOC15_INTSRC_SQ_INTERRUPT_MSG, 0,
				      MESSAGE_FROM_WAVE | box->arguments[0] |
				      (box->arguments[1] ? MESSAGE_PRIVILEGED : 0));
			break;
		case REMARK:
			lab_warn("%.*s", (int)box->arguments[0], box->text);
			break;
		case DONE:
			return 0;
		case RUNNING:
			return -EINPROGRESS;
		case WAITING:
			return -EAGAIN;
		case EXCEPTION:
			return lab_reject(ring, box->arguments[0]);
		default:
			return -EFAULT;
		}
	}
}

/* Gives the dispatch at `slot` a turn of a few milliseconds. It returns as lab_run_aql() does. */
int lab_run_shaders(struct lab_ring *ring, u64 slot, u64 amd_queue, const void *packet)
{
	struct mailbox *box = mailbox();

	box->queue = ring->doorbell;
	box->pasid = ring->vm.pasid;
	box->epoch = 2 * atomic64_read(&lab.epoch) + lab_lost_writes;
	box->clock = lab_clock();
	box->window = lab.window.start;
	if (ring->launched)
		return serve(ring, RESUME);

	ring->launched = box->clock;
	box->slot = slot;
	box->index = ring->read;
	box->amd_queue = amd_queue;
	box->doorbell_id = lab_doorbell_id(ring);
	box->trap_code = ring->trap_code;
	box->trap_data = ring->trap_data;
	box->privileged = ring->privileged;
	box->engines = lab.model->shader_engines;
	box->compute_units = lab.adev->gfx.cu_info.number;
	box->vgprs_per_simd = lab.model->vgprs_per_simd;
	memcpy(box->packet, packet, sizeof(box->packet));
	return serve(ring, START);
}

/* Zeroes VRAM, and gives its memory back to the host. */
void lab_discard(u64 offset, u64 size)
{
	mailbox()->arguments[0] = offset;
	mailbox()->arguments[1] = size;
	exchange(DISCARD);
}

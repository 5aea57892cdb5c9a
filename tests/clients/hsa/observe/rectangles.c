/* Copies of a box within pitched memory. */
#include "observe.h"

#define ROOM (16 * KIB)
#define COPY hsa_amd_memory_async_copy_rect

static const hsa_dim3_t origin, offset = { 4, 2, 1 }, box = { 20, 5, 3 };

/* AMD's uses a packet that the lab's copy engines lack, so only the CPU judges this. */
GROUP(observe_rectangles, "rectangles", .on_request = true)
{
	hsa_pitched_ptr_t from = { NULL, 64, 1024 }, to = { NULL, 128, 2048 };
	uint8_t *wanted = calloc(ROOM, 1), *back;
	hsa_signal_t before, done;

	start();
	from.base = allocated(fine, ROOM);
	to.base = allocated(vram, ROOM);
	back = allocated(fine, ROOM);
	scribble(from.base, ROOM, 1);
	NEED(hsa_amd_memory_fill(to.base, 0, ROOM / 4));
	for (uint32_t z = 0; z < box.z; z++)
		for (uint32_t y = 0; y < box.y; y++)
			memcpy(wanted + (z + offset.z) * to.slice + (y + offset.y) * to.pitch + offset.x,
			       (char *)from.base + z * from.slice + y * from.pitch, box.x);
	before = new_signal(1);
	done = new_signal(1);
	SEE(hsa_amd_memory_async_copy_rect(&to, &offset, &from, &origin, &box, gpu, hsaHostToDevice, 1, &before, done));
	must("it waits for its signal", stays(done, 1));
	hsa_signal_store_screlease(before, 0);
	must("just the box is copied", reaches(done, 0) && gpu_copies(back, to.base, ROOM) && !memcmp(back, wanted, ROOM));
}

GROUP(observe_bad_rectangles, "bad-rectangles")
{
	hsa_pitched_ptr_t from = { NULL, 64, 1024 }, to = from, odd = { NULL, 63, 1024 };
	hsa_dim3_t wide = { 100, 2, 1 }, tall = { 4, 20, 2 };
	hsa_signal_t done;

	start();
	from.base = odd.base = allocated(fine, ROOM);
	to.base = allocated(vram, ROOM);
	done = new_signal(1);
	SEE(COPY(&to, &origin, &from, &origin, &origin, gpu, hsaHostToDevice, 0, NULL, done));
	see_whether("an empty copy leaves its signal", stays(done, 1));
	TRY(COPY(NULL, &origin, &from, &origin, &box, gpu, hsaHostToDevice, 0, NULL, done));
	TRY(COPY(&to, NULL, &from, &origin, &box, gpu, hsaHostToDevice, 0, NULL, done));
	TRY(COPY(&to, &origin, &from, &origin, NULL, gpu, hsaHostToDevice, 0, NULL, done));
	TRY(COPY(&to, &origin, &odd, &origin, &box, gpu, hsaHostToDevice, 0, NULL, done));
	TRY(COPY(&to, &origin, &from, &origin, &wide, gpu, hsaHostToDevice, 0, NULL, done));
	TRY(COPY(&to, &origin, &from, &origin, &tall, gpu, hsaHostToDevice, 0, NULL, done));
	TRY(COPY(&to, &origin, &from, &origin, &box, cpu, hsaHostToDevice, 0, NULL, done));
	TRY(COPY(&to, &origin, &from, &origin, &box, JUNK(agent), hsaHostToDevice, 0, NULL, done));
	TRY(COPY(&to, &origin, &from, &origin, &box, gpu, hsaHostToHost, 0, NULL, done));
	TRY(COPY(&to, &origin, &from, &origin, &box, gpu, hsaHostToDevice, 1, NULL, done));
	TRY(COPY(&to, &origin, &from, &origin, &box, gpu, hsaHostToDevice, 0, NULL, JUNK(signal)));
}

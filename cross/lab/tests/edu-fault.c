// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * Makes QEMU's edu device read from and write to an address that the IOMMU has
 * not mapped, so that the real SMMU driver logs events for a device that is not
 * the GPU. `edu-fault --storm` goes on until it is killed.
 */
#include <err.h>
#include <fcntl.h>
#include <glob.h>
#include <libgen.h>
#include <linux/pci_regs.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define MODALIAS "pci:v00001234d000011E8"
#define UNMAPPED 0xdead000 /* the device has 28 address bits */

/* From QEMU's docs/specs/edu. The registers are indexed in 64-bit words. */
enum { SOURCE = 0x80 / 8, DESTINATION, COUNT, COMMAND };
enum { RUN = 1, TO_MEMORY = 2 };
enum { OWN_BUFFER = 0x40000 };

static bool starts_with(const char *path, const char *prefix)
{
	char text[64] = "";
	int fd = open(path, O_RDONLY);
	bool found = fd >= 0 && read(fd, text, sizeof(text) - 1) > 0 &&
		     !strncmp(text, prefix, strlen(prefix));

	close(fd);
	return found;
}

static void put(const char *path, const char *text)
{
	int fd = open(path, O_WRONLY);

	if (fd < 0 || write(fd, text, strlen(text)) < 0)
		err(1, "%s", path);
	close(fd);
}

/* Changes into the device's folder in sysfs, and returns its PCI address. */
static const char *enter_device(void)
{
	glob_t found = { 0 };

	glob("/sys/bus/pci/devices/*/modalias", 0, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		char *path = found.gl_pathv[i];

		if (starts_with(path, MODALIAS) && !chdir(dirname(path)))
			return basename(path);
	}
	errx(1, "no edu device; run the lab with --iommu --device edu");
}

/*
 * Older kernels give a device its IOMMU domain only when a driver is about to
 * probe it. No driver wants this one, but one that declines it does as well.
 */
static void attach_to_iommu(const char *address)
{
	if (access("iommu_group", F_OK)) {
		put("driver_override", "pcieport");
		put("/sys/bus/pci/drivers_probe", address);
		put("driver_override", "\n");
	}
	if (!starts_with("iommu_group/type", "DMA"))
		errx(1, "no IOMMU translates for %s; run the lab with --iommu", address);
}

static volatile uint64_t *enable_device(void)
{
	uint16_t command = PCI_COMMAND_MEMORY | PCI_COMMAND_MASTER;
	int config = open("config", O_WRONLY), bar = open("resource0", O_RDWR);
	void *registers;

	if (config < 0 || bar < 0 || pwrite(config, &command, sizeof(command), PCI_COMMAND) < 0)
		err(1, "cannot enable the device");
	registers = mmap(NULL, getpagesize(), PROT_READ | PROT_WRITE, MAP_SHARED, bar, 0);
	if (registers == MAP_FAILED)
		err(1, "cannot map the device");
	return registers;
}

static void wait_until_idle(volatile uint64_t *edu)
{
	while (edu[COMMAND] & RUN)
		usleep(1000);
}

/* Four bytes are one access, and so one event. The device takes 100 ms over it. */
static void transfer(volatile uint64_t *edu, uint64_t from, uint64_t to)
{
	wait_until_idle(edu);
	edu[SOURCE] = from;
	edu[DESTINATION] = to;
	edu[COUNT] = 4;
	edu[COMMAND] = RUN | (from == OWN_BUFFER ? TO_MEMORY : 0);
	wait_until_idle(edu);
}

int main(int argc, char **argv)
{
	bool storm = argc == 2 && !strcmp(argv[1], "--storm");
	volatile uint64_t *edu;
	const char *address;

	if (argc > 1 && !storm)
		errx(2, "usage: edu-fault [--storm]");
	address = enter_device();
	attach_to_iommu(address);
	edu = enable_device();

	printf("%s reads and writes the unmapped address %#x\n", address, UNMAPPED);
	fflush(stdout);
	do {
		transfer(edu, UNMAPPED, OWN_BUFFER);
		transfer(edu, OWN_BUFFER, UNMAPPED);
	} while (storm);
	/* The driver logs from a thread of its own. */
	usleep(200000);
	return 0;
}

/* What a process could leak. GTT is the whole machine's figure, so nothing else may be using the GPU. */
#pragma once

#include <dirent.h>
#include <err.h>
#include <glob.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { DESCRIPTORS, THREADS, MAPPED, GTT, VRAM, KINDS };

struct holdings {
	long of[KINDS];
};

static long count_entries(const char *path)
{
	DIR *folder = opendir(path);
	struct dirent *entry;
	long count = 0;

	if (!folder)
		err(2, "%s", path);
	while ((entry = readdir(folder)))
		count += entry->d_name[0] != '.';
	closedir(folder);
	return count;
}

static long read_number(const char *path)
{
	FILE *file = fopen(path, "r");
	long number;

	if (!file || fscanf(file, "%ld", &number) != 1)
		err(2, "%s", path);
	fclose(file);
	return number;
}

/* The machine's figure has page tables too, which the driver keeps wherever a buffer has been. */
static long vram_of_buffers(void)
{
	char pattern[64];
	glob_t files;
	long bytes = 0;

	sprintf(pattern, "/sys/class/kfd/kfd/proc/%d/vram_*", getpid());
	glob(pattern, 0, NULL, &files);
	for (size_t i = 0; i < files.gl_pathc; i++)
		bytes += read_number(files.gl_pathv[i]);
	globfree(&files);
	return bytes;
}

static struct holdings holdings(void)
{
	return (struct holdings){ {
		[DESCRIPTORS] = count_entries("/proc/self/fd"),
		[THREADS] = count_entries("/proc/self/task"),
		[MAPPED] = read_number("/proc/self/statm") * getpagesize(),
		[GTT] = read_number("/sys/class/drm/renderD128/device/mem_info_gtt_used"),
		[VRAM] = vram_of_buffers(),
	} };
}

static void print_holdings(const char *title, struct holdings held)
{
	printf("%s: %ld descriptors, %ld threads, and %ld bytes mapped, %ld of GTT and %ld of VRAM\n", title,
	       held.of[DESCRIPTORS], held.of[THREADS], held.of[MAPPED], held.of[GTT], held.of[VRAM]);
}

/* The driver frees a buffer only once it is idle. */
static struct holdings settled_holdings(void)
{
	struct holdings before, now = holdings();

	do {
		before = now;
		sleep(1);
		now = holdings();
	} while (memcmp(&before, &now, sizeof(now)));
	return now;
}

/* Whether they soon come to these figures, or else to no more than these. */
static bool comes_to(struct holdings wanted, bool exactly)
{
	for (int tries = 0; tries < 100; tries++, usleep(30000)) {
		struct holdings now = holdings();
		bool fits = true;

		for (int kind = 0; kind < KINDS; kind++)
			fits &= exactly ? now.of[kind] == wanted.of[kind] : now.of[kind] <= wanted.of[kind];
		if (fits)
			return true;
	}
	print_holdings("it holds", holdings());
	return false;
}

/*
 * Linked into probe/client with --wrap, it stands in for kfdprobe at no cost: every step may go on at
 * once, and the code object is standard input.
 */
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

ssize_t __real_read(int fd, void *to, size_t bytes);

ssize_t __wrap_send(int fd, const void *line, size_t bytes, int flags)
{
	(void)fd, (void)line, (void)flags;
	return bytes;
}

ssize_t __wrap_read(int fd, void *to, size_t bytes)
{
	struct stat code;

	(void)fd;
	if (bytes > sizeof(size_t))
		return __real_read(STDIN_FILENO, to, bytes);
	if (fstat(STDIN_FILENO, &code))
		return -1;
	memcpy(to, &code.st_size, bytes);
	return bytes;
}

/* A program to trace on a machine with no GPU. A file named kfd, in this folder, stands in. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/ptrace.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define GET_VERSION 0x80084b01
#define SET_EVENT 0x40084b0a
#define MAP 0xc0184b18
#define IS(name) (!strcmp(argv[1], name))

static int kfd;
static volatile sig_atomic_t caught;

static void set_event(int fd, uint64_t id) { ioctl(fd, SET_EVENT, &id); }
static void count_signal(int signal) { caught += signal != 0; }

static void *hundred_calls(void *id)
{
	for (int i = 0; i < 100; i++)
		set_event(kfd, (uintptr_t)id);
	return NULL;
}

static void *exec_self(void *self)
{
	execl(self, self, "inherited", NULL);
	return NULL;
}

static void say(const char *line) { dprintf(1, "%s\n", line); }

static void say_signal(int signal)
{
	dprintf(1, "SIG%s\n", signal == SIGUSR1 ? "USR1" : signal == SIGUSR2 ? "USR2" :
			      signal == SIGHUP ? "HUP" : signal == SIGINT ? "INT" : "TSTP");
	if (signal == SIGTSTP) {
		raise(SIGSTOP);
		say("awake");
	}
}

static void *elder(void *start)
{
	pthread_barrier_wait(start);
	hundred_calls((void *)1);
	exit(0);
}

static void *one_of_the_crowd(void *start)
{
	static _Atomic int calls;

	pthread_barrier_wait(start);
	while (calls++ < 20000)
		set_event(kfd, 2);
	return NULL;
}

/* Stays in the open for as long as the lease is held. */
static void *open_leased(void *unused)
{
	open("kfd", O_RDWR);
	return unused;
}

/* Runs a command for which ptrace does not know PTRACE_GET_SYSCALL_INFO. */
static int run_as_before_5_3(char **command)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_ptrace, 0, 3),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, PTRACE_GET_SYSCALL_INFO, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EIO),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog filter = { sizeof(code) / sizeof(*code), code };

	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter))
		return 1;
	return execv(*command, command);
}

int main(int argc, char **argv)
{
	uint32_t gpus[] = { 7, 9 };
	uint64_t map[] = { 0x700000001, (uintptr_t)gpus, 2 };
	long count = argc > 2 ? atol(argv[2]) : 0;
	pthread_t threads[4];
	int status;

	if (IS("inherited")) {
		set_event(100, 6);
		return 7;
	}
	if (IS("missing"))
		return open("nowhere/kfd", O_RDWR) < 0;
	kfd = open("kfd", O_RDWR | O_CREAT, 0600);

	if (IS("decode")) {
		uint64_t svm[] = { 0x1000, 0x2000, 1ull << 32, 0x42ull << 32 | 5 };
		uint32_t trap[8] = { 42, 5, 1 }, longer[] = { 3, 0, 0xff };
		uint64_t *at = mmap((void *)0x10000000, 4096, PROT_READ | PROT_WRITE,
				    MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
		map[1] = (uintptr_t)memcpy(at, gpus, sizeof(gpus));
		ioctl(kfd, MAP, map);
		map[1] = 8;
		ioctl(kfd, MAP, map);
		ioctl(kfd, GET_VERSION, 8);
		ioctl(kfd, 0xc0204b20, svm);
		ioctl(kfd, 0xc0204b26, trap);
		ioctl(kfd, 0x400c4b0a, longer);
		ioctl(kfd, 0x40044b80, longer);
		ioctl(open("renderD128", O_RDWR | O_CREAT, 0600), 0x4004640c, longer);
	} else if (IS("every")) {
		/* Every number, at many sizes, with seeded rubbish. */
		static uint32_t words[128];
		for (unsigned i = 0; i < 48 * 40; i++) {
			for (int w = 0; w < 128; w++)
				words[w] = rand() % 3 ? rand() % 16 : (uint32_t)rand() * 3;
			ioctl(kfd, 0xc0004b00 | (i < 48 ? 400 : rand() % 128) << 16 | i % 48, words);
		}
	} else if (IS("descriptors")) {
		int copy = dup(kfd);
		close(kfd);
		set_event(copy, 1);
		set_event(open("/dev/null", O_RDONLY), 2); /* reuses the number */
		ioctl(kfd, 0x4b33, &status);		   /* the console's KDGKBTYPE */
		dup2(copy, kfd);
		set_event(kfd, 3);
	} else if (IS("family")) {
		for (uintptr_t i = 0; i < 4; i++)
			pthread_create(&threads[i], NULL, hundred_calls, (void *)i);
		for (int i = 0; i < 4; i++)
			pthread_join(threads[i], NULL);
		if (!fork())
			return set_event(kfd, 5), 0;
		wait(NULL);
		dup2(kfd, 100);
		pthread_create(threads, NULL, exec_self, argv[0]);
		pause();
	} else if (IS("signals")) {
		signal(SIGRTMIN + 1, count_signal);
		signal(SIGTRAP, count_signal);
		raise(SIGRTMIN + 1);
		raise(SIGTRAP);
		pid_t child = fork();
		if (!child)
			return raise(SIGSTOP), 3;
		waitpid(child, &status, WUNTRACED);
		printf("caught %d, stopped %d, ", caught, WIFSTOPPED(status));
		usleep(50000);
		printf("stayed %d, ", !waitpid(child, &status, WNOHANG));
		kill(child, SIGCONT);
		waitpid(child, &status, 0);
		printf("exited %d\n", WEXITSTATUS(status));
		fflush(stdout);
		raise(SIGPIPE);
	} else if (IS("sleep")) {
		set_event(kfd, 1);
		printf("%d\n", getpid());
		fflush(stdout);
		pause();
	} else if (IS("count") || IS("lease")) {
		for (int *s = (int[]){ SIGUSR1, SIGUSR2, SIGHUP, SIGINT, SIGTSTP, 0 }; *s; s++)
			signal(*s, say_signal);
		if (IS("lease")) {
			close(kfd);
			signal(SIGIO, SIG_IGN);
			kfd = open("kfd", O_RDONLY);
			if (fcntl(kfd, F_SETLEASE, F_RDLCK))
				return say("no leases"), 1;
			pthread_create(threads, NULL, open_leased, NULL);
			while (fcntl(kfd, F_GETLEASE) == F_RDLCK)
				usleep(1000);
		}
		for (say("ready");;)
			pause();
	} else if (IS("old-kernel")) {
		return run_as_before_5_3(argv + 2);
	} else if (IS("parent")) {
		kill(getppid(), SIGUSR1);
		usleep(400000);
	} else if (IS("close")) {
		say("ready");
		close(1);
		pause();
	} else if (IS("crowd")) {
		pthread_barrier_t start;
		pthread_barrier_init(&start, NULL, 17);
		for (int i = 0; i < 17; i++)
			pthread_create(threads, NULL, i ? one_of_the_crowd : elder, &start);
		pause();
	} else if (IS("ioctls")) {
		while (count--)
			count % 2 ? set_event(kfd, 1) : (void)ioctl(kfd, MAP, map);
	} else if (IS("others")) {
		while (count--) {
			int fd = open("/dev/zero", O_RDONLY);
			munmap(mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 4096);
			for (int i = 0; i < 20; i++)
				if (read(fd, &status, sizeof(status)) < 0)
					return 1;
			close(fd);
		}
	}
	return 0;
}

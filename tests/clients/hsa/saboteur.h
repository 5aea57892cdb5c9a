/* Runs a function in a child, and fails one of its system calls. A seccomp listener sees all its threads'. */
#pragma once

#include <err.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define HANG_SECONDS 60

struct outcome {
	/* Whether there were enough calls for one to be failed, and whether the child then exited with 0. */
	bool struck, passed;
};

static volatile struct {
	int listener;
	bool is_armed;
} *child_says;

static void *shared(size_t bytes)
{
	return mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
}

/* The child's calls count only between these two. */
static void arm(void)
{
	child_says->is_armed = true;
}

static void disarm(void)
{
	child_says->is_armed = false;
}

static bool can_fail(int call)
{
	switch (call) {
	/* These give something back, so it would be the saboteur that leaked it. */
	case SYS_close: case SYS_munmap:
	/* With good arguments, Linux never fails these. */
	case SYS_clock_gettime: case SYS_exit: case SYS_exit_group: case SYS_futex: case SYS_getpid:
	case SYS_gettid: case SYS_rseq: case SYS_rt_sigaction: case SYS_rt_sigprocmask:
	case SYS_sched_yield: case SYS_set_robust_list:
		return false;
	default:
		return true;
	}
}

static void be_heard(void)
{
	struct sock_filter each = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF);
	struct sock_fprog filter = { 1, &each };
	int listener = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &filter);

	if (listener < 0)
		warn("seccomp");
	child_says->listener = listener;
}

/* Answers the child's next call, with an error if it is the `turn`th that counts. Says whether it was. */
static bool answer(int listener, int turn, int *count)
{
	struct seccomp_notif call = {};

	if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call))
		return false;
	struct seccomp_notif_resp reply = { .id = call.id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE };
	bool strikes = child_says->is_armed && can_fail(call.data.nr) && ++*count == turn;

	if (strikes) {
		printf("turn %d, system call %d(%#llx, %#llx): ", turn, call.data.nr, call.data.args[0], call.data.args[1]);
		fflush(stdout);
		reply.flags = 0, reply.error = -ENOMEM;
	}
	ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &reply);
	return strikes;
}

static struct outcome sabotage(void (*body)(void), int turn)
{
	time_t deadline = time(NULL) + HANG_SECONDS;
	struct outcome outcome = {};
	int count = 0, status;
	char folder[64];

	child_says = child_says ?: shared(sizeof(*child_says));
	child_says->listener = child_says->is_armed = 0;
	pid_t child = fork();
	if (child == 0) {
		be_heard();
		body();
		exit(0);
	}
	while (!child_says->listener)
		usleep(1000);
	int process = syscall(SYS_pidfd_open, child, 0);
	int listener = syscall(SYS_pidfd_getfd, process, child_says->listener, 0);
	struct pollfd news[] = { { process, POLLIN, 0 }, { listener, POLLIN, 0 } };

	if (listener < 0)
		err(2, "cannot listen to the child");
	while (poll(news, 2, 1000) >= 0 && !news[0].revents) {
		if (news[1].revents & POLLIN)
			outcome.struck |= answer(listener, turn, &count);
		if (time(NULL) > deadline) {
			puts("FAILED: it hangs");
			kill(child, SIGKILL);
			break;
		}
	}
	waitpid(child, &status, 0);
	if (WIFSIGNALED(status))
		printf("FAILED: it ends with signal %d\n", WTERMSIG(status));
	outcome.passed = status == 0;
	close(listener);
	close(process);

	/* The driver clears up later, and the next child must not be charged with this one's memory. */
	sprintf(folder, "/sys/class/kfd/kfd/proc/%d", child);
	while (!access(folder, F_OK))
		usleep(2000);
	return outcome;
}

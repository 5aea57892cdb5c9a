/* Set-user-ID root, it runs a command as sudo does: as a child, with root's groups and few variables. */
#include <grp.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int count, char **words)
{
	char user[32], *variables[] = {"HOME=/root", "PATH=/usr/local/bin:/usr/bin", user, NULL};
	int status;

	snprintf(user, sizeof(user), "SUDO_UID=%d", getuid());
	if (count < 2 || setuid(0) || setgid(0) || setgroups(0, NULL))
		return 125;
	if (!fork()) {
		execve(words[1], words + 1, variables);
		return 127;
	}
	return wait(&status) > 0 && WIFEXITED(status) ? WEXITSTATUS(status) : 125;
}

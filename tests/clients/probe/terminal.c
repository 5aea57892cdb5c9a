/* usage: terminal LINE COMMAND... Standard input and error are a terminal, on which LINE is typed. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int count, char **words)
{
	int master = posix_openpt(O_RDWR | O_NOCTTY), terminal, status;
	char shown[256];
	ssize_t bytes;

	if (count < 3 || unlockpt(master) || (terminal = open(ptsname(master), O_RDWR | O_NOCTTY)) < 0)
		return 125;
	dprintf(master, "%s\n", words[1]);
	if (!fork()) {
		dup2(terminal, STDIN_FILENO);
		dup2(terminal, STDERR_FILENO);
		execvp(words[2], words + 2);
		return 127;
	}
	close(terminal);
	while ((bytes = read(master, shown, sizeof(shown))) > 0)
		fwrite(shown, 1, bytes, stderr);
	return wait(&status) > 0 && WIFEXITED(status) ? WEXITSTATUS(status) : 125;
}

// Runs the checks that the command line names. With no names, it runs the usual ones.

int main(int argc, char **argv)
{
	setlinebuf(stdout);
	for (const Check &check : checks) {
		auto is_named = [&](const char *name) { return !strcmp(name, check.name); };

		if (argc == 1 ? !check.is_usual : std::none_of(argv + 1, argv + argc, is_named))
			continue;
		int before = failures;
		check.run();
		HIP(hipDeviceSynchronize());
		printf("%s: %s\n", failures == before ? "ok" : "FAILED", check.name);
	}
	printf("%d failed\n", failures);
	return failures != 0;
}

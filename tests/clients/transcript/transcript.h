/* What the programs share that print `NAME<tab>VALUE` lines, so that two libraries can be compared. */
#ifndef TRANSCRIPT_H
#define TRANSCRIPT_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define COUNT(array) (sizeof(array) / sizeof(*(array)))
#define KIB (1ULL << 10)
#define MIB (1ULL << 20)
#define GIB (1ULL << 30)

/* Each program defines these. The prefix is left out of names, and 0 is the status of success. */
extern const char function_prefix[];
const char *status_name(int status);

extern size_t page;

/* Observations that share a process. One that is about our library alone runs only on request. */
struct group {
	void (*body)(void);
	const char *name;
	bool on_request;
};

/* Stands for a group's function header. The linker gathers the groups for main.c. */
#define GROUP(function, ...)                                                           \
	static void function(void);                                                    \
	static struct group function##_group __attribute__((used, section("groups"))) = \
		{ .body = function, .name = __VA_ARGS__ };                             \
	static void function(void)

/* Reports a call's status under the call's own text, and is true if it succeeded. */
#define SEE(call) see_status(#call, call)
/* The same for a call that may crash: it is made in a child after `setup`, unless that is NULL. */
#define SEE_APART(setup, call)                              \
	do {                                                \
		void (*prepare)(void) = setup;              \
		if (!prepare || go_apart(prepare, #call)) { \
			see_status(#call, call);            \
			if (prepare)                        \
				leave();                    \
		}                                           \
	} while (0)
/*
 * The same for one of many calls with bad arguments. They share a process until one of them crashes,
 * hangs or succeeds. Then the group starts again, in silence and without those already tried.
 */
#define TRY(call) (take_turn(#call) ? end_turn(see_status(#call, call)) : (void)0)
/* A step that the rest of the group cannot do without. */
#define NEED(call) need(#call, call)
#define SEE_FIELD(object, field) see(#field, "%#llx", (unsigned long long)(object).field)

/* Goes before the names that follow. */
void topic(const char *format, ...) __attribute__((format(printf, 1, 2)));
void see(const char *name, const char *format, ...) __attribute__((format(printf, 2, 3)));
bool see_status(const char *call, int status);
void see_whether(const char *name, bool holds);
/* Prints BROKEN unless it holds. That fails the check, even if the other library does the same. */
bool must(const char *name, bool holds);
void need(const char *call, int status);
const char *in_pages(uint64_t bytes);
bool go_apart(void (*setup)(void), const char *call);
/* Whether to do what TRY does, up to end_turn(). `spoiled` asks for a new process. */
bool take_turn(const char *name);
void end_turn(bool spoiled);
/* Runs `body` in a child, and reports how that ended. */
void see_child(const char *name, void (*body)(void));
bool run_group(const char *name, void (*body)(void));
_Noreturn void leave(void);

#endif

/*
 * The program that the `hsa` and `hip` stages run, and `run`'s trial. A static kfdprobe cannot load a
 * library, so it carries this one, which needs only the C library. The other end of what it says is in
 * src/collect/worker/runtime/dialogue.rs and src/collect/preload/trial.rs.
 */
#include <stddef.h>
#include <stdint.h>

/* The kernel in kernels/store_index.cl gets a whole wave's words, and should write the first 16. */
#define THREADS 16
#define WORDS 64
#define UNTOUCHED 0xccccccccu

/* A function of the runtime's, found as the loader would find it for a program. */
#define FIND(name) ((__typeof__(&name))find(#name))
void *find(const char *name);

/* Each of these ends the program if the runtime gives an error. */
#define ASK(name, ...) check(#name, FIND(name)(__VA_ARGS__))
/* A step may load or compile code for as long as a slow board needs. */
#define STEP(name, ...) (announce("step", #name), ASK(name, __VA_ARGS__))
/* This one only waits for the GPU. */
#define WAIT(name, ...) (announce("wait", #name), ASK(name, __VA_ARGS__))

/* The GPU to try, as KFD's topology gives it. */
extern uint32_t pci_domain, pci_location;
/* How the runtime in use words a status. */
extern const char *(*status_name)(int status);

__attribute__((format(printf, 1, 2))) void say(const char *format, ...);
_Noreturn void stop(void);
/* Returns once the step is in the journal. */
void announce(const char *kind, const char *step);
void check(const char *function, int status);
/* The kernel's code object for this chip. */
void *code_for(const char *chip, size_t *bytes);
/* `what` has left `found`, where the first `stored` words should be their index. */
void compare(const char *what, const uint32_t found[WORDS], uint32_t stored);

/* The name by which ROCr knows the GPU, which an override changes. */
const char *find_gpu(void);
void try_queue(void);
void try_hsa(void);
void try_hip(void);

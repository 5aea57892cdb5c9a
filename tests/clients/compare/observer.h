/* Prints what a runtime has told the driver and left in memory, as lines of "field<TAB>value". */
#include <stdint.h>

void observe_image(const char *name, uint64_t address, const void *contents, uint64_t bytes);
/* A queue is named by the address of its read index. */
void observe_queue(uint64_t read_index);
void observe_dispatch(const char *name, uint64_t read_index, uint64_t image);
void observe_process(void);

/* The kfd_ioctl.h of AMD's thunk includes this for the integer types alone. */
#include <linux/types.h>

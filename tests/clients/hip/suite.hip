// HIP kernels against the CPU, for tests/suites/hip.rs to run in the lab:
//
//   suite [CHECK...]
//
// With no names it runs each check that works on any machine and leaves the process alive. They are
// one file to the compiler and one process to HIP, since both take long to start.
#include "common.h"

#include "arithmetic.h"
#include "faults.h"
#include "groups.h"
#include "instructions.h"
#include "runtime.h"
#include "single.h"

#include "main.h"

// HIP's API as programs use it, against the CPU. suite.hip is about kernels, and this is about the
// runtime under them.
//
//   api [CHECK...]
//
// With no names it runs each check that is quick and works on any machine. It loads module.hip's
// code object, from a file named `module` beside itself.
#include "common.h"

#include "api/words.h"

#include "api/allocation.h"
#include "api/code.h"
#include "api/copies.h"
#include "api/streams.h"
#include "api/threads.h"
// The last of these resets the device.
#include "api/process.h"

#include "main.h"

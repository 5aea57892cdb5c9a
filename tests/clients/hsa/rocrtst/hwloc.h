/* rocrtst asks for PCI devices with a flag of hwloc 1. In hwloc 2 that is a filter. */
#pragma once
#include_next <hwloc.h>

#define hwloc_topology_set_flags(topology, flags) \
	hwloc_topology_set_io_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_IMPORTANT)

#pragma once

#include <cstdint>

// These functions report the resources that this process may use, and those that it is using. They
// respect the limits of a container or a systemd unit.

namespace belfry {

uint64_t UsableCpus();
uint64_t UsableMemoryBytes();
uint64_t UsableFiles();

uint64_t ResidentBytes();
// Returns the size of the kernel's socket buffers if they count against the memory limit, and 0
// otherwise.
uint64_t SocketBufferBytes();
uint64_t OpenFiles();

// Lifts the soft limit on open files to the hard one.
void RaiseFileLimit();

}  // namespace belfry

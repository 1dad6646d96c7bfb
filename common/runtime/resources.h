#pragma once

#include <cstdint>

// What this process may use, and does. The limits of a container or a systemd unit count.

namespace belfry {

uint64_t UsableCpus();
uint64_t UsableMemoryBytes();
uint64_t UsableFiles();

uint64_t ResidentBytes();
// The kernel's buffers for sockets, where they count against the memory limit. Otherwise 0.
uint64_t SocketBufferBytes();
uint64_t OpenFiles();

// Lifts the soft limit on open files to the hard one.
void RaiseFileLimit();

}  // namespace belfry

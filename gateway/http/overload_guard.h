#pragma once

#include <atomic>
#include <cstdint>

#include "common/net/net.h"
#include "common/runtime/metrics.h"

namespace belfry {

// Decides when a gateway that is near its limit of open files or of memory must refuse new clients,
// in order to keep serving those that it has. It counts and logs what it refuses. Thread-safe.
class OverloadGuard {
 public:
  enum class FileSupply : uint8_t {
    kPlenty,
    kShort,     // Answer one request, which must not open a socket.
    kReserved,  // Hang up at once. The link and the probes need what is left.
  };

  OverloadGuard(uint64_t max_memory_bytes, Metrics& metrics);

  // Returns how many file descriptors are left now that `accepted` has taken one.
  FileSupply FilesAfter(TcpSocket& accepted);
  // Returns whether to refuse a request that would open a socket. `short_of_files` says whether its
  // connection was accepted with kShort.
  bool RefusesSocket(bool short_of_files);

 private:
  uint64_t max_files_;
  uint64_t max_memory_bytes_;
  Counter& refused_for_files_;
  Counter& refused_for_memory_;
  std::atomic<Time> next_memory_check_ = Time::min();
  std::atomic<bool> memory_short_ = false;
  std::atomic<Time> next_warning_ = Time::min();
};

}  // namespace belfry

#pragma once

#include <atomic>
#include <cstdint>
#include <string_view>

#include "common/runtime/metrics.h"
#include "common/net/net.h"

namespace belfry {

// Says when a gateway must turn newcomers away to keep serving the sockets that it has. For any
// thread.
class Overload {
 public:
  enum class Files : uint8_t {
    kPlenty,
    kShort,     // Answer one request, which must not open a socket.
    kReserved,  // Hang up at once. The link and the probes need what is left.
  };

  Overload(uint64_t max_memory_bytes, Metrics& metrics);

  // These count what they refuse.
  Files FilesAfter(TcpSocket& accepted);
  bool RefusesSocket(bool short_of_files);

 private:
  uint64_t max_files_;
  uint64_t max_memory_bytes_;
  Counter& refused_for_files_;
  Counter& refused_for_memory_;
  std::atomic<Time> next_look_ = Time::min();
  std::atomic<bool> memory_short_ = false;
  std::atomic<Time> next_warning_ = Time::min();
};

}  // namespace belfry

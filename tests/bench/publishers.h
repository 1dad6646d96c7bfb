#pragma once

#include <cstdint>
#include <memory>

#include "tests/bench/workload.h"

namespace belfry::bench {

// A backend, speaking its peer's fastest way to publish.
class LoadPublisher {
 public:
  static std::unique_ptr<LoadPublisher> Connect(const Workload& workload);

  virtual ~LoadPublisher() = default;

  // Sends the events from `first` up to `end` as one batch. Blocks while the peer pushes back.
  virtual void Publish(uint32_t first, uint32_t end) = 0;
};

}  // namespace belfry::bench

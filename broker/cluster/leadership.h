#pragma once

#include <cstdint>

#include "absl/status/status.h"

namespace belfry {

// How well a broker is connected, best first. Gateways prefer the broker with the lowest number.
enum class BrokerHealth : uint8_t {
  kHealthy = 0,
  kLeaseLapsed = 1,
  kTransportDown = 2,
  kLeaseLapsedAndTransportDown = 3,
};

// What a broker's lease on the database allows it to do. This base class serves a broker without a
// database, which may always do everything. It belongs to the broker's loop.
class Leadership {
 public:
  virtual ~Leadership() = default;

  // Unavailable, with the reason, while this broker must take no call and deliver no event. Any
  // thread may call this one.
  virtual absl::Status Readiness() const { return absl::OkStatus(); }
  // Whether this broker does the work that only one broker may do, such as reading the outbox.
  virtual bool is_leader() const { return true; }
  virtual BrokerHealth health() const { return BrokerHealth::kHealthy; }
};

}  // namespace belfry

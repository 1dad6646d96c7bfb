#pragma once

#include <cstdint>
#include <string_view>

namespace belfry {

// Every way in which a socket ends.
enum class CloseReason : uint8_t {
  kClientClosed,
  kConnectionLost,
  kProtocolError,
  kMessageTooBig,
  kKeepaliveTimeout,
  kWriteTimeout,
  kSlowConsumer,
  kShed,
  kBrokerLost,
  kBrokerUnavailable,
  kTokenExpired,
  kRemoved,
  kShutdown,  // This must stay last, since it gives the number of reasons.
};

struct CloseInfo {
  std::string_view name;  // The word in the Close frame, the metric and the report to the broker.
  uint16_t code;          // The close code, or 0 if the session sends the client none.
};

constexpr CloseInfo Describe(CloseReason reason) {
  switch (reason) {
    case CloseReason::kClientClosed:
      return {"client_closed", 0};
    case CloseReason::kConnectionLost:
      return {"connection_lost", 0};
    case CloseReason::kProtocolError:
      return {"protocol_error", 0};
    case CloseReason::kMessageTooBig:
      return {"message_too_big", 0};
    case CloseReason::kKeepaliveTimeout:
      return {"keepalive_timeout", 0};
    case CloseReason::kWriteTimeout:
      return {"write_timeout", 0};
    case CloseReason::kSlowConsumer:
      return {"slow_consumer", 1013};
    case CloseReason::kShed:
      return {"shed", 0};
    case CloseReason::kBrokerLost:
      return {"broker_lost", 1012};
    case CloseReason::kBrokerUnavailable:
      return {"broker_unavailable", 1013};
    case CloseReason::kTokenExpired:
      return {"token_expired", 4001};
    case CloseReason::kRemoved:
      return {"removed", 4003};
    case CloseReason::kShutdown:
      break;
  }
  return {"shutdown", 1012};
}

}  // namespace belfry

#pragma once

#include <array>
#include <atomic>
#include <string>

#include "common/net/http_server.h"
#include "common/runtime/metrics.h"

namespace belfry {

// Counts HTTP responses by status. A status gets its time series when it first occurs. Thread-safe.
class ResponseCounter {
 public:
  explicit ResponseCounter(Metrics& metrics) : metrics_(metrics) {}

  void Count(http::status status) {
    const auto code = static_cast<size_t>(status);
    std::atomic<Counter*>& counter = by_status_.at(code);
    // Two threads may both register the counter, and then both get the same one.
    if (counter.load() == nullptr) {
      counter = &metrics_.AddCounter("belfry_gateway_http_responses_total",
                                     "Those that open a socket aside.",
                                     {{"status", std::to_string(code)}});
    }
    counter.load()->Increment();
  }

 private:
  Metrics& metrics_;
  std::array<std::atomic<Counter*>, 600> by_status_{};
};

}  // namespace belfry

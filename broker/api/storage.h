#pragma once

#include <string>

#include "broker/db/lease.h"

namespace belfry {

// What a broker has if DATABASE_URL is set.
struct Storage {
  Storage(const std::string& url, Loop& loop, std::string broker_name)
      : lease(url, loop, std::move(broker_name)), access(url, loop, 4) {}

  // After the loop has stopped. No write is under way when the next broker takes the lease.
  void Close() {
    access.Stop();
    lease.Release();
  }

  Lease lease;
  Database access;  // For changes to who may listen.
};

inline absl::Status NoStorage() {
  return absl::FailedPreconditionError("this call needs storage, and DATABASE_URL is not set");
}

}  // namespace belfry

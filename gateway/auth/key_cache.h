#pragma once

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "common/base/clock.h"
#include "gateway/auth/jws.h"

namespace belfry {

// An identity provider's keys, from its JWKS_URL. A thread fetches them at the start, every five
// minutes, and when a token names a key that is not among them, though never twice in a second.
// While the provider is down, the last keys serve for a day. Safe to share between threads.
class KeyCache {
 public:
  using Keys = std::shared_ptr<const std::vector<VerifyingKey>>;
  using Done = std::function<void(const absl::StatusOr<Keys>&)>;

  explicit KeyCache(std::string url);

  // Never null.
  Keys Cached() const;

  // An error, which says why, until a fetch has succeeded. Until then it fetches every second. A
  // later outage is no error: it reaches every gateway, and those that have keys should stay.
  absl::Status Readiness() const;

  // Calls `done`, on another thread, after a fetch that starts later than this call. A failure is
  // Unavailable.
  void Refresh(Done done);

  // Drops the callbacks that wait. None is called after this.
  void Stop();

 private:
  void Run(const std::stop_token& stop);

  const std::string url_;
  mutable std::mutex mutex_;  // Guards the four below.
  Keys keys_;
  Time fetched_at_;
  std::string last_outcome_ = "the first fetch of JWKS_URL has not ended";
  std::vector<Done> waiting_;
  std::condition_variable_any wake_;
  std::jthread thread_;
};

}  // namespace belfry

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
#include "gateway/auth/key_set.h"

namespace belfry {

// Caches an identity provider's keys. A thread fetches them at the start, every five
// minutes, and when a token names an unknown key, though never twice in a second. While the
// provider is down, the last keys stay valid for a day. Thread-safe.
class KeyCache {
 public:
  using Keys = std::shared_ptr<const KeySet>;
  using Done = std::function<void(const absl::StatusOr<Keys>&)>;

  explicit KeyCache(KeySource source);

  // Returns the keys that are valid now. The set may be empty, but the pointer is never null.
  Keys Cached() const;

  // Fails, with the cause, until one fetch has succeeded. Until then the cache tries every second.
  // A later outage is not an error, because it affects every gateway alike, and those that have
  // keys should keep serving.
  absl::Status Readiness() const;

  // Calls `done`, on another thread, after a fetch that starts later than this call. A failure is
  // Unavailable.
  void Refresh(Done done);

  // Ends the thread and drops the waiting callbacks. No callback is called after this.
  void Stop();

 private:
  void Run(const std::stop_token& stop);

  const KeySource source_;
  mutable std::mutex mutex_;  // Guards the four below.
  Keys keys_;
  Time fetched_at_;
  std::string last_outcome_ = "the first fetch has not ended";
  std::vector<Done> waiting_;
  std::condition_variable_any wake_;
  std::jthread thread_;
};

}  // namespace belfry

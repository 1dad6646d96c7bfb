#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "absl/time/time.h"
#include "broker/access/authorizer.h"
#include "common/base/clock.h"

namespace belfry {

// What one user may do with one resource, by the authorizer's latest answer. All of that user's
// subscriptions to the resource, and requests for it, share one permit. Permits keeps it up to
// date.
class Permit : public std::enable_shared_from_this<Permit> {
 public:
  // What a caller is asking about, which decides whether a check that began earlier can answer it.
  // A no from such a check never does, since a grant may have come in between.
  enum class Need : uint8_t {
    kRead,     // An earlier check will do if it allows reading.
    kWrite,    // An earlier check will do if it allows writing.
    kFresh,    // No earlier check will do.
    kRenewal,  // As kFresh. If an application's authorizer fails, the subscriptions are suspended.
  };

  Permit(std::string_view user, std::string_view resource) : user_(user), resource_(resource) {}

  const std::string& user() const { return user_; }
  const std::string& resource() const { return resource_; }

  // False before the first answer, and while the gate cannot be asked.
  bool known() const { return known_; }
  bool read() const { return read_; }
  bool write() const { return write_; }
  bool missing() const { return permission_.missing; }
  // Why it may not read, for the audit log.
  std::string_view reason() const { return reason_; }

 private:
  friend class Permits;
  friend class CheckQueue;

  enum class Stage : uint8_t { kIdle, kQueuedForRound, kQueuedForCaller, kAsked };

  struct Asker {
    std::function<void(const absl::Status&)> done;
    Need need;
    Time deadline;
    bool late;  // It came after the check began.
  };

  const std::string user_;
  const std::string resource_;
  Permission permission_;
  std::string_view reason_;
  bool known_ = false;
  bool read_ = false;
  bool write_ = false;
  bool expiring_ = false;  // Its basis has Fact::NoLaterExpiry.
  bool slow_ = false;      // Its checks are made apart from the others.
  bool presumed_ = false;  // Subscriptions rely on it before its answer, so a no is a loss.
  Stage stage_ = Stage::kIdle;
  absl::InlinedVector<uint64_t, 2> rounds_;  // The rechecks that wait for it, oldest first.
  absl::Time due_ = absl::InfiniteFuture();
  std::vector<Asker> askers_;
};

}  // namespace belfry

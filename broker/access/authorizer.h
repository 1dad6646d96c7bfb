#pragma once

#include <functional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "broker/access/fact.h"
#include "broker/hooks/hook_settings.h"

namespace belfry {

// May this user read or write this resource?
struct Question {
  std::string user;
  std::string resource;
  bool slow = false;  // See Permission::needs_slow_check.
};

// What a user may do with a resource.
struct Permission {
  static Permission Lasting(bool read, bool write) {
    const auto until = [](bool may) { return may ? absl::InfiniteFuture() : absl::InfinitePast(); };
    return {until(read), until(write)};
  }

  absl::Time read_until = absl::InfinitePast();
  absl::Time write_until = absl::InfinitePast();
  bool missing = false;  // There is no such resource.
  // While these facts hold, the user has at least this permission.
  std::vector<Fact> basis;
  absl::Status failure;  // If this question went unanswered, though others in its batch did not.
  // It went unanswered because it would have held up its batch. Ask again with Question::slow.
  bool needs_slow_check = false;
};

// Says what users may do with resources.
class Authorizer {
 public:
  static constexpr size_t kMaxBatch = kMaxHookBatch;
  static constexpr size_t kMaxCalls = kMaxHookCalls;  // Under way at a time.
  // Besides those, one call may be under way with this many slow questions, and no others.
  static constexpr size_t kMaxSlowBatch = 4;

  // One permission for each question. An error is neither a yes nor a no.
  using Done = std::function<void(absl::StatusOr<std::vector<Permission>>)>;

  virtual ~Authorizer() = default;

  // Never blocks. Calls `done` exactly once on the broker's loop, perhaps before returning.
  virtual void Check(std::vector<Question> questions, Done done) = 0;

  // Whether every change passes through this broker, so that an answer cannot go stale unnoticed.
  virtual bool changes_are_seen() const { return true; }
};

// For a broker that has no source of permissions.
class DenyAll final : public Authorizer {
 public:
  void Check(std::vector<Question> questions, Done done) override {
    done(std::vector<Permission>(questions.size(), Permission()));
  }
};

}  // namespace belfry

#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <span>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/container/btree_set.h"
#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "broker/access/authorizer.h"
#include "broker/access/check_queue.h"
#include "broker/access/fact.h"
#include "broker/access/permit.h"
#include "broker/hooks/outage_detector.h"
#include "common/base/clock.h"

namespace belfry {

// A cache of the authorizer's answers. It batches and shares checks, and checks each permit that is
// in use again when a fact that it depends on changes, or its grant expires. After a change, the
// old answer holds until that check ends. permits.cc opens with the rules.
//
// It must outlive its permits.
class Permits {
 public:
  using Handle = std::shared_ptr<Permit>;

  Permits(Authorizer& authorizer, Scheduler& scheduler)
      : authorizer_(authorizer), scheduler_(scheduler) {}

  // `callback` is called when a permit that allowed reading no longer does, or is no longer known.
  void OnLost(std::function<void(const Permit&)> callback) { on_lost_ = std::move(callback); }

  // Finds or makes the permit, without asking the authorizer. It lives while somebody holds it.
  Handle For(std::string_view user, std::string_view resource);

  // Calls `done` later, when the permit has an answer, or with the reason why it got none.
  void Ask(const Handle& permit, Permit::Need need, std::function<void(const absl::Status&)> done);

  // Announces changes that have been made. Calls `done`, if it is set, once every permit that they
  // affect has been checked again or is no longer known.
  void Recheck(std::vector<Fact> changes, std::function<void()> done = nullptr);

  // As Recheck, for these permits, which need not have been checked before. OnLost's callback is
  // called for each that does not allow reading.
  void Renew(std::span<const Handle> permits, std::function<void()> done);

  // Turns a permit into a no, without asking the authorizer or calling OnLost's callback. A check
  // that is under way for it is made again.
  void Invalidate(std::string_view user, std::string_view resource);

  // For the time during which this broker may not hear of changes. While it is suspended, no permit
  // is known and every check fails, those under way included.
  void SetSuspended(bool suspended);

 private:
  // One call to the authorizer.
  struct CheckBatch {
    std::vector<Handle> permits;
    Time start;
    bool slow = false;
    bool suspended = false;
    // What has been announced since it began: for each key, the versions and their rounds.
    absl::flat_hash_map<uint64_t, std::vector<std::pair<uint64_t, uint64_t>>> changes;
  };

  // The rechecks that one announcement of changes has caused.
  struct Round {
    size_t open = 1;  // Its permits, and its opener until that has added them all.
    std::function<void()> done;
  };

  CheckQueue& QueueFor(const Permit& permit) { return permit.slow_ ? slow_queue_ : queue_; }
  void Enqueue(const Handle& permit);
  void StartBatchesSoon();
  void StartBatches();
  // Starts one call to the authorizer. Returns false if there is nothing to ask.
  bool StartBatch(bool slow);
  void OnAnswers(std::list<CheckBatch>::iterator place,
                 absl::StatusOr<std::vector<Permission>> answers);
  void Receive(const Handle& permit, Permission permission, const CheckBatch& batch);
  void Fail(const Handle& permit, const absl::Status& status);
  void Notify(Permit& permit, const absl::Status& status, auto satisfied);

  void Accept(Permit& permit, Permission permission, bool known, std::string_view reason);
  void Evaluate(Permit& permit, std::string_view reason);
  void DependOn(Permit& permit, const std::vector<Fact>& facts);
  void Forget(Permit& permit);

  uint64_t OpenRound(std::function<void()> done);
  void JoinRound(const Handle& permit, uint64_t round);
  // Counts one permit of the round as done, or its opener.
  void CountDown(uint64_t round);
  // The rounds in `except` must be among its own.
  void LeaveRounds(Permit& permit, const absl::btree_set<uint64_t>& except = {});

  void SetDue(Permit& permit, absl::Time due);
  void SetTimer();
  void Expire();

  Authorizer& authorizer_;
  Scheduler& scheduler_;
  std::function<void(const Permit&)> on_lost_ = [](const Permit&) {};

  // The keys are views of each permit's own strings.
  absl::flat_hash_map<std::pair<std::string_view, std::string_view>, Permit*> permits_;
  // The key and version of each fact, and a permit that allows something and depends on it.
  absl::btree_set<std::tuple<uint64_t, uint64_t, Permit*>> dependents_;
  absl::btree_set<std::pair<absl::Time, Permit*>> due_;
  absl::Time timer_set_for_ = absl::InfiniteFuture();

  absl::flat_hash_map<uint64_t, Round> rounds_;
  uint64_t last_round_ = 0;

  CheckQueue queue_;
  CheckQueue slow_queue_;
  std::list<CheckBatch> batches_;
  OutageDetector outage_{"check permissions"};
  bool suspended_ = false;
  bool start_due_ = false;
};

}  // namespace belfry

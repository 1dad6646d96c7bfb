// The rules:
//
// 1. A permit has one check under way at most. Whoever asks while it is queued shares it.
// 2. An answer comes with the facts that it depends on. Announcing a change opens a round, which
//    checks again just the permits that depend on what has changed. They go on delivering
//    meanwhile, so somebody who has another path notices nothing. A round waits for no other round.
// 3. If a fact changes while a check that depends on it is under way, the answer is overtaken, and
//    the check is made again. The overtaken answer is used meanwhile only if the round of every
//    such change is still waiting for this permit, so that no Revoke has returned. Otherwise it is
//    thrown away, but its facts are recorded. Later changes of them then wait for the permit, so a
//    stream of changes cannot keep it from ever getting an answer.
// 4. A permit that a round waits for, and that cannot be checked, is no longer known.
// 5. A second before a permission expires it is checked again, and from then on after any change.
//    So at its end it is known to have no other path, and lapses without a question.

#include "broker/access/permits.h"

#include <algorithm>
#include <limits>

#include "common/protocol/link_terms.h"

namespace belfry {
namespace {

constexpr absl::Duration kExpiryLead = absl::Seconds(1);
// A permission ends this early, since a timer may fire a little late.
constexpr absl::Duration kExpiryMargin = absl::Milliseconds(3);

constexpr uint64_t kNoRound = 0;

// When the first of its rights that still hold will end.
absl::Time NextEnd(const Permission& permission, absl::Time now) {
  absl::Time end = absl::InfiniteFuture();
  for (const absl::Time until : {permission.read_until, permission.write_until}) {
    if (until - kExpiryMargin > now) end = std::min(end, until - kExpiryMargin);
  }
  return end;
}

}  // namespace

Permits::Handle Permits::For(std::string_view user, std::string_view resource) {
  if (const auto found = permits_.find({user, resource}); found != permits_.end()) {
    return found->second->shared_from_this();
  }
  Handle permit(new Permit(user, resource), [this](Permit* unused) {
    Forget(*unused);
    permits_.erase({unused->user(), unused->resource()});
    delete unused;
  });
  permits_[{permit->user(), permit->resource()}] = permit.get();
  return permit;
}

// Asking.

void Permits::Ask(const Handle& permit, Permit::Need need,
                  std::function<void(const absl::Status&)> done) {
  permit->askers_.push_back({std::move(done), need, scheduler_.now().steady + kAnswerTime});
  permit->askers_.back().late = permit->stage_ == Permit::Stage::kAsked;
  QueueFor(*permit).Push(permit);
  StartBatchesSoon();
}

void Permits::Enqueue(const Handle& permit) {
  if (permit->rounds_.empty() && permit->askers_.empty()) return;
  if (!permit->askers_.empty()) QueueFor(*permit).Push(permit);
  for (const uint64_t round : permit->rounds_) QueueFor(*permit).PushRecheck(permit, round);
  StartBatchesSoon();
}

// Whatever else the current callback asks goes into the same batch.
void Permits::StartBatchesSoon() {
  if (std::exchange(start_due_, true)) return;
  scheduler_.After({}, [this] {
    start_due_ = false;
    StartBatches();
  });
}

void Permits::StartBatches() {
  for (const bool slow : {false, true}) {
    const size_t limit = slow ? 1 : Authorizer::kMaxCalls;
    while (std::cmp_less(std::ranges::count(batches_, slow, &CheckBatch::slow), limit) &&
           StartBatch(slow)) {
    }
  }
}

bool Permits::StartBatch(bool slow) {
  const Time now = scheduler_.now().steady;
  CheckBatch batch{.start = now, .slow = slow, .suspended = suspended_};
  std::vector<Question> questions;
  while (questions.size() < (slow ? Authorizer::kMaxSlowBatch : Authorizer::kMaxBatch)) {
    Handle permit = (slow ? slow_queue_ : queue_).Pop();
    if (!permit) break;
    Notify(*permit, absl::UnavailableError("too many checks are waiting"),
           [&](const Permit::Asker& asker) { return now >= asker.deadline; });
    if (permit->rounds_.empty() && permit->askers_.empty()) continue;
    permit->stage_ = Permit::Stage::kAsked;
    for (Permit::Asker& asker : permit->askers_) asker.late = false;
    questions.push_back({permit->user(), permit->resource(), slow});
    batch.permits.push_back(std::move(permit));
  }
  if (questions.empty()) return false;
  const auto place = batches_.insert(batches_.end(), std::move(batch));
  const Authorizer::Done on_answers = std::bind_front(&Permits::OnAnswers, this, place);
  suspended_ ? on_answers(std::vector<Permission>())
             : authorizer_.Check(std::move(questions), on_answers);
  return true;
}

void Permits::OnAnswers(std::list<CheckBatch>::iterator place,
                        absl::StatusOr<std::vector<Permission>> answers) {
  const Time now = scheduler_.now().steady;
  if (place->suspended) answers = absl::UnavailableError("this broker's lease has run out");
  for (size_t i = 0; i < place->permits.size(); ++i) {
    const Handle& permit = place->permits[i];
    const absl::Status failure = answers.ok() ? (*answers)[i].failure : answers.status();
    failure.ok() ? Receive(permit, std::move((*answers)[i]), *place) : Fail(permit, failure);
    permit->stage_ = Permit::Stage::kIdle;
    Enqueue(permit);
  }
  if (outage_.OnCallEnded(answers.status(), place->start, now)) {
    while (const Handle permit = (place->slow ? slow_queue_ : queue_).Pop()) {
      Fail(permit, answers.status());
    }
  }
  batches_.erase(place);
  StartBatchesSoon();
}

void Permits::Receive(const Handle& permit, Permission permission, const CheckBatch& batch) {
  if (permission.needs_slow_check) {
    permit->slow_ = true;
    return;
  }
  const absl::Time now = scheduler_.now().wall;
  const bool expiring = NextEnd(permission, now) - now <= kExpiryLead;
  if (expiring) permission.basis.push_back(Fact::NoLaterExpiry());
  for (const std::string_view user : {std::string_view(permit->user()), {}}) {
    permission.basis.push_back(Fact::Scope(user, permit->resource()));
    permission.basis.push_back(Fact::Scope(user, {}));
  }
  absl::btree_set<uint64_t> overtaken_by;
  for (const Fact& fact : permission.basis) {
    const auto changed = batch.changes.find(fact.key);
    if (changed == batch.changes.end()) continue;
    for (const auto& [version, round] : changed->second) {
      if (version != fact.version) overtaken_by.insert(round);
    }
  }
  if (!std::ranges::includes(permit->rounds_, overtaken_by)) {
    return DependOn(*permit, permission.basis);
  }

  const std::string_view reason = permission.missing ? "no_such_resource" : "no_read";
  permit->expiring_ = expiring;
  Accept(*permit, std::move(permission), /*known=*/true, reason);
  LeaveRounds(*permit, /*except=*/overtaken_by);
  Notify(*permit, absl::OkStatus(), [&](const Permit::Asker& asker) {
    return !asker.late || (asker.need == Permit::Need::kRead && permit->read()) ||
           (asker.need == Permit::Need::kWrite && permit->write());
  });
}

void Permits::Fail(const Handle& permit, const absl::Status& status) {
  const bool renewing =
      !authorizer_.changes_are_seen() &&
      std::ranges::count(permit->askers_, Permit::Need::kRenewal, &Permit::Asker::need) > 0;
  if (!permit->rounds_.empty() || renewing) Accept(*permit, {}, /*known=*/false, "unavailable");
  LeaveRounds(*permit);
  Notify(*permit, status, [](const Permit::Asker&) { return true; });
}

void Permits::Notify(Permit& permit, const absl::Status& status, auto satisfied) {
  std::vector<Permit::Asker> leaving;
  for (Permit::Asker& asker : std::exchange(permit.askers_, {})) {
    (satisfied(asker) ? leaving : permit.askers_).push_back(std::move(asker));
  }
  for (const Permit::Asker& asker : leaving) asker.done(status);
}

// What a permit says.

void Permits::Accept(Permit& permit, Permission permission, bool known, std::string_view reason) {
  // Most rechecks change nothing, and indexing the facts again would be half of their cost.
  const auto same = [](Fact a, Fact b) { return a.key == b.key && a.version == b.version; };
  if (!std::ranges::equal(permission.basis, permit.permission_.basis, same)) {
    Forget(permit);
    permit.permission_.basis.reserve(permission.basis.size());
    DependOn(permit, permission.basis);
  }
  permission.basis = std::move(permit.permission_.basis);
  permit.permission_ = std::move(permission);
  permit.known_ = known;
  Evaluate(permit, reason);
}

void Permits::Evaluate(Permit& permit, std::string_view reason) {
  const absl::Time now = scheduler_.now().wall;
  const bool could_read = std::exchange(permit.presumed_, false) || permit.read_;
  permit.read_ = permit.permission_.read_until - kExpiryMargin > now;
  permit.write_ = permit.permission_.write_until - kExpiryMargin > now;
  permit.reason_ = reason;
  if (!permit.read_ && !permit.write_) Forget(permit);
  const absl::Time end = NextEnd(permit.permission_, now);
  SetDue(permit, permit.expiring_ ? end : end - kExpiryLead);
  SetTimer();
  if (could_read && !permit.read_) on_lost_(permit);
}

void Permits::DependOn(Permit& permit, const std::vector<Fact>& facts) {
  for (const Fact& fact : facts) {
    if (dependents_.emplace(fact.key, fact.version, &permit).second) {
      permit.permission_.basis.push_back(fact);
    }
  }
}

void Permits::Forget(Permit& permit) {
  for (const auto [key, version] : std::exchange(permit.permission_.basis, {})) {
    dependents_.erase({key, version, &permit});
  }
  SetDue(permit, absl::InfiniteFuture());
}

// Changes.

void Permits::Recheck(std::vector<Fact> changes, std::function<void()> done) {
  const uint64_t round = OpenRound(std::move(done));
  if (!changes.empty()) changes.push_back(Fact::NoLaterExpiry().Gone());
  for (const auto [key, version] : changes) {
    for (CheckBatch& batch : batches_) batch.changes[key].emplace_back(version, round);
    for (auto next = dependents_.lower_bound({key, 0, nullptr}); next != dependents_.end();) {
      const auto [found_key, found_version, permit] = *next++;
      if (found_key != key) break;
      if (found_version == version) {
        // Skips, at one stroke, all that depend on the fact as it still stands.
        if (version == std::numeric_limits<uint64_t>::max()) break;
        next = dependents_.lower_bound({key, version + 1, nullptr});
      } else {
        JoinRound(permit->shared_from_this(), round);
      }
    }
  }
  CountDown(round);
}

void Permits::Renew(std::span<const Handle> permits, std::function<void()> done) {
  const uint64_t round = OpenRound(std::move(done));
  for (const Handle& permit : permits) {
    permit->presumed_ = true;
    JoinRound(permit, round);
  }
  CountDown(round);
}

void Permits::Invalidate(std::string_view user, std::string_view resource) {
  const auto found = permits_.find({user, resource});
  if (found == permits_.end()) return;
  const auto [key, version] = Fact::Scope(user, resource).Gone();
  for (CheckBatch& batch : batches_) batch.changes[key].emplace_back(version, kNoRound);
  Permit& permit = *found->second;
  permit.read_ = false;
  Accept(permit, {}, /*known=*/true, "authz_changed");
  LeaveRounds(permit);
}

void Permits::SetSuspended(bool suspended) {
  suspended_ = suspended;
  if (!suspended) return;
  for (CheckBatch& batch : batches_) batch.suspended = true;
  std::vector<Handle> all;
  all.reserve(permits_.size());
  for (const auto& [names, permit] : permits_) all.push_back(permit->shared_from_this());
  for (const Handle& permit : all) Accept(*permit, {}, /*known=*/false, "unavailable");
}

uint64_t Permits::OpenRound(std::function<void()> done) {
  rounds_[++last_round_].done = std::move(done);
  return last_round_;
}

// `round` must be the newest.
void Permits::JoinRound(const Handle& permit, uint64_t round) {
  if (!permit->rounds_.empty() && permit->rounds_.back() == round) return;
  permit->rounds_.push_back(round);
  ++rounds_.at(round).open;
  QueueFor(*permit).PushRecheck(permit, round);
  StartBatchesSoon();
}

void Permits::CountDown(uint64_t round) {
  const auto found = rounds_.find(round);
  if (--found->second.open > 0) return;
  if (found->second.done) scheduler_.After({}, std::move(found->second.done));
  rounds_.erase(found);
}

void Permits::LeaveRounds(Permit& permit, const absl::btree_set<uint64_t>& except) {
  for (const uint64_t round : permit.rounds_) {
    if (!except.contains(round)) CountDown(round);
  }
  permit.rounds_.assign(except.begin(), except.end());
}

// Expiry.

void Permits::SetDue(Permit& permit, absl::Time due) {
  if (permit.due_ != absl::InfiniteFuture()) due_.erase({permit.due_, &permit});
  permit.due_ = due;
  if (due != absl::InfiniteFuture()) due_.emplace(due, &permit);
}

void Permits::SetTimer() {
  if (due_.empty()) return;
  const absl::Time now = scheduler_.now().wall;
  // Never long, since the wall clock may be set.
  const absl::Time moment = std::clamp(due_.begin()->first, now, now + kExpiryLead);
  if (moment >= timer_set_for_) return;
  timer_set_for_ = moment;
  scheduler_.After(absl::ToChronoNanoseconds(moment - now), [this, moment] {
    if (timer_set_for_ == moment) Expire();
  });
}

void Permits::Expire() {
  timer_set_for_ = absl::InfiniteFuture();
  const absl::Time now = scheduler_.now().wall;
  const uint64_t round = OpenRound(nullptr);
  while (!due_.empty() && due_.begin()->first <= now) {
    const Handle permit = due_.begin()->second->shared_from_this();
    // As seen from just before it was due, so that an end which has passed still counts.
    const absl::Time end = NextEnd(permit->permission_, permit->due_ - absl::Nanoseconds(1));
    if (permit->expiring_) {
      Evaluate(*permit, "grant_expired");
    } else if (now >= end) {
      Accept(*permit, {}, /*known=*/false, "unavailable");
    } else {
      SetDue(*permit, end);
      JoinRound(permit, round);
    }
  }
  CountDown(round);
  SetTimer();
}

}  // namespace belfry

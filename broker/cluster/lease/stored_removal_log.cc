// The rules:
//
// 1. A removal is logged by the transaction that makes it. Its broker applies it at once, and every
//    other when it next reads the log: five times a second, and whenever a peer says so. A broker
//    whose lease admits no other has nobody to tell, and writes nothing.
// 2. A broker says how far it has applied the log in its lease's row, and to its peers.
// 3. A caller waits for every broker whose lease was live at a reading begun after the commit,
//    until that broker has applied the removal, or a later reading finds its lease expired.
// 4. A broker's lease ends sooner by its own clock than by the database's. Its log is then not
//    current, and it trusts no permit. The log is current again once a reading that began under a
//    renewed lease has reached the end.
// 5. Taking a lease locks the log. So a removal either precedes all that the new broker reads, or
//    its caller finds the new lease.
// 6. A reading first checks that the database has not been rewound, which means that a failover or
//    a restore has lost commits. If it has, the lease is lost and the callers who wait fail. Other
//    brokers' leases may then look expired while their holders still count on them. So for one
//    lease duration, rule 3 waits for every broker that is known, from a reading or as a peer. No
//    number is given out twice, so a report from before covers no removal from after.

#include "broker/cluster/lease/stored_removal_log.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <functional>
#include <memory>
#include <optional>
#include <utility>

namespace belfry {
namespace {

// A caller waits this much beyond a lease's length. A recheck of permits fails in less.
constexpr std::chrono::seconds kExtraWait{10};
constexpr size_t kMaxReportedUnfinished = 64;

absl::Status MayBeLost() {
  return absl::UnavailableError("the database may have lost it; call again");
}

// Whether the database lacks something that this broker, which has read up to `after`, saw in it.
bool IsRewound(const LogReading& reading, uint64_t after) {
  if (reading.behind_checkpoint) return true;
  if (reading.log_end == after) return false;
  return reading.entries.empty() || reading.entries.front().previous != after;
}

}  // namespace

void StoredRemovalLog::Start(RemovalLogObserver& observer) {
  observer_ = &observer;
  peers_.OnNotice(v1::PeerItem::kReadLog, [this](BrokerId, const v1::PeerItem&) { ReadSoon(); });
  peers_.OnNotice(v1::PeerItem::kProgress, [this](BrokerId peer, const v1::PeerItem& notice) {
    OnProgress(peer, notice.progress());
  });
}

// The lease.

void StoredRemovalLog::OnLeaseTaken(uint64_t log_end) { progress_ = reported_ = {log_end}; }

void StoredRemovalLog::OnLeaseHeld(Time end) {
  const Time start = now();
  if (!std::exchange(has_held_lease_, true)) reader_.set_current(false);
  if (std::exchange(lease_end_, end) <= start) {
    first_leased_reading_ = readings_ + 1;
    ReadSoon();
  }
  if (end <= start) return;
  scheduler_.After(end - start, [this, end] {
    if (lease_end_ != end || !current_) return;
    spdlog::warn("the lease has run out, so resource topics are suspended, and tenant topics too");
    Lapse();
  });
}

void StoredRemovalLog::OnLeaseLost() {
  lease_end_ = {};
  Lapse();
  keep_others_until_ = now() + lease_.options().duration;
  for (auto& [id, progress] : others_) progress = {};
  for (const AwaitedEntries& awaited : std::exchange(awaited_, {})) awaited.done(MayBeLost());
}

void StoredRemovalLog::Lapse() {
  current_ = false;
  observer_->OnLapsed();
  reader_.set_current(false);
}

// Writing.

LogRange StoredRemovalLog::Append(Transaction& tx, const std::vector<v1::Removal>& removals) const {
  return shared() ? store_.Append(tx, removals) : LogRange();
}

void StoredRemovalLog::AppendAndAwait(const std::vector<v1::Removal>& removals, const Done& done) {
  if (!shared()) return done(absl::OkStatus());
  store_.Commit(removals, [this, done](const absl::StatusOr<LogRange>& entries) {
    entries.ok() ? AwaitApplied(*entries, done) : done(entries.status());
  });
}

void StoredRemovalLog::AwaitApplied(LogRange entries, const Done& done) {
  if (!shared()) return done(absl::OkStatus());
  if (!lease_.checkpoint()) return done(MayBeLost());
  awaited_.push_back(
      {entries, done, now() + lease_.options().duration + kExtraWait, readings_ + 1});
  v1::PeerItem notice;
  notice.set_read_log(true);
  peers_.NotifyAll(notice);
  ReadSoon();
}

void StoredRemovalLog::Prune() {
  if (leads() && shared()) store_.Prune();
}

// Reading.

void StoredRemovalLog::ReadSoon() {
  read_again_ = reading_;
  if (!reading_) Read();
}

void StoredRemovalLog::Read() {
  const std::optional<LeaseCheckpoint>& checkpoint = lease_.checkpoint();
  if (!checkpoint) return;
  reading_ = true;
  ++readings_;
  const uint64_t after = progress_.through;
  const auto on_end = [this, after,
                       losses = lease_.losses()](const absl::StatusOr<LogReading>& reading) {
    const bool stale = losses != lease_.losses();
    if (stale) {
      // The reading says nothing of the database that the lease is now held in.
    } else if (absl::IsInternal(reading.status()) || (reading.ok() && IsRewound(*reading, after))) {
      lease_.Lose();
    } else if (reading.ok()) {
      OnReading(*reading);
    } else {
      observer_->OnReadingFailed(reading.status());
    }
    ReviewAwaited();
    reading_ = false;
    if (std::exchange(read_again_, false) && (reading.ok() || stale)) Read();
  };
  store_.Read(*checkpoint, after, on_end);
}

void StoredRemovalLog::OnReading(const LogReading& reading) {
  last_good_reading_ = readings_;
  if (!reading.entries.empty()) {
    progress_.through = reading.entries.back().number;
    for (const RemovalEntry& entry : reading.entries) Apply(entry);
    ReportSoon();
  }
  const bool caught_up = progress_.through == reading.log_end;
  read_again_ |= !caught_up;
  if (!current_ && caught_up && readings_ >= first_leased_reading_ && now() < lease_end_) {
    if (first_leased_reading_ > 1)
      spdlog::info("the lease is back, and so are resource topics and tenant topics");
    current_ = true;
    reader_.set_current(true);
  }
  UpdateHolders(reading.holders);
}

void StoredRemovalLog::Apply(const RemovalEntry& entry) {
  if (entry.removals.empty()) return;
  progress_.unfinished.insert(entry.number);
  const auto left = std::make_shared<size_t>(entry.removals.size());
  for (const v1::Removal& removal : entry.removals) {
    reader_.apply(removal, [this, left, number = entry.number] {
      if (--*left > 0) return;
      progress_.unfinished.erase(number);
      ReportSoon();
    });
  }
}

void StoredRemovalLog::ReportSoon() {
  if (std::exchange(report_due_, true)) return;
  scheduler_.After({}, [this] {
    report_due_ = false;
    if (!lease_.checkpoint()) return;
    reported_ = progress_.Abridged(kMaxReportedUnfinished);
    v1::PeerItem notice;
    notice.mutable_progress()->set_through(reported_.through);
    notice.mutable_progress()->mutable_unfinished()->Add(reported_.unfinished.begin(),
                                                         reported_.unfinished.end());
    peers_.NotifyAll(notice);
  });
}

// Waiting for the other brokers.

void StoredRemovalLog::UpdateHolders(const std::vector<LeaseHolder>& holders) {
  first_holder_ = !holders.empty() && holders.front().id == self_;
  std::vector<BrokerId> leased;
  for (const auto& [id, progress] : holders) {
    if (id == self_) continue;
    others_[id].Merge(progress);
    leased.push_back(id);
  }
  if (now() < keep_others_until_) {
    // A peer that joined just before the rewind may have been in no reading yet.
    for (const BrokerId peer : peers_.List()) others_.try_emplace(peer);
  } else {
    absl::erase_if(others_,
                   [&](const auto& entry) { return std::ranges::count(leased, entry.first) == 0; });
  }
  observer_->OnLeaseHolders(leased);
}

void StoredRemovalLog::OnProgress(BrokerId peer, const v1::LogProgress& progress) {
  const auto found = others_.find(peer);
  if (found == others_.end()) return;
  found->second.Merge(
      {progress.through(), {progress.unfinished().begin(), progress.unfinished().end()}});
  ReviewAwaited();
}

void StoredRemovalLog::ReviewAwaited() {
  std::vector<std::function<void()>> answers;
  std::erase_if(awaited_, [&, time = now()](const AwaitedEntries& awaited) {
    const auto has_applied = [&](const auto& other) {
      return other.second.Covers(awaited.entries);
    };
    // The commit may have gone to a server that has since been replaced by one that lacks it.
    const bool read_back =
        awaited.first_reading <= last_good_reading_ && awaited.entries.last <= progress_.through;
    const bool applied = read_back && std::ranges::all_of(others_, has_applied);
    if (!applied && time < awaited.deadline) return false;
    answers.emplace_back(std::bind_front(
        awaited.done, applied ? absl::OkStatus()
                              : absl::UnavailableError(
                                    "another broker may not have applied it yet; call again")));
    return true;
  });
  for (const auto& answer : answers) answer();
}

}  // namespace belfry

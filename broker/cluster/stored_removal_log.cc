// The rules:
//
// 1. A removal is logged by the transaction that makes it. Its broker applies it at once, and every
//    other when it next reads the log: five times a second, and whenever a peer says so. A broker
//    whose lease admits no other has nobody to tell, and writes nothing.
// 2. A broker says how far it has applied the log in its lease's row, and to its peers.
// 3. A caller waits for every broker whose lease was live at a reading begun after the commit,
//    until that broker has applied the removal, or a later reading finds its lease expired.
// 4. A broker's lease ends sooner by its own clock than by the database's. It is then blind: it
//    knows no permit. It is current again after a reading that began under a renewed lease.
// 5. Taking a lease locks the log. So a removal either precedes all that the new broker reads, or
//    its caller finds the new lease.
// 6. A reading first checks that the database has not gone back in time. If it has, the lease is
//    lost and the callers who wait fail. The other leases may then look older than their holders
//    believe, so for the length of one, rule 3 waits for all that were known. No number is given
//    out twice, so a report from before covers no removal from after.

#include "broker/cluster/removal_log.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <charconv>

#include "absl/strings/str_replace.h"
#include "broker/access/removals.h"
#include "google/protobuf/util/json_util.h"

namespace belfry {
namespace {

namespace pb = google::protobuf;

constexpr std::chrono::milliseconds kReadEvery{200};
constexpr std::chrono::seconds kPruneEvery{10};
// Beyond a lease's length: the longest that a recheck takes to fail, with time to spare.
constexpr std::chrono::seconds kExtraPatience{10};
constexpr int kRowsPerReading = 1000;
constexpr size_t kMaxReportedUnfinished = 64;

absl::Status MayBeLost() {
  return absl::UnavailableError("the database may have lost it; call again");
}

// Adds the removal in `json`. If this release cannot read all of it, everything is checked again
// as well, which is what an empty removal does.
void AddRemoval(std::vector<std::pair<uint64_t, v1::Removal>>& removals, uint64_t number,
                const std::string& json) {
  v1::Removal& removal = removals.emplace_back(number, v1::Removal()).second;
  if (pb::util::JsonStringToMessage(json, &removal).ok()) return;
  pb::util::JsonParseOptions lenient;
  lenient.ignore_unknown_fields = true;
  if (!pb::util::JsonStringToMessage(json, &removal, lenient).ok()) removal.Clear();
  if (ChangeOf(removal)) {
    removal.Clear();
  } else {
    removals.emplace_back(number, v1::Removal());
  }
}

}  // namespace

BrokerId BrokerIdOf(std::string_view holder) {
  const std::string digits = absl::StrReplaceAll(Absl(holder), {{"-", ""}}).substr(0, 16);
  BrokerId id = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), id, 16);
  return id;
}

RemovalLog::RemovalLog(ConnectionPool& pool, Loop& loop, Bus& bus, Lease& lease, Hooks hooks)
    : loop_(loop),
      bus_(bus),
      lease_(lease),
      hooks_(std::move(hooks)),
      reader_(pool, WorkClass::kUrgent, 1),
      writer_(pool, WorkClass::kUrgent, 2) {}

// The lease.

void RemovalLog::Prepare(Transaction& tx, bool apart) {
  const uint64_t last =
      tx.Query("SELECT number FROM belfry.last_removal FOR SHARE").front().Integer(0);
  {
    const std::scoped_lock lock(mutex_);
    reported_ = {last};
  }
  Record(tx, apart);
}

LogProgress RemovalLog::reported() const {
  const std::scoped_lock lock(mutex_);
  return reported_;
}

void RemovalLog::Record(Transaction& tx, bool apart) const {
  const LogProgress progress = reported();
  tx.Query(R"(
      UPDATE belfry.lease SET applied = $2, unfinished = $3, apart = $4
      WHERE holder = $1 AND (applied, unfinished, apart) <> ($2, $3, $4))",
           lease_.options().holder, progress.through,
           std::vector(progress.unfinished.begin(), progress.unfinished.end()), apart);
}

void RemovalLog::OnLeased(Time end) {
  const Time now = Clock::now();
  if (!std::exchange(started_, true)) {
    bus_.permits.SetBlind(true);
    loop_.Every(kReadEvery, [this] { ReadSoon(); });
    loop_.Every(kPruneEvery, [this] { Prune(); });
  }
  if (lease_end_ == Time()) progress_ = reported();
  if (std::exchange(lease_end_, end) <= now) {
    first_leased_reading_ = readings_ + 1;
    ReadSoon();
  }
  if (end <= now) return;
  loop_.After(end - now, [this, end] {
    if (lease_end_ != end || !current_) return;
    spdlog::warn("the lease has run out, so resource topics are suspended");
    Lapse();
  });
}

void RemovalLog::OnLeaseLost() {
  lease_end_ = {};
  Lapse();
  keep_others_until_ = Clock::now() + lease_.options().duration;
  for (auto& [id, progress] : others_) progress = {};
  for (const Waiter& waiter : std::exchange(waiters_, {})) {
    waiter.done(MayBeLost());
  }
}

void RemovalLog::Lapse() {
  current_ = false;
  hooks_.lapsed();
  bus_.permits.SetBlind(true);
}

// Writing.

LogRange RemovalLog::Log(Transaction& tx, const std::vector<v1::Removal>& removals) const {
  if (!shared()) return {};
  std::vector<std::string> texts;
  for (const v1::Removal& removal : removals) {
    if (!pb::util::MessageToJsonString(removal, &texts.emplace_back()).ok()) {
      tx.Fail(absl::InternalError("a removal cannot be written as JSON"));
    }
  }
  const Rows logged = tx.Query(R"(
      WITH last AS (
        UPDATE belfry.last_removal SET previous = number,
          number = $3 + greatest(number, (extract(epoch FROM clock_timestamp()) * 1e6)::bigint)
        RETURNING number - $3 AS base, previous)
      INSERT INTO belfry.removals (number, previous, origin, removal)
      SELECT base + place, CASE place WHEN 1 THEN previous ELSE base + place - 1 END, $1, removal
      FROM last, unnest($2::text[]) WITH ORDINALITY AS _(removal, place)
      RETURNING (SELECT base FROM last))",
                               lease_.options().holder, texts, texts.size());
  const uint64_t base = logged.front().Integer(0);
  return {base + 1, base + texts.size()};
}

void RemovalLog::Spread(const std::vector<v1::Removal>& removals, const Replicator::Done& done) {
  if (!shared()) return done(absl::OkStatus());
  writer_.Run(
      TransactionKind::kWrite, [this, removals](Transaction& tx) { return Log(tx, removals); },
      [this, done](const absl::StatusOr<LogRange>& logged) {
        logged.ok() ? Await(*logged, done) : done(logged.status());
      });
}

void RemovalLog::Await(LogRange logged, const Replicator::Done& done) {
  if (!shared()) return done(absl::OkStatus());
  if (!lease_.checkpoint()) {
    return done(MayBeLost());
  }
  waiters_.push_back(
      {logged, done, Clock::now() + lease_.options().duration + kExtraPatience, readings_ + 1});
  v1::PeerItem item;
  item.set_read_log(true);
  hooks_.broadcast(item);
  ReadSoon();
}

// A broker that has been away for an hour finds its row gone, and takes the lease again.
void RemovalLog::Prune() {
  if (!leads() || !shared()) return;
  const auto prune = [](Transaction& tx) {
    tx.Query("DELETE FROM belfry.lease WHERE expires_at < now() - interval '1 hour'");
    tx.Query("DELETE FROM belfry.removals WHERE number <= (SELECT min(applied) FROM belfry.lease)");
  };
  writer_.Run(TransactionKind::kWrite, prune, [](const absl::Status&) {});
}

// Reading.

void RemovalLog::ReadSoon() {
  read_again_ = reading_;
  if (!reading_) Read();
}

void RemovalLog::Read() {
  const std::optional<Lease::Checkpoint>& checkpoint = lease_.checkpoint();
  if (!checkpoint) return;
  reading_ = true;
  ++readings_;
  const auto on_end = [this, losses = lease_.losses()](const absl::StatusOr<Reading>& reading) {
    const bool stale = losses != lease_.losses();
    if (stale) {
      // It says nothing of the database that the lease is now held in.
    } else if (absl::IsInternal(reading.status()) || (reading.ok() && reading->rewound)) {
      lease_.Lose();
    } else if (reading.ok()) {
      OnReading(*reading);
    } else {
      hooks_.unreadable(reading.status());
    }
    ReviewWaiters();
    reading_ = false;
    if (std::exchange(read_again_, false) && (reading.ok() || stale)) Read();
  };
  reader_.Run(
      TransactionKind::kRead,
      [this, checkpoint = *checkpoint, after = progress_.through](Transaction& tx) {
        return Fetch(tx, checkpoint, after);
      },
      on_end);
}

RemovalLog::Reading RemovalLog::Fetch(Transaction& tx, const Lease::Checkpoint& checkpoint,
                                      uint64_t after) const {
  if (!lease_.HasReached(tx, checkpoint)) return {.rewound = true};
  Reading reading;
  const Rows holders = tx.Query(R"(
      SELECT number, holder, applied, unfinished
      FROM belfry.last_removal LEFT JOIN belfry.lease ON expires_at >= clock_timestamp()
      ORDER BY apart, held_since, holder)");
  reading.last = holders.front().Integer(0);
  reading.through = after;
  for (const Rows::Row row : holders) {
    if (row.IsNull(1)) continue;
    Holder& holder = reading.holders.emplace_back(Holder{BrokerIdOf(row.Text(1))});
    holder.progress.through = row.Integer(2);
    for (const int64_t number : row.Integers(3)) holder.progress.unfinished.insert(number);
  }
  if (reading.last == after) return reading;

  const Rows rows = tx.Query(R"(
      SELECT number, previous, origin = $1, removal FROM belfry.removals
      WHERE number > $2 ORDER BY number LIMIT $3)",
                             lease_.options().holder, after, kRowsPerReading);
  if (rows.empty() || std::cmp_not_equal(rows.front().Integer(1), after)) return {.rewound = true};
  for (const Rows::Row row : rows) {
    reading.through = row.Integer(0);
    if (!row.Boolean(2)) AddRemoval(reading.removals, reading.through, std::string(row.Text(3)));
  }
  return reading;
}

void RemovalLog::OnReading(const Reading& reading) {
  last_good_reading_ = readings_;
  ApplyAll(reading);
  const bool caught_up = reading.through == reading.last;
  read_again_ |= !caught_up;
  if (!current_ && caught_up && readings_ >= first_leased_reading_ && Clock::now() < lease_end_) {
    if (first_leased_reading_ > 1) spdlog::info("the lease is back, and so are resource topics");
    current_ = true;
    bus_.permits.SetBlind(false);
  }
  UpdateHolders(reading.holders);
}

void RemovalLog::ApplyAll(const Reading& reading) {
  if (std::exchange(progress_.through, reading.through) == reading.through) return;
  for (const auto& [number, removal] : reading.removals) {
    const std::optional<Fact> change = ChangeOf(removal);
    if (!change) {
      Apply(bus_, removal, /*fresh=*/false);
      continue;
    }
    progress_.unfinished.insert(number);
    bus_.permits.Recheck({*change}, [this, finished = number] {
      progress_.unfinished.erase(finished);
      ReportSoon();
    });
  }
  ReportSoon();
}

void RemovalLog::ReportSoon() {
  if (std::exchange(report_due_, true)) return;
  loop_.Defer([this] {
    report_due_ = false;
    if (!lease_.checkpoint()) return;
    const LogProgress report = progress_.Abridged(kMaxReportedUnfinished);
    v1::PeerItem item;
    item.mutable_progress()->set_through(report.through);
    item.mutable_progress()->mutable_unfinished()->Add(report.unfinished.begin(),
                                                       report.unfinished.end());
    hooks_.broadcast(item);
    const std::scoped_lock lock(mutex_);
    reported_ = report;
  });
}

// Waiting for the others.

void RemovalLog::UpdateHolders(const std::vector<Holder>& holders) {
  const BrokerId self = BrokerIdOf(lease_.options().holder);
  eldest_ = !holders.empty() && holders.front().id == self;
  std::vector<BrokerId> leased;
  for (const auto& [id, progress] : holders) {
    if (id == self) continue;
    others_[id].Merge(progress);
    leased.push_back(id);
  }
  if (Clock::now() >= keep_others_until_) {
    absl::erase_if(others_,
                   [&](const auto& entry) { return std::ranges::count(leased, entry.first) == 0; });
  }
  hooks_.leased(leased);
}

void RemovalLog::OnProgress(BrokerId peer, const v1::LogProgress& progress) {
  const auto found = others_.find(peer);
  if (found == others_.end()) return;
  found->second.Merge(
      {progress.through(), {progress.unfinished().begin(), progress.unfinished().end()}});
  ReviewWaiters();
}

void RemovalLog::ReviewWaiters() {
  const Time now = Clock::now();
  std::vector<std::function<void()>> answers;
  std::erase_if(waiters_, [&](const Waiter& waiter) {
    const auto has_applied = [&](const auto& other) { return other.second.Covers(waiter.logged); };
    // The commit may have gone to a server that has since been replaced by one that lacks it.
    const bool read_back =
        waiter.first_reading <= last_good_reading_ && waiter.logged.last <= progress_.through;
    const bool applied = read_back && std::ranges::all_of(others_, has_applied);
    if (!applied && now < waiter.deadline) return false;
    answers.emplace_back(std::bind_front(
        waiter.done, applied ? absl::OkStatus()
                             : absl::UnavailableError(
                                   "another broker may not have applied it yet; call again")));
    return true;
  });
  for (const auto& answer : answers) answer();
}

}  // namespace belfry

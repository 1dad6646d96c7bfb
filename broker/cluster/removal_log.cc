// The rules:
//
// 1. A removal is logged by the transaction that makes it. Its broker applies it at once, and every
//    other when it next reads the log: five times a second, and whenever a peer says so.
// 2. A broker says how far it has applied the log in its lease's row, and to its peers.
// 3. A caller waits for every broker whose lease was live at a reading begun after the commit,
//    until that broker has applied the removal, or a later reading finds its lease expired.
// 4. A broker's lease ends sooner by its own clock than by the database's. It is then blind: it
//    knows no permit. It sees again after a reading that began under a renewed lease.
// 5. Taking a lease locks the log. So a removal either precedes all that the new broker reads, or
//    its caller finds the new lease.

#include "broker/cluster/removal_log.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <charconv>

#include "absl/strings/str_replace.h"
#include "broker/bus/removals.h"
#include "google/protobuf/util/json_util.h"

namespace belfry {
namespace {

namespace pb = google::protobuf;

constexpr std::chrono::milliseconds kReadEvery{200};
constexpr std::chrono::seconds kPruneEvery{10};
// A lease's term, and the longest that a recheck takes to fail, with time to spare.
constexpr std::chrono::seconds kPatience{15};
constexpr int kRowsPerReading = 1000;

}  // namespace

BrokerId BrokerIdOf(std::string_view holder) {
  const std::string digits = absl::StrReplaceAll(Absl(holder), {{"-", ""}}).substr(0, 16);
  BrokerId id = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), id, 16);
  return id;
}

RemovalLog::RemovalLog(const DatabaseSource& source, Loop& loop, Bus& bus, std::string holder,
                       Hooks hooks)
    : loop_(loop),
      bus_(bus),
      holder_(std::move(holder)),
      hooks_(std::move(hooks)),
      reader_(source, loop, 1),
      writer_(source, loop, 2) {}

void RemovalLog::Stop() {
  reader_.Stop();
  writer_.Stop();
  waiters_.clear();
}

// The lease.

void RemovalLog::Prepare(Transaction& tx, bool apart) {
  applied_ = tx.Query("SELECT number FROM belfry.last_removal FOR SHARE").front().Integer(0);
  Record(tx, apart);
}

void RemovalLog::Record(Transaction& tx, bool apart) const {
  tx.Query(R"(
      UPDATE belfry.lease SET applied = $2, apart = $3
      WHERE holder = $1 AND (applied, apart) <> ($2, $3))",
           holder_, applied_.load(), apart);
}

void RemovalLog::OnLeased(Time end) {
  const Time now = Clock::now();
  if (readings_ == 0) {
    read_ = applied_;
    loop_.Every(kReadEvery, [this] { ReadSoon(); });
    loop_.Every(kPruneEvery, [this] { Prune(); });
  }
  if (std::exchange(lease_end_, end) <= now) {
    sight_reading_ = readings_ + 1;
    ReadSoon();
  }
  if (end <= now) return;
  loop_.After(end - now, [this, end] {
    if (lease_end_ != end || !std::exchange(sighted_, false)) return;
    spdlog::warn("the lease has run out, so resource topics are suspended");
    bus_.permits.SetBlind(true);
  });
}

// Writing.

void RemovalLog::Log(Transaction& tx, const std::vector<v1::Removal>& removals) const {
  std::vector<std::string> texts;
  for (const v1::Removal& removal : removals) {
    if (!pb::util::MessageToJsonString(removal, &texts.emplace_back()).ok()) {
      tx.Fail(absl::InternalError("a removal cannot be written as JSON"));
    }
  }
  tx.Query(R"(
      WITH last AS (UPDATE belfry.last_removal SET number = number + $3 RETURNING number)
      INSERT INTO belfry.removals (number, origin, removal)
      SELECT last.number - $3 + place, $1, removal
      FROM last, unnest($2::text[]) WITH ORDINALITY AS _(removal, place))",
           holder_, texts, texts.size());
}

void RemovalLog::Spread(const std::vector<v1::Removal>& removals, const Replicator::Done& done) {
  if (removals.empty()) return Await(done);
  writer_.Run(
      TransactionKind::kWrite, [this, removals](Transaction& tx) { Log(tx, removals); },
      [this, done](const absl::Status& status) { status.ok() ? Await(done) : done(status); });
}

void RemovalLog::Await(const Replicator::Done& done) {
  waiters_.push_back({done, Clock::now() + kPatience, readings_ + 1});
  v1::PeerItem item;
  item.set_read_log(true);
  hooks_.broadcast(item);
  ReadSoon();
}

// A broker that has been away for an hour finds its row gone, and exits.
void RemovalLog::Prune() {
  if (!leads()) return;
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
  reading_ = true;
  ++readings_;
  reader_.Run(
      TransactionKind::kRead, [this, after = read_](Transaction& tx) { return Fetch(tx, after); },
      [this](const absl::StatusOr<Reading>& reading) {
        if (reading.ok()) OnReading(*reading);
        ReviewWaiters();
        reading_ = false;
        if (std::exchange(read_again_, false) && reading.ok()) Read();
      });
}

RemovalLog::Reading RemovalLog::Fetch(Transaction& tx, uint64_t after) const {
  Reading reading;
  const Rows holders = tx.Query(R"(
      SELECT number, holder, applied
      FROM belfry.last_removal LEFT JOIN belfry.lease ON expires_at >= clock_timestamp()
      ORDER BY apart, held_since, holder)");
  reading.through = reading.last = holders.front().Integer(0);
  for (const Rows::Row row : holders) {
    if (row.IsNull(1)) continue;
    reading.holders.push_back({BrokerIdOf(row.Text(1)), static_cast<uint64_t>(row.Integer(2))});
  }
  if (reading.last <= after) return reading;

  const Rows rows = tx.Query(R"(
      SELECT number, origin = $1, removal FROM belfry.removals
      WHERE number > $2 ORDER BY number LIMIT $3)",
                             holder_, after, kRowsPerReading);
  pb::util::JsonParseOptions lenient;
  lenient.ignore_unknown_fields = true;
  for (const Rows::Row row : rows) {
    reading.through = row.Integer(0);
    if (row.Boolean(1)) continue;
    const std::string text(row.Text(2));
    if (!pb::util::JsonStringToMessage(text, &reading.removals.emplace_back(), lenient).ok()) {
      reading.removals.back() = RemovalOf(Fact::Scope({}, {}).Gone());
    }
  }
  return reading;
}

void RemovalLog::OnReading(const Reading& reading) {
  for (const v1::Removal& removal : reading.removals) Apply(bus_, removal, /*fresh=*/false);
  if (std::exchange(read_, reading.through) != reading.through) {
    bus_.permits.Recheck({}, [this, number = reading.through] {
      applied_ = number;
      v1::PeerItem item;
      item.set_applied(number);
      hooks_.broadcast(item);
    });
  }
  const bool caught_up = reading.through == reading.last;
  read_again_ |= !caught_up;
  if (!sighted_ && caught_up && readings_ >= sight_reading_ && Clock::now() < lease_end_) {
    if (sight_reading_ > 1) spdlog::info("the lease is back, and so are resource topics");
    sighted_ = true;
    bus_.permits.SetBlind(false);
  }

  const BrokerId self = BrokerIdOf(holder_);
  eldest_ = !reading.holders.empty() && reading.holders.front().id == self;
  auto known = std::exchange(others_, {});
  std::vector<BrokerId> leased;
  for (const auto [id, applied] : reading.holders) {
    if (id == self) continue;
    others_[id] = std::max(applied, known[id]);
    leased.push_back(id);
  }
  hooks_.leased(leased);
  for (Waiter& waiter : waiters_) {
    if (!waiter.number && waiter.first_reading <= readings_) waiter.number = reading.last;
  }
}

void RemovalLog::OnApplied(BrokerId peer, uint64_t number) {
  const auto found = others_.find(peer);
  if (found == others_.end()) return;
  found->second = std::max(found->second, number);
  ReviewWaiters();
}

void RemovalLog::ReviewWaiters() {
  uint64_t least = std::numeric_limits<uint64_t>::max();
  for (const auto& [id, applied] : others_) least = std::min(least, applied);
  while (!waiters_.empty()) {
    const std::optional<uint64_t> number = waiters_.front().number;
    const bool applied = number && *number <= least;
    if (!applied && Clock::now() < waiters_.front().deadline) return;
    const Replicator::Done done = std::move(waiters_.front().done);
    waiters_.pop_front();
    done(applied
             ? absl::OkStatus()
             : absl::UnavailableError("another broker may not have applied it yet; call again"));
  }
}

}  // namespace belfry

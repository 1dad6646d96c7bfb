#include "broker/inbox/notifier.h"

#include <algorithm>
#include <utility>

#include "broker/inbox/store.h"

namespace belfry {
namespace {

constexpr size_t kRowsPerBatch = 5000;
constexpr size_t kBytesPerBatch = size_t{4} << 20;

// A group's size is not known until it is read.
size_t LikelyRows(const Notice& notice) {
  return notice.users.size() + notice.groups.size() * kRowsPerBatch / 10;
}

size_t BytesHeld(const Notice& notice) {
  return 512 + notice.payload.size() + 64 * (notice.users.size() + notice.groups.size());
}

}  // namespace

void Notifier::Notify(std::vector<Notice> notices, std::function<void(const Outcomes&)> done) {
  if (notices.empty() || waiting_bytes_ >= kMaxWaitingBytes) {
    return done(Outcomes(notices.size(), absl::ResourceExhaustedError(
                                             "128 MiB of notifications wait for the database")));
  }
  const auto caller =
      std::make_shared<Caller>(Caller{Outcomes(notices.size()), notices.size(), std::move(done)});
  const bool crowd = std::ranges::any_of(notices, [](const Notice& notice) {
    return !notice.groups.empty() || notice.users.size() > kRowsPerBatch;
  });
  Lane& lane = lanes_.at(crowd ? 1 : 0);
  for (size_t index = 0; index < notices.size(); ++index) {
    if (lane.waiting.empty() || lane.waiting.back()->rows >= kRowsPerBatch ||
        lane.waiting.back()->bytes >= kBytesPerBatch) {
      lane.waiting.push_back(std::make_shared<Batch>());
    }
    Batch& batch = *lane.waiting.back();
    const size_t bytes = BytesHeld(notices[index]);
    waiting_bytes_ += bytes;
    batch.bytes += bytes;
    batch.rows += LikelyRows(notices[index]);
    batch.receipts.push_back({caller, index, bytes});
    batch.notices.push_back(std::move(notices[index]));
  }
  Pump(lane);
}

void Notifier::Pump(Lane& lane) {
  if (lane.waiting.empty() || std::exchange(lane.busy, true)) return;
  const std::shared_ptr<Batch> batch = std::move(lane.waiting.front());
  lane.waiting.pop_front();
  lane.database.Run(
      TransactionKind::kWrite,
      [this, batch](Transaction& tx) { return Store(tx, batch->notices, bus_); },
      [this, &lane, batch](const auto& created) { OnCommit(lane, *batch, created); });
}

void Notifier::OnCommit(Lane& lane, Batch& batch,
                        const absl::StatusOr<std::vector<uint32_t>>& created) {
  lane.busy = false;
  if (absl::IsInternal(created.status()) && batch.notices.size() > 1) {
    // Some row is to blame. Halving finds it.
    const std::array halves{std::make_shared<Batch>(), std::make_shared<Batch>()};
    for (size_t i = 0; i < batch.notices.size(); ++i) {
      Batch& half = *halves.at(2 * i / batch.notices.size());
      half.notices.push_back(std::move(batch.notices[i]));
      half.receipts.push_back(std::move(batch.receipts[i]));
    }
    lane.waiting.insert(lane.waiting.begin(), halves.begin(), halves.end());
    return Pump(lane);
  }
  if (absl::IsUnavailable(created.status())) {
    // They would each wait as long to learn the same.
    for (const std::shared_ptr<Batch>& behind : std::exchange(lane.waiting, {})) {
      std::ranges::move(behind->receipts, std::back_inserter(batch.receipts));
    }
  }
  Pump(lane);
  for (size_t i = 0; i < batch.receipts.size(); ++i) {
    Settle(batch.receipts[i],
           created.ok() ? absl::StatusOr<uint32_t>((*created)[i]) : created.status());
  }
}

void Notifier::Settle(const Receipt& receipt, absl::StatusOr<uint32_t> outcome) {
  waiting_bytes_ -= receipt.bytes;
  Caller& caller = *receipt.caller;
  caller.outcomes[receipt.index] = std::move(outcome);
  if (--caller.open == 0) caller.done(caller.outcomes);
}

}  // namespace belfry

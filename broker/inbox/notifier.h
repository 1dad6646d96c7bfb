#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "broker/inbox/notification_draft.h"
#include "common/base/bisector.h"

namespace belfry {

// Gathers drafts into commits: whatever arrives during one commit shares the next, whoever sent
// it. Calls that may reach a crowd have a lane of their own, so that the others need not wait for
// them.
class Notifier {
 public:
  static constexpr size_t kMaxWaitingBytes = size_t{128} << 20;

  enum class CommitLane : uint8_t { kFewRecipients, kCrowd };

  // Stores the drafts in one transaction, and later calls `done` with how many rows each has made.
  // The drafts last until then. An Internal error means that the database refused one of them.
  using Committed = std::function<void(const absl::StatusOr<std::vector<uint32_t>>&)>;
  using Commit =
      std::function<void(CommitLane, std::span<const NotificationDraft>, Committed done)>;

  // For each draft, how many rows it has made.
  using Results = std::vector<absl::StatusOr<uint32_t>>;

  explicit Notifier(Commit commit) : commit_(std::move(commit)) {}

  // Stores `drafts` in order. Each is all or nothing, and one that the database refuses fails
  // alone.
  void Notify(std::vector<NotificationDraft> drafts, std::function<void(const Results&)> done);

 private:
  struct WaitingCaller {
    Results results;
    size_t unsettled;
    std::function<void(const Results&)> done;
  };

  // Where one draft's result goes.
  struct ResultSlot {
    std::shared_ptr<WaitingCaller> caller;
    size_t index;
    size_t bytes;
  };

  // What goes in one commit, unless that fails. The two lists are in step.
  struct DraftGroup {
    std::vector<NotificationDraft> drafts;
    std::vector<ResultSlot> slots;
    size_t likely_rows = 0;
    size_t bytes = 0;
  };

  struct LaneQueue {
    std::deque<DraftGroup> waiting;
    // While `parts` is not done, the group that is being stored, and which part of it is next.
    DraftGroup current;
    Bisector parts;
  };

  LaneQueue& StateOf(CommitLane lane) { return lanes_.at(static_cast<size_t>(lane)); }
  void CommitNextGroup(CommitLane lane);
  void CommitPart(CommitLane lane);
  void OnCommitted(CommitLane lane, const absl::StatusOr<std::vector<uint32_t>>& rows);
  void Settle(const ResultSlot& slot, absl::StatusOr<uint32_t> result);

  Commit commit_;
  std::array<LaneQueue, 2> lanes_;
  size_t waiting_bytes_ = 0;
};

}  // namespace belfry

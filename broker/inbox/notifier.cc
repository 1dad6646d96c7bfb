#include "broker/inbox/notifier.h"

#include <algorithm>
#include <iterator>

namespace belfry {
namespace {

constexpr size_t kRowsPerCommit = 5000;
constexpr size_t kBytesPerCommit = size_t{4} << 20;

// A group's size is not known until it is read.
size_t LikelyRows(const NotificationDraft& draft) {
  return draft.users.size() + draft.groups.size() * kRowsPerCommit / 10;
}

size_t BytesHeld(const NotificationDraft& draft) {
  return 512 + draft.payload.size() + 64 * (draft.users.size() + draft.groups.size());
}

}  // namespace

void Notifier::Notify(std::vector<NotificationDraft> drafts,
                      std::function<void(const Results&)> done) {
  if (drafts.empty() || waiting_bytes_ >= kMaxWaitingBytes) {
    return done(Results(drafts.size(), absl::ResourceExhaustedError(
                                           "128 MiB of notifications wait for the database")));
  }
  const auto caller = std::make_shared<WaitingCaller>(
      WaitingCaller{Results(drafts.size()), drafts.size(), std::move(done)});
  const bool crowd = std::ranges::any_of(drafts, [](const NotificationDraft& draft) {
    return !draft.groups.empty() || draft.users.size() > kRowsPerCommit;
  });
  const CommitLane lane = crowd ? CommitLane::kCrowd : CommitLane::kFewRecipients;
  std::deque<DraftGroup>& waiting = StateOf(lane).waiting;
  for (size_t index = 0; index < drafts.size(); ++index) {
    if (waiting.empty() || waiting.back().likely_rows >= kRowsPerCommit ||
        waiting.back().bytes >= kBytesPerCommit) {
      waiting.emplace_back();
    }
    DraftGroup& group = waiting.back();
    const size_t bytes = BytesHeld(drafts[index]);
    waiting_bytes_ += bytes;
    group.bytes += bytes;
    group.likely_rows += LikelyRows(drafts[index]);
    group.slots.push_back({caller, index, bytes});
    group.drafts.push_back(std::move(drafts[index]));
  }
  if (StateOf(lane).parts.done()) CommitNextGroup(lane);
}

void Notifier::CommitNextGroup(CommitLane lane) {
  auto& [waiting, current, parts] = StateOf(lane);
  current = {};
  if (waiting.empty()) return;
  current = std::move(waiting.front());
  waiting.pop_front();
  parts = Bisector(current.drafts.size(), Bisector::Order::kKeepOrder);
  CommitPart(lane);
}

void Notifier::CommitPart(CommitLane lane) {
  const LaneQueue& state = StateOf(lane);
  const Bisector::Range part = state.parts.part();
  commit_(lane, std::span(state.current.drafts).subspan(part.begin, part.size()),
          std::bind_front(&Notifier::OnCommitted, this, lane));
}

void Notifier::OnCommitted(CommitLane lane, const absl::StatusOr<std::vector<uint32_t>>& rows) {
  auto& [waiting, current, parts] = StateOf(lane);
  if (absl::IsInternal(rows.status()) && parts.Split()) return CommitPart(lane);

  std::vector<ResultSlot> settled;
  const auto settle = [&settled](std::span<ResultSlot> slots) {
    std::ranges::move(slots, std::back_inserter(settled));
  };
  const Bisector::Range part = parts.part();
  if (absl::IsUnavailable(rows.status())) {
    // The drafts behind this part would each wait as long, to learn the same.
    settle(std::span(current.slots).subspan(part.begin));
    for (DraftGroup& behind : std::exchange(waiting, {})) settle(behind.slots);
    parts = {};
  } else {
    settle(std::span(current.slots).subspan(part.begin, part.size()));
    parts.Advance();
  }
  parts.done() ? CommitNextGroup(lane) : CommitPart(lane);
  for (size_t i = 0; i < settled.size(); ++i) {
    Settle(settled[i], rows.ok() ? absl::StatusOr<uint32_t>((*rows)[i]) : rows.status());
  }
}

void Notifier::Settle(const ResultSlot& slot, absl::StatusOr<uint32_t> result) {
  waiting_bytes_ -= slot.bytes;
  WaitingCaller& caller = *slot.caller;
  caller.results[slot.index] = std::move(result);
  if (--caller.unsettled == 0) caller.done(caller.results);
}

}  // namespace belfry

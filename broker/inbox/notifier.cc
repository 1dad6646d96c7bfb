#include "broker/inbox/notifier.h"

#include <algorithm>
#include <iterator>

namespace belfry {
namespace {

constexpr size_t kRowsPerCommit = 5000;
constexpr size_t kBytesPerCommit = size_t{4} << 20;

// A group's size is not known until it is read.
size_t LikelyRows(const Notice& notice) {
  return notice.users.size() + notice.groups.size() * kRowsPerCommit / 10;
}

size_t BytesHeld(const Notice& notice) {
  return 512 + notice.payload.size() + 64 * (notice.users.size() + notice.groups.size());
}

}  // namespace

void Notifier::Notify(std::vector<Notice> notices, std::function<void(const Results&)> done) {
  if (notices.empty() || waiting_bytes_ >= kMaxWaitingBytes) {
    return done(Results(notices.size(), absl::ResourceExhaustedError(
                                            "128 MiB of notifications wait for the database")));
  }
  const auto caller = std::make_shared<WaitingCaller>(
      WaitingCaller{Results(notices.size()), notices.size(), std::move(done)});
  const bool crowd = std::ranges::any_of(notices, [](const Notice& notice) {
    return !notice.groups.empty() || notice.users.size() > kRowsPerCommit;
  });
  const Lane lane = crowd ? Lane::kCrowd : Lane::kFewRecipients;
  std::deque<NoticeGroup>& waiting = StateOf(lane).waiting;
  for (size_t index = 0; index < notices.size(); ++index) {
    if (waiting.empty() || waiting.back().likely_rows >= kRowsPerCommit ||
        waiting.back().bytes >= kBytesPerCommit) {
      waiting.emplace_back();
    }
    NoticeGroup& group = waiting.back();
    const size_t bytes = BytesHeld(notices[index]);
    waiting_bytes_ += bytes;
    group.bytes += bytes;
    group.likely_rows += LikelyRows(notices[index]);
    group.slots.push_back({caller, index, bytes});
    group.notices.push_back(std::move(notices[index]));
  }
  if (StateOf(lane).parts.done()) CommitNextGroup(lane);
}

void Notifier::CommitNextGroup(Lane lane) {
  auto& [waiting, current, parts] = StateOf(lane);
  current = {};
  if (waiting.empty()) return;
  current = std::move(waiting.front());
  waiting.pop_front();
  parts = Bisector(current.notices.size(), Bisector::Order::kKeepOrder);
  CommitPart(lane);
}

void Notifier::CommitPart(Lane lane) {
  const LaneState& state = StateOf(lane);
  const Bisector::Range part = state.parts.part();
  commit_(lane, std::span(state.current.notices).subspan(part.begin, part.size()),
          std::bind_front(&Notifier::OnCommitted, this, lane));
}

void Notifier::OnCommitted(Lane lane, const absl::StatusOr<std::vector<uint32_t>>& rows) {
  auto& [waiting, current, parts] = StateOf(lane);
  if (absl::IsInternal(rows.status()) && parts.Split()) return CommitPart(lane);

  std::vector<ResultSlot> settled;
  const auto settle = [&settled](std::span<ResultSlot> slots) {
    std::ranges::move(slots, std::back_inserter(settled));
  };
  const Bisector::Range part = parts.part();
  if (absl::IsUnavailable(rows.status())) {
    // The notices behind this part would each wait as long, to learn the same.
    settle(std::span(current.slots).subspan(part.begin));
    for (NoticeGroup& behind : std::exchange(waiting, {})) settle(behind.slots);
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

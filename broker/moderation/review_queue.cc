#include "broker/moderation/review_queue.h"

#include <algorithm>
#include <utility>

#include "broker/hooks/hook_settings.h"
#include "common/protocol/link_terms.h"

namespace belfry {
namespace {

// The rest of a request's time is left for its call. Under overload, the moderator would otherwise
// review only publications whose clients are about to be told that they have failed.
constexpr Duration kMaxWait = Duration(kAnswerTime) / 2;

}  // namespace

void ReviewQueue::Submit(Submission submission, Done done) {
  const std::string user = submission.user;
  queue_.Push(user, {std::move(submission), std::move(done), scheduler_.now().steady + kMaxWait});
  StartBatchesSoon();
}

// Whatever else the current callback submits goes into the same batch.
void ReviewQueue::StartBatchesSoon() {
  if (std::exchange(start_due_, true)) return;
  scheduler_.After({}, [this] {
    start_due_ = false;
    while (calls_.size() < kMaxHookCalls && !queue_.empty()) StartBatch();
  });
}

bool ReviewQueue::HasItsShare(const std::string& user) const {
  const auto has_user = [&](const Call& call) { return call.users.contains(user); };
  return std::cmp_greater_equal(std::ranges::count_if(calls_, has_user), kMaxHookCalls / 2);
}

void ReviewQueue::StartBatch() {
  const Time now = scheduler_.now().steady;
  std::vector<Submission> batch;
  Call next_call{now};
  for (size_t bytes = 0;
       !queue_.empty() && batch.size() < kMaxHookBatch && bytes < kFullBatchBytes;) {
    Queued next = queue_.Pop();
    if (now >= next.deadline) {
      next.done({.failure = absl::UnavailableError("too many publications are waiting")});
      continue;
    }
    if (HasItsShare(next.submission.user)) {
      set_aside_.push_back(std::move(next));
      continue;
    }
    next_call.users.insert(next.submission.user);
    bytes += next.submission.data.size();
    batch.push_back(std::move(next.submission));
    next_call.callbacks.push_back(std::move(next.done));
  }
  if (batch.empty()) return;
  const auto call = calls_.insert(calls_.end(), std::move(next_call));
  moderator_->ReviewBatch(std::move(batch), std::bind_front(&ReviewQueue::OnReviews, this, call));
}

void ReviewQueue::OnReviews(std::list<Call>::iterator call,
                            const absl::StatusOr<std::vector<Review>>& reviews) {
  const auto& [start, callbacks, users] = *call;
  for (Queued& queued : std::exchange(set_aside_, {})) {
    const std::string user = queued.submission.user;
    queue_.Push(user, std::move(queued));
  }
  const Review failed{.failure = reviews.status()};
  for (size_t i = 0; i < callbacks.size(); ++i) callbacks[i](reviews.ok() ? (*reviews)[i] : failed);
  if (outage_.OnCallEnded(reviews.status(), start, scheduler_.now().steady)) {
    while (!queue_.empty()) queue_.Pop().done(failed);
  }
  calls_.erase(call);
  StartBatchesSoon();
}

}  // namespace belfry

#include "broker/moderation/review_queue.h"

#include <utility>

#include "broker/hooks/hook_settings.h"
#include "common/protocol/link_terms.h"

namespace belfry {

void ReviewQueue::Submit(Submission submission, Done done) {
  const std::string user = submission.user;
  queue_.Push(user,
              {std::move(submission), std::move(done), scheduler_.now().steady + kAnswerTime});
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

void ReviewQueue::StartBatch() {
  const Time now = scheduler_.now().steady;
  std::vector<Submission> batch;
  std::vector<Done> callbacks;
  for (size_t bytes = 0;
       !queue_.empty() && batch.size() < kMaxHookBatch && bytes < kFullBatchBytes;) {
    Queued next = queue_.Pop();
    if (now >= next.deadline) {
      next.done({.failure = absl::UnavailableError("too many publications are waiting")});
      continue;
    }
    bytes += next.submission.data.size();
    batch.push_back(std::move(next.submission));
    callbacks.push_back(std::move(next.done));
  }
  if (batch.empty()) return;
  const auto call = calls_.insert(calls_.end(), {now, std::move(callbacks)});
  moderator_->ReviewBatch(std::move(batch), std::bind_front(&ReviewQueue::OnReviews, this, call));
}

void ReviewQueue::OnReviews(std::list<Call>::iterator call,
                            const absl::StatusOr<std::vector<Review>>& reviews) {
  const auto& [start, callbacks] = *call;
  const Review failed{.failure = reviews.status()};
  for (size_t i = 0; i < callbacks.size(); ++i) callbacks[i](reviews.ok() ? (*reviews)[i] : failed);
  if (outage_.OnCallEnded(reviews.status(), start, scheduler_.now().steady)) {
    while (!queue_.empty()) queue_.Pop().done(failed);
  }
  calls_.erase(call);
  StartBatchesSoon();
}

}  // namespace belfry

#pragma once

#include <functional>
#include <list>
#include <string>
#include <vector>

#include "broker/hooks/outage_detector.h"
#include "broker/moderation/moderator.h"
#include "common/base/clock.h"
#include "common/base/fair_queue.h"
#include "common/base/text.h"

namespace belfry {

// Sends submissions to the moderator in batches, a few calls at a time. Users take turns, and none
// is in more than half of the calls, so one whose data stalls the moderator leaves it free for
// others. The queue has no limit, so the caller must have one.
class ReviewQueue {
 public:
  // A batch takes no more once its bodies come to this. It leaves room in the largest response for
  // a moderator that sends them all back, with every character escaped.
  static constexpr size_t kFullBatchBytes = size_t{128} << 10;

  using Done = std::function<void(const Review&)>;

  // `moderator` may be null, if nothing is ever submitted.
  ReviewQueue(Moderator* moderator, Scheduler& scheduler)
      : moderator_(moderator), scheduler_(scheduler) {}

  // Calls `done` later.
  void Submit(Submission submission, Done done);

 private:
  struct Queued {
    Submission submission;
    Done done;
    Time deadline;  // For its call to start.
  };

  struct Call {
    Time start;
    std::vector<Done> callbacks;
    StringSet users;
  };

  void StartBatchesSoon();
  void StartBatch();
  bool HasItsShare(const std::string& user) const;
  void OnReviews(std::list<Call>::iterator call,
                 const absl::StatusOr<std::vector<Review>>& reviews);

  Moderator* moderator_;
  Scheduler& scheduler_;
  FairQueue<std::string, Queued> queue_;
  std::vector<Queued> set_aside_;  // Until a call ends, since their users have their share.
  OutageDetector outage_{"moderate publications"};
  std::list<Call> calls_;
  bool start_due_ = false;
};

}  // namespace belfry

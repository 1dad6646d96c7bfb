#include "broker/publish/publish_pipeline.h"

#include <list>
#include <optional>
#include <utility>

namespace belfry {

// How far one source has got.
struct PublishPipeline::Progress {
  std::unique_ptr<PublishSource> source;
  // The item in hand, whose memory the next one uses again. `validity` is set until it is dealt
  // with.
  Draft draft;
  std::optional<absl::Status> validity;
  // The items before it that wait for their removals to be in force, and then to be routed.
  std::list<Draft> evicting;
};

absl::Status PublishPipeline::Submit(std::unique_ptr<PublishSource> source, size_t bytes) {
  const auto progress = std::make_shared<Progress>();
  progress->source = std::move(source);
  return Schedule(progress, bytes);
}

v1::PublishResponse PublishPipeline::PublishForClient(Draft draft, AfterReply& after_reply) {
  v1::PublishResponse response = publisher_.Estimate(draft, publisher_.ResolveRecipients(draft));
  after_reply.Add([this, draft = std::move(draft)]() mutable { Route(draft); });
  return response;
}

absl::Status PublishPipeline::Schedule(const std::shared_ptr<Progress>& progress, size_t bytes) {
  return scheduler_.Submit(bytes, [this, progress] { return Step(progress); });
}

bool PublishPipeline::Step(const std::shared_ptr<Progress>& progress) {
  PublishSource& source = *progress->source;
  for (std::list<Draft>& evicted = progress->evicting; !evicted.empty(); evicted.pop_front()) {
    if (scheduler_.blocked()) return false;
    source.OnPublished(evicted.front(), Route(evicted.front()));
  }
  if (source.abandoned()) {
    source.OnEnd(absl::CancelledError());
    return true;
  }
  if (const std::vector<v1::Removal> removals = PublishSome(*progress); !removals.empty()) {
    removals_.Enforce(removals).Then([this, progress](const absl::Status& enforced) {
      // What follows a removal must not reach those whom it has failed to evict.
      if (!enforced.ok()) return progress->source->OnEnd(enforced);
      Schedule(progress, /*bytes=*/0).IgnoreError();
    });
    return true;
  }
  if (progress->validity || source.has_next()) return false;
  source.OnEnd(absl::OkStatus());
  return true;
}

std::vector<v1::Removal> PublishPipeline::PublishSome(Progress& progress) {
  auto& [source, draft, validity, evicting] = progress;
  std::vector<v1::Removal> removals;
  for (StepBudget budget; !budget.spent() && !scheduler_.blocked(); validity.reset()) {
    if (!validity) {
      if (!source->has_next()) break;
      auto [status, bytes] = source->TakeNext(draft);
      validity = std::move(status);
      budget.SpendBytes(bytes);
    }
    if (validity->ok() && draft.removal) {
      // Consecutive removals share one wait for the other brokers.
      removals.push_back(*std::move(draft.removal));
      evicting.push_back(std::exchange(draft, {}));
      continue;
    }
    if (!removals.empty()) break;
    validity->ok() ? source->OnPublished(draft, Route(draft)) : source->OnInvalid(*validity);
    budget.SpendItem();
  }
  return removals;
}

uint32_t PublishPipeline::Route(Draft& draft) {
  return draft.topics.empty() ? 0 : publisher_.Publish(draft);
}

}  // namespace belfry

#include "broker/moderation/remote_moderator.h"

#include <fmt/format.h>
#include <utility>
#include <vector>

#include "belfry/v1/moderator.pb.h"
#include "broker/hooks/hook.h"
#include "common/base/json.h"
#include "common/rpc/wire.h"

namespace belfry {
namespace {

// Cuts at the start of a character.
std::string ShortReason(std::string_view reason) {
  reason = reason.substr(0, 1024);
  while (!IsUtf8(reason)) reason.remove_suffix(1);
  return std::string(reason);
}

struct ModeratorFormat {
  using Question = Submission;
  using Answer = Review;
  using Request = v1::ReviewBatchRequest;
  using Response = v1::ReviewBatchResponse;

  static constexpr auto kName = "the moderator";
  static constexpr auto kMethod = "/belfry.v1.Moderator/ReviewBatch";
  static constexpr auto kList = "publications";
  static constexpr auto kResultShape = "{allow: bool, data?: any, reason?: string}";

  static void Add(const Submission& submission, Request& request) {
    v1::ReviewRequest& item = *request.add_publications();
    item.set_user(submission.user);
    item.set_topic(submission.topic);
    item.set_event(submission.event);
    item.set_data(submission.data);
  }

  static Review Read(const v1::ReviewResponse& result) {
    return {result.allow(), result.data(), ShortReason(result.reason())};
  }

  static std::string ToJson(const Submission& submission) {
    return fmt::format(R"({{"user":{},"topic":{},"event":{},"data":{}}})", Quoted(submission.user),
                       Quoted(submission.topic), Quoted(submission.event), submission.data);
  }

  // Many libraries write a null for a member that is not set.
  static Review Read(simdjson::ondemand::object result) {
    Review review;
    for (simdjson::ondemand::field field : result) {
      const std::string_view name = field.unescaped_key();
      simdjson::ondemand::value value = field.value();
      if (value.type() == simdjson::ondemand::json_type::null) continue;
      if (name == "allow") review.allow = value.get_bool();
      if (name == "data") review.data = simdjson::to_json_string(value).value();
      if (name == "reason") review.reason = ShortReason(value.get_string());
    }
    return review;
  }
};

Counter& ReviewCounter(Metrics& metrics, const std::string& decision) {
  return metrics.AddCounter("belfry_broker_reviews_total",
                            "Publications that the moderator has decided on.",
                            {{"decision", decision}});
}

struct ModeratorMetrics {
  explicit ModeratorMetrics(Metrics& metrics)
      : times(metrics, "belfry_broker_moderator_seconds", "Batches that the moderator reviews."),
        allowed(ReviewCounter(metrics, "allowed")),
        rejected(ReviewCounter(metrics, "rejected")) {}

  void Record(const absl::StatusOr<std::vector<Review>>& reviews, Time start) const {
    times.Observe(reviews.ok(), start);
    if (!reviews.ok()) return;
    for (const Review& review : *reviews) {
      if (review.failure.ok()) (review.allow ? allowed : rejected).Increment();
    }
  }

  Outcomes times;
  Counter& allowed;
  Counter& rejected;
};

class RemoteModerator final : public Moderator {
 public:
  RemoteModerator(const HookSettings& settings, Loop& loop, const ModeratorMetrics& metrics)
      : hook_(settings, loop), metrics_(metrics) {}

  void ReviewBatch(std::vector<Submission> submissions, Done done) override {
    hook_.Ask(std::move(submissions))
        .Then([this, start = Clock::now(), done = std::move(done)](auto reviews) {
          metrics_.Record(reviews, start);
          done(std::move(reviews));
        });
  }

 private:
  Hook<ModeratorFormat> hook_;
  const ModeratorMetrics metrics_;
};

}  // namespace

std::unique_ptr<Moderator> NewRemoteModerator(const HookSettings& settings, Loop& loop,
                                              Metrics& metrics) {
  const ModeratorMetrics series(metrics);  // Every broker has them.
  if (settings.url.empty()) return nullptr;
  return std::make_unique<RemoteModerator>(settings, loop, series);
}

}  // namespace belfry

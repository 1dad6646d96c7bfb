#include "broker/services/publish_sources.h"

#include <algorithm>
#include <chrono>

#include "broker/services/item_errors.h"
#include "common/base/invalid_field.h"

namespace belfry {
namespace {

// A partial report is worth more than DEADLINE_EXCEEDED, so it is left some time to travel.
Time ReportDeadline(Time call_deadline) {
  const Duration left = std::max(Duration(), call_deadline - Clock::now());
  return call_deadline - std::min<Duration>(left / 5, std::chrono::milliseconds(200));
}

}  // namespace

absl::Status PublicationChecks::Check(const v1::PublishRequest& request, const CallAuth& auth,
                                      Draft& draft) const {
  if (absl::Status valid = rules.Check(request, draft); !valid.ok()) return valid;
  return guard.CheckPublication(auth, draft.topics, draft.removal ? &*draft.removal : nullptr);
}

PublishSource::Validated SinglePublication::TakeNext(Draft& draft) {
  taken_ = true;
  const std::string_view encoded = call_.request().bytes();
  v1::PublishRequest request;
  absl::Status status = call_.request().DecodeItem(encoded, checks_.rules.max_event_bytes, request);
  if (status.ok()) status = checks_.Check(request, call_.auth(), draft);
  if (request.report()) {
    draft.report = [call = call_.WithoutRequest()](const auto& report) { call.Answer(report); };
    draft.report_deadline = ReportDeadline(call_.deadline());
  }
  return {std::move(status), encoded.size()};
}

void SinglePublication::OnPublished(const Draft& draft, uint32_t subscribers) {
  if (!draft.report) call_.Answer(publisher_.Estimate(draft, subscribers));
}

PublishSource::Validated PublicationBatch::TakeNext(Draft& draft) {
  const std::string_view encoded = items_.item();
  items_.Advance();
  ++taken_;
  absl::Status status = items_.request().DecodeItem(encoded, checks_.rules.max_event_bytes, item_);
  if (status.ok()) {
    status = item_.report() ? InvalidField("report", "only Publish can give one")
                            : checks_.Check(item_, auth_, draft);
  }
  return {std::move(status), encoded.size()};
}

void PublicationBatch::OnPublished(const Draft&, uint32_t) {
  ++answered_;
  response_.set_accepted(response_.accepted() + 1);
}

void PublicationBatch::OnInvalid(const absl::Status& status) {
  AddItemError(response_, answered_++, status);
}

void PublicationBatch::OnEnd(const absl::Status& status) {
  if (absl::IsCancelled(status)) return done_(status);
  for (; !items_.done(); items_.Advance()) ++taken_;
  while (answered_ < taken_) AddItemError(response_, answered_++, status);
  done_(response_);
}

}  // namespace belfry

#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <utility>

#include "absl/status/statusor.h"
#include "belfry/v1/bus.pb.h"
#include "broker/publish/draft.h"
#include "broker/publish/publication_rules.h"
#include "broker/publish/publish_pipeline.h"
#include "broker/publish/publisher.h"
#include "broker/server/key_guard.h"
#include "broker/server/requests/batch_reader.h"
#include "broker/server/requests/encoded_request.h"
#include "broker/server/unary_call.h"

namespace belfry {

// A backend's publishing calls, as sources for the pipeline. Each keeps its request encoded, and
// decodes one publication at a time, when its turn has come.

// What judges a backend's publication: the rules for every publication, and then its caller's key.
struct PublicationChecks {
  // Overwrites `draft`.
  absl::Status Check(const v1::PublishRequest& request, const CallAuth& auth, Draft& draft) const;

  const PublicationRules& rules;
  KeyGuard& guard;
};

// One Publish.
class SinglePublication final : public PublishSource {
 public:
  using PublishCall = UnaryCall<EncodedRequest, v1::PublishResponse>;

  SinglePublication(PublishCall call, const PublicationChecks& checks, const Publisher& publisher)
      : call_(std::move(call)), checks_(checks), publisher_(publisher) {}

  bool abandoned() const override { return !taken_ && call_.abandoned(); }
  bool has_next() const override { return !taken_; }
  Validated TakeNext(Draft& draft) override;
  void OnPublished(const Draft& draft, uint32_t subscribers) override;
  void OnInvalid(const absl::Status& status) override { call_.Answer(status); }
  void OnEnd(const absl::Status& status) override {
    if (!status.ok()) call_.Answer(status);
  }

 private:
  PublishCall call_;
  PublicationChecks checks_;
  const Publisher& publisher_;
  bool taken_ = false;
};

// One PublishBatch, or one message of a PublishStream.
class PublicationBatch final : public PublishSource {
 public:
  // It fails only with Cancelled, if the batch was abandoned.
  using Done = std::function<void(const absl::StatusOr<v1::PublishBatchResponse>&)>;

  PublicationBatch(std::shared_ptr<const EncodedRequest> request, CallAuth auth,
                   const PublicationChecks& checks, std::function<bool()> abandoned, Done done)
      : items_(std::move(request)),
        auth_(std::move(auth)),
        checks_(checks),
        abandoned_(std::move(abandoned)),
        done_(std::move(done)) {}

  bool abandoned() const override { return abandoned_(); }
  bool has_next() const override { return !items_.done(); }
  Validated TakeNext(Draft& draft) override;
  void OnPublished(const Draft& draft, uint32_t subscribers) override;
  void OnInvalid(const absl::Status& status) override;
  void OnEnd(const absl::Status& status) override;

 private:
  BatchReader items_;
  CallAuth auth_;
  PublicationChecks checks_;
  std::function<bool()> abandoned_;
  Done done_;
  size_t taken_ = 0;
  size_t answered_ = 0;
  v1::PublishRequest item_;  // A member only so that its memory is used again.
  v1::PublishBatchResponse response_;
};

}  // namespace belfry

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "belfry/v1/bus.pb.h"
#include "broker/server/grpc_call.h"
#include "broker/server/method_table.h"
#include "broker/server/requests/encoded_request.h"
#include "broker/services/bus_service.h"
#include "broker/services/publish_sources.h"
#include "common/runtime/busy.h"

namespace belfry {
namespace {

// A batch is charged for the reply that it would have if every item failed.
constexpr size_t kBytesPerItemError = 64;

bool FailsAlone(const v1::ItemError& error) {
  return error.code() == grpc::StatusCode::INVALID_ARGUMENT ||
         error.code() == grpc::StatusCode::PERMISSION_DENIED;
}

// Serves one PublishStream. It reads a batch only when the last one has been published, which is
// how the broker slows a publisher down.
class PublishStream : public std::enable_shared_from_this<PublishStream> {
 public:
  PublishStream(const MethodTable& table, const PublishMethodParts& parts,
                std::shared_ptr<GrpcCall> call)
      : table_(table), parts_(parts), call_(std::move(call)) {}

  // Starts whatever can be started.
  void Advance() {
    if (!writing_ && !replies_.empty()) Write();
    if (phase_ != Phase::kPublishing && !writing_) unanswered_ = {};
    ReadOn();
    if (end_ && !writing_) call_->Finish(*end_);
  }

 private:
  enum class Phase : uint8_t { kIdle, kReading, kPublishing };

  void ReadOn() {
    constexpr size_t kMaxUnsentReplies = 16;
    if (phase_ != Phase::kIdle || end_ || replies_.size() >= kMaxUnsentReplies) return;
    phase_ = Phase::kReading;
    call_->ReadEncoded(*v1::PublishBatchRequest::descriptor(),
                       [this, self = shared_from_this()](const GrpcCall::Encoded& received) {
                         if (received.ok() && *received) return Publish(*received);
                         end_ = received.status();
                         Advance();
                       });
  }

  void Publish(const std::shared_ptr<const EncodedRequest>& batch) {
    if (call_->finished()) return;  // Its key has gone while the batch was being read.
    unanswered_ = table_.busy().Hold();
    if (absl::Status ready = table_.Readiness(); !ready.ok()) {
      end_ = std::move(ready);
      return Advance();
    }
    phase_ = Phase::kPublishing;
    const auto done = [this, self = shared_from_this()](const auto& response) {
      if (!response.ok()) return;
      replies_.push_back(response->SerializeAsString());
      if (!response->errors().empty() && !FailsAlone(*response->errors().rbegin())) {
        end_ = absl::UnavailableError("an authz_changed may not have reached every broker");
      }
      phase_ = Phase::kIdle;
      // Reading and replying both write to the backend, which must not delay the events.
      parts_.loop.Defer([self] { self->ReadOn(); });
      parts_.loop.AfterWrites([self] { self->Advance(); });
    };
    // The stream has one batch at a time, so that needs no limit of bytes.
    auto source = std::make_unique<PublicationBatch>(
        batch, call_->auth(), PublicationChecks{parts_.rules, table_.guard()},
        [call = call_] { return call->ended() || call->finished(); }, done);
    parts_.pipeline.Submit(std::move(source), /*bytes=*/0).IgnoreError();
  }

  void Write() {
    writing_ = true;
    const auto on_written = [this, self = shared_from_this()](bool ok) {
      if (!ok) return;
      writing_ = false;
      Advance();
    };
    call_->Write(std::move(replies_.front()), on_written, /*more=*/replies_.size() > 1);
    replies_.pop_front();
  }

  const MethodTable& table_;
  PublishMethodParts parts_;
  std::shared_ptr<GrpcCall> call_;
  std::deque<std::string> replies_;
  Phase phase_ = Phase::kIdle;
  bool writing_ = false;
  Busy::Token unanswered_;
  std::optional<absl::Status> end_;  // Set once nothing more will be read.
};

}  // namespace

void AddPublishMethods(MethodTable& table, const PublishMethodParts& parts) {
  const CallPolicy policy(Right::kPublish, CallPolicy::kPublishes);
  const PublicationChecks checks{parts.rules, table.guard()};
  table.AddUnary<EncodedRequest, v1::PublishResponse>(
      "belfry.v1.Bus.Publish", policy, [parts, checks](const auto& call) {
        const absl::Status submitted = parts.pipeline.Submit(
            std::make_unique<SinglePublication>(call, checks, parts.publisher), call.bytes());
        if (!submitted.ok()) call.Answer(submitted);
      });
  table.AddUnary<EncodedRequest, v1::PublishBatchResponse>(
      "belfry.v1.Bus.PublishBatch", policy, [parts, checks](const auto& call) {
        auto batch = std::make_unique<PublicationBatch>(
            call.shared_request(), call.auth(), checks, [call] { return call.abandoned(); },
            [call](const auto& response) { call.Answer(response); });
        const absl::Status submitted = parts.pipeline.Submit(
            std::move(batch), call.bytes() + kBytesPerItemError * call.request().outer_fields());
        if (!submitted.ok()) call.Answer(submitted);
      });
  table.AddStream("belfry.v1.Bus.PublishStream", policy,
                  [&table, parts](std::shared_ptr<GrpcCall> call) {
                    std::make_shared<PublishStream>(table, parts, std::move(call))->Advance();
                  });
}

}  // namespace belfry

#include <algorithm>
#include <deque>

#include "broker/api/bus_service.h"
#include "broker/api/item_errors.h"

namespace belfry {
namespace {

// A batch on its way out. It may have to wait for a gateway between any two items.
class BatchProgress {
 public:
  // Publishes the next few items. Returns true when none is left.
  bool Advance(Bus& bus, const v1::PublishBatchRequest& batch) {
    constexpr int kItemsPerStep = 256;
    const int end = std::min(next_ + kItemsPerStep, batch.publications_size());
    for (; next_ < end && !bus.intake.blocked(); ++next_) {
      const v1::PublishRequest& request = batch.publications(next_);
      const absl::Status status = request.report()
                                      ? InvalidField("report", "only Publish can give one")
                                      : bus.rules.Check(request, draft_);
      if (status.ok()) bus.Publish(draft_);
      Record(status);
    }
    return next_ == batch.publications_size();
  }

  const v1::PublishBatchResponse& response() const { return response_; }

 private:
  void Record(const absl::Status& status) {
    if (status.ok()) return response_.set_accepted(response_.accepted() + 1);
    AddItemError(response_, next_, status);
  }

  int next_ = 0;
  Draft draft_;
  v1::PublishBatchResponse response_;
};

// Reads a batch only when the last one is published, which is what slows a publisher down.
class PublishStream : public std::enable_shared_from_this<PublishStream> {
 public:
  PublishStream(const Api& api, Loop& loop, Bus& bus, std::shared_ptr<Call> call)
      : api_(api), loop_(loop), bus_(bus), call_(std::move(call)) {}

  // Starts whatever can be started.
  void Pump() {
    constexpr size_t kMaxUnsentReplies = 16;
    if (!writing_ && !replies_.empty()) Write();
    if (!publishing_ && !writing_) unanswered_ = nullptr;
    if (!busy_ && !end_ && replies_.size() < kMaxUnsentReplies) Read();
    if (end_ && !writing_) call_->Finish(*end_);
  }

 private:
  void Read() {
    busy_ = true;
    call_->Read(v1::PublishBatchRequest::default_instance(),
                [this, self = shared_from_this()](const auto& received) {
                  if (received.ok() && received->message) return Publish(received->message);
                  end_ = received.status();
                  Pump();
                });
  }

  void Publish(const std::shared_ptr<const google::protobuf::Message>& batch) {
    unanswered_ = api_.busy().Hold();
    if (absl::Status ready = api_.Readiness(); !ready.ok()) {
      end_ = std::move(ready);
      return Pump();
    }
    publishing_ = true;
    auto step = [this, self = shared_from_this(), batch, progress = BatchProgress()]() mutable {
      if (call_->ended()) return true;
      if (!progress.Advance(bus_, static_cast<const v1::PublishBatchRequest&>(*batch)))
        return false;
      replies_.push_back(progress.response().SerializeAsString());
      // Deferred, so that the links are written first: subscribers wait for those.
      loop_.Defer([this, self] {
        busy_ = publishing_ = false;
        Pump();
      });
      return true;
    };
    bus_.intake.Submit(/*bytes=*/0, std::move(step)).IgnoreError();
  }

  void Write() {
    writing_ = true;
    call_->Write(std::move(replies_.front()), [this, self = shared_from_this()](bool ok) {
      if (!ok) return;
      writing_ = false;
      Pump();
    });
    replies_.pop_front();
  }

  const Api& api_;
  Loop& loop_;
  Bus& bus_;
  std::shared_ptr<Call> call_;
  std::deque<std::string> replies_;
  bool busy_ = false;  // Reading or publishing.
  bool publishing_ = false;
  bool writing_ = false;
  Busy::Token unanswered_;
  std::optional<absl::Status> end_;  // Set once nothing more will be read.
};

// Runs `step` for a unary call, as often as it asks and as the links allow.
template <typename Request, typename Response, typename Step>
void Admit(Bus& bus, const Unary<Request, Response>& call, Step step) {
  constexpr size_t kBytesPerCall = 8 << 10;  // About what gRPC holds for one.
  const absl::Status status =
      bus.intake.Submit(call.bytes() + kBytesPerCall, [call, step = std::move(step)]() mutable {
        if (!call.abandoned()) return step(call);
        call.Answer(absl::CancelledError());
        return true;
      });
  if (!status.ok()) call.Answer(status);
}

void Publish(Loop& loop, Bus& bus, const Unary<v1::PublishRequest, v1::PublishResponse>& call) {
  Draft draft;
  if (absl::Status status = bus.rules.Check(call.request(), draft); !status.ok()) {
    return call.Answer(status);
  }
  if (!call.request().report()) {
    v1::PublishResponse response;
    response.set_subscribers(bus.Publish(draft).subscribers);
    return call.Answer(response);
  }
  const uint64_t receipt =
      bus.Publish(draft, [call](const auto& response) { call.Answer(response); }).receipt;
  // A partial report is worth more than DEADLINE_EXCEEDED, so leave it time to travel.
  const Duration left = call.deadline() - Clock::now();
  if (receipt == 0 || left > 2 * kAnswerTime) return;
  loop.After(left - std::min<Duration>(left / 5, std::chrono::milliseconds(200)),
             [&bus, receipt] { bus.receipts.Expire(receipt); });
}

}  // namespace

void AddPublishCalls(Api& api, const Keyring& keys, Loop& loop, Bus& bus) {
  api.AddUnary<v1::PublishRequest, v1::PublishResponse>(
      "belfry.v1.Bus.Publish", &keys, [&loop, &bus](const auto& waiting) {
        Admit(bus, waiting, [&loop, &bus](const auto& call) {
          Publish(loop, bus, call);
          return true;
        });
      });
  api.AddUnary<v1::PublishBatchRequest, v1::PublishBatchResponse>(
      "belfry.v1.Bus.PublishBatch", &keys, [&bus](const auto& waiting) {
        Admit(bus, waiting, [&bus, progress = BatchProgress()](const auto& call) mutable {
          if (!progress.Advance(bus, call.request())) return false;
          call.Answer(progress.response());
          return true;
        });
      });
  api.AddStream("belfry.v1.Bus.PublishStream", &keys,
                [&api, &loop, &bus](std::shared_ptr<Call> call) {
                  std::make_shared<PublishStream>(api, loop, bus, std::move(call))->Pump();
                });
}

}  // namespace belfry

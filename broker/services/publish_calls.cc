#include <algorithm>
#include <deque>

#include "broker/server/requests/batch_reader.h"
#include "broker/services/bus_service.h"
#include "broker/services/item_errors.h"
#include "broker/access/removals.h"
#include "common/base/invalid_field.h"
#include "common/protocol/link_terms.h"

namespace belfry {
namespace {

// A batch is charged for the reply that it would have if every item failed.
constexpr size_t kBytesPerItemError = 64;

// A batch on its way out. Between any two items it may have to wait for a gateway, or for other
// brokers to obey an authz_changed.
class Batch : public std::enable_shared_from_this<Batch> {
 public:
  using Done = std::function<void(const absl::StatusOr<v1::PublishBatchResponse>&)>;

  Batch(Bus& bus, std::shared_ptr<const EncodedRequest> request, std::function<bool()> abandoned,
        Done done)
      : bus_(bus),
        items_(std::move(request)),
        abandoned_(std::move(abandoned)),
        done_(std::move(done)) {}

  // `bytes` is as for Intake::Submit.
  void Submit(size_t bytes) {
    const absl::Status status =
        bus_.intake.Submit(bytes, std::bind_front(&Batch::Step, shared_from_this()));
    if (!status.ok()) done_(status);
  }

 private:
  bool Step() {
    if (abandoned_()) {
      done_(absl::CancelledError());
      return true;
    }
    for (items_.BeginStep(); items_.more_in_step() && !bus_.intake.blocked(); Advance()) {
      const absl::Status status = CheckItem();
      const bool evicts = status.ok() && !draft_.affected.empty();
      if (!evicts && !evictions_.empty()) break;
      if (evicts) bus_.evictor.Obey(evictions_.emplace_back(RemovalOf(draft_)).evicted());
      if (status.ok()) bus_.publisher.Send(draft_);
      if (!evicts) Record(next_, status);
    }
    if (!evictions_.empty()) {
      SpreadEvictions();
    } else if (items_.done()) {
      done_(response_);
    } else {
      return false;
    }
    return true;
  }

  // Makes `draft_` from the current item.
  absl::Status CheckItem() {
    absl::Status status =
        items_.request().DecodeItem(items_.item(), bus_.rules.max_event_bytes, item_);
    if (!status.ok()) return status;
    if (item_.report()) return InvalidField("report", "only Publish can give one");
    return bus_.rules.Check(item_, draft_);
  }

  void Advance() {
    items_.Advance();
    ++next_;
  }

  void SpreadEvictions() {
    const int first = next_ - static_cast<int>(evictions_.size());
    const auto go_on = [this, self = shared_from_this(), first](const absl::Status& status) {
      // What follows an eviction must not reach those whom it has failed to evict.
      while (!status.ok() && !items_.done()) Advance();
      for (int index = first; index < next_; ++index) Record(index, status);
      Submit(/*bytes=*/0);
    };
    bus_.replicator.Spread(std::exchange(evictions_, {}), go_on);
  }

  void Record(int index, const absl::Status& status) {
    if (status.ok()) return response_.set_accepted(response_.accepted() + 1);
    AddItemError(response_, index, status);
  }

  Bus& bus_;
  BatchReader items_;
  std::function<bool()> abandoned_;
  Done done_;
  int next_ = 0;  // The index of the current item.
  v1::PublishRequest item_;
  Draft draft_;
  std::vector<v1::Removal> evictions_;  // Those of the items just before `next_`.
  v1::PublishBatchResponse response_;
};

// Reads a batch only when the last one is published, which is what slows a publisher down.
class PublishStream : public std::enable_shared_from_this<PublishStream> {
 public:
  PublishStream(const Api& api, Loop& loop, Bus& bus, std::shared_ptr<Call> call)
      : api_(api), loop_(loop), bus_(bus), call_(std::move(call)) {}

  // Starts whatever can be started.
  void Pump() {
    if (!writing_ && !replies_.empty()) Write();
    if (stage_ != Stage::kPublishing && !writing_) unanswered_ = nullptr;
    ReadOn();
    if (end_ && !writing_) call_->Finish(*end_);
  }

 private:
  enum class Stage : uint8_t { kIdle, kReading, kPublishing };

  void ReadOn() {
    constexpr size_t kMaxUnsentReplies = 16;
    if (stage_ != Stage::kIdle || end_ || replies_.size() >= kMaxUnsentReplies) return;
    stage_ = Stage::kReading;
    call_->ReadEncoded(*v1::PublishBatchRequest::descriptor(),
                       [this, self = shared_from_this()](const Call::Encoded& received) {
                         if (received.ok() && *received) return Publish(*received);
                         end_ = received.status();
                         Pump();
                       });
  }

  void Publish(const std::shared_ptr<const EncodedRequest>& batch) {
    unanswered_ = api_.busy().Hold();
    if (absl::Status ready = api_.Readiness(); !ready.ok()) {
      end_ = std::move(ready);
      return Pump();
    }
    stage_ = Stage::kPublishing;
    const auto done = [this, self = shared_from_this()](const auto& response) {
      if (!response.ok()) return;
      replies_.push_back(response->SerializeAsString());
      if (!response->errors().empty() &&
          response->errors().rbegin()->code() != grpc::StatusCode::INVALID_ARGUMENT) {
        end_ = absl::UnavailableError("an authz_changed may not have reached every broker");
      }
      stage_ = Stage::kIdle;
      // Both write to the backend, so they come after the links and the other brokers.
      loop_.Defer([this, self] {
        ReadOn();
        loop_.WhenIdle([self] { self->Pump(); });
      });
    };
    std::make_shared<Batch>(bus_, batch, std::bind_front(&Call::ended, call_), done)
        ->Submit(/*bytes=*/0);
  }

  void Write() {
    writing_ = true;
    const auto on_written = [this, self = shared_from_this()](bool ok) {
      if (!ok) return;
      writing_ = false;
      Pump();
    };
    call_->Write(std::move(replies_.front()), on_written, /*more=*/replies_.size() > 1);
    replies_.pop_front();
  }

  const Api& api_;
  Loop& loop_;
  Bus& bus_;
  std::shared_ptr<Call> call_;
  std::deque<std::string> replies_;
  Stage stage_ = Stage::kIdle;
  bool writing_ = false;
  Busy::Token unanswered_;
  std::optional<absl::Status> end_;  // Set once nothing more will be read.
};

using PublishCall = Unary<v1::PublishRequest, v1::PublishResponse>;

void Send(Bus& bus, Draft& draft, const PublishCall& call) {
  if (!call.request().report()) {
    return call.Answer(bus.publisher.Estimate(draft, bus.publisher.Send(draft)));
  }
  // A partial report is worth more than DEADLINE_EXCEEDED, so leave it time to travel.
  const Duration left = std::max(Duration(), call.deadline() - Clock::now());
  const Duration patience = left - std::min<Duration>(left / 5, std::chrono::milliseconds(200));
  bus.publisher.Send(
      draft, [call](const auto& response) { call.Answer(response); },
      std::min<Duration>(patience, kAnswerTime));
}

void Publish(Bus& bus, const PublishCall& call) {
  Draft draft;
  if (absl::Status status = bus.rules.Check(call.request(), draft); !status.ok()) {
    return call.Answer(status);
  }
  if (draft.affected.empty()) return Send(bus, draft, call);
  const v1::Removal removal = RemovalOf(draft);
  bus.evictor.Obey(removal.evicted());
  bus.replicator.Spread({removal}, [&bus, draft, call](const absl::Status& status) mutable {
    status.ok() ? Send(bus, draft, call) : call.Answer(status);
  });
}

void DecodeAndPublish(Bus& bus, const Unary<EncodedRequest, v1::PublishResponse>& call) {
  if (call.abandoned()) return call.Answer(absl::CancelledError());
  const auto request = std::make_shared<v1::PublishRequest>();
  const absl::Status status =
      call.request().DecodeItem(call.request().bytes(), bus.rules.max_event_bytes, *request);
  status.ok() ? Publish(bus, call.With<v1::PublishRequest>(request)) : call.Answer(status);
}

}  // namespace

void AddPublishCalls(Api& api, const Keyring& keys, Loop& loop, Bus& bus) {
  bus.intake.ShareThread(std::bind_front(&Loop::WhenIdle, &loop));
  api.AddUnary<EncodedRequest, v1::PublishResponse>(
      "belfry.v1.Bus.Publish", &keys, [&bus](const auto& call) {
        const absl::Status status = bus.intake.Submit(call.bytes(), [&bus, call] {
          DecodeAndPublish(bus, call);
          return true;
        });
        if (!status.ok()) call.Answer(status);
      });
  api.AddUnary<EncodedRequest, v1::PublishBatchResponse>(
      "belfry.v1.Bus.PublishBatch", &keys, [&bus](const auto& call) {
        std::make_shared<Batch>(
            bus, call.shared_request(), [call] { return call.abandoned(); },
            [call](const auto& response) { call.Answer(response); })
            ->Submit(call.bytes() + kBytesPerItemError * call.request().outer_fields());
      });
  api.AddStream("belfry.v1.Bus.PublishStream", &keys,
                [&api, &loop, &bus](std::shared_ptr<Call> call) {
                  std::make_shared<PublishStream>(api, loop, bus, std::move(call))->Pump();
                });
}

}  // namespace belfry

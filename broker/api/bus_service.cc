#include "broker/api/bus_service.h"

#include <fmt/format.h>
#include <deque>

#include "belfry/v1/bus.pb.h"

namespace belfry {
namespace {

// A batch on its way out. It may have to wait for a gateway between any two items.
class BatchProgress {
 public:
  // Publishes the next few items. Returns true when none is left.
  bool Advance(Bus& bus, const v1::PublishBatchRequest& batch) {
    constexpr int kItemsPerStep = 256;
    const int end = std::min(next_ + kItemsPerStep, batch.publications_size());
    for (; next_ < end && !bus.downlinks.congested(); ++next_) {
      Record(bus.publisher.Publish(batch.publications(next_)).status());
    }
    return next_ == batch.publications_size();
  }

  const v1::PublishBatchResponse& response() const { return response_; }

 private:
  void Record(const absl::Status& status) {
    if (status.ok()) return response_.set_accepted(response_.accepted() + 1);
    v1::ItemError& error = *response_.add_errors();
    error.set_index(next_);
    error.set_code(status.raw_code());
    // Without a bound, the reply could outgrow what the caller will receive.
    constexpr int kMaxExplained = 1000;
    if (response_.errors_size() <= kMaxExplained) error.set_message(std::string(status.message()));
  }

  int next_ = 0;
  v1::PublishBatchResponse response_;
};

// Reads a batch only when the last one is published, which is what slows a publisher down.
class PublishStream : public std::enable_shared_from_this<PublishStream> {
 public:
  PublishStream(Bus& bus, std::shared_ptr<Call> call) : bus_(bus), call_(std::move(call)) {}

  // Starts whatever can be started.
  void Pump() {
    constexpr size_t kMaxUnsentReplies = 16;
    if (!writing_ && !replies_.empty()) Write();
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
    auto step = [this, self = shared_from_this(), batch, progress = BatchProgress()]() mutable {
      if (call_->ended()) return true;
      if (!progress.Advance(bus_, static_cast<const v1::PublishBatchRequest&>(*batch)))
        return false;
      replies_.push_back(progress.response().SerializeAsString());
      busy_ = false;
      Pump();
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

  Bus& bus_;
  std::shared_ptr<Call> call_;
  std::deque<std::string> replies_;
  bool busy_ = false;  // Reading or publishing.
  bool writing_ = false;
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

absl::StatusOr<v1::PublishResponse> Publish(Bus& bus, const v1::PublishRequest& request) {
  const absl::StatusOr<uint32_t> subscribers = bus.publisher.Publish(request);
  if (!subscribers.ok()) return subscribers.status();
  v1::PublishResponse response;
  response.set_subscribers(*subscribers);
  return response;
}

absl::StatusOr<v1::MintTicketResponse> MintTicket(Bus& bus, const v1::MintTicketRequest& request) {
  if (!IsUserId(request.user())) {
    return absl::InvalidArgumentError(fmt::format("user: must be {}", kUserIdRule));
  }
  const Now now = Now::Read();
  const absl::Time expiry =
      request.has_expires_at() ? FromTimestamp(request.expires_at()) : now.wall + absl::Hours(1);
  if (expiry <= now.wall) return absl::InvalidArgumentError("expires_at: must be in the future");
  v1::Principal who;
  who.set_user(CanonicalId(request.user()));
  who.set_admin(request.admin());
  *who.mutable_expires_at() = ToTimestamp(expiry);
  *who.mutable_signed_in_at() = ToTimestamp(now.wall);
  return bus.tickets.Mint(who, now);
}

v1::StatsResponse Stats(const Bus& bus) {
  v1::StatsResponse stats;
  stats.set_connections(bus.registry.connections());
  stats.set_subscriptions(bus.registry.subscriptions());
  stats.set_topics(bus.registry.topics());
  stats.set_gateways(bus.downlinks.size());
  return stats;
}

}  // namespace

void AddBusService(Api& api, const Keyring& keys, Bus& bus) {
  api.AddUnary<v1::PublishRequest, v1::PublishResponse>(
      "belfry.v1.Bus.Publish", &keys, [&bus](const auto& waiting) {
        Admit(bus, waiting, [&bus](const auto& call) {
          call.Answer(Publish(bus, call.request()));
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
  api.AddStream("belfry.v1.Bus.PublishStream", &keys, [&bus](std::shared_ptr<Call> call) {
    std::make_shared<PublishStream>(bus, std::move(call))->Pump();
  });
  api.AddUnary<v1::MintTicketRequest, v1::MintTicketResponse>(
      "belfry.v1.Bus.MintTicket", &keys,
      [&bus](const auto& call) { call.Answer(MintTicket(bus, call.request())); });
  api.AddUnary<v1::StatsRequest, v1::StatsResponse>(
      "belfry.v1.Bus.Stats", &keys, [&bus](const auto& call) { call.Answer(Stats(bus)); });
}

}  // namespace belfry

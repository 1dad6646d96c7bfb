#include "broker/services/link_service.h"

#include <spdlog/spdlog.h>

#include "common/base/json.h"
#include "common/protocol/link_terms.h"
#include "common/runtime/process.h"

namespace belfry {

class LinkService::Stream : public std::enable_shared_from_this<Stream> {
 public:
  Stream(LinkService& service, std::shared_ptr<Call> call)
      : service_(service), bus_(service.bus_), call_(std::move(call)) {}

  void Start() {
    Read();
    Beat();
  }

  void End(std::string_view why) {
    if (std::exchange(ended_, true)) return;
    call_->Cancel();
    if (!hello_) return;
    spdlog::warn("gateway {:016x} unlinked: {}", hello_->boot_id(), why);
    service_.linked_.erase(hello_->boot_id());
    bus_.hub.DropGateway(hello_->boot_id());
  }

 private:
  void Read() {
    call_->Read(v1::ConnectRequest::default_instance(),
                [this, self = shared_from_this()](const auto& received) {
                  if (!received.ok()) return End(Std(received.status().message()));
                  if (!received->message) return End("the stream ended");
                  Handle(std::static_pointer_cast<const v1::ConnectRequest>(received->message));
                });
  }

  void Handle(const std::shared_ptr<const v1::ConnectRequest>& request) {
    silent_beats_ = 0;
    for (const v1::Up& item : request->items()) {
      if (ended_) return;
      hello_ ? bus_.hub.Handle(*hello_, {request, &item}) : Greet(item.hello());
    }
    if (!ended_) Read();
  }

  void Greet(const v1::GatewayHello& hello) {
    if (hello.protocol() != kLinkProtocol) {
      return Refuse(
          fmt::format("speaks link protocol {}, not {}", kLinkProtocol, hello.protocol()));
    }
    if (std::ranges::count(hello.features(), kUserLimitsFeature) == 0) {
      return Refuse("needs a newer gateway");
    }
    // The broker may have stopped serving since the call began.
    if (const absl::Status ready = bus_.replicator.Readiness(); !ready.ok()) {
      ended_ = true;
      return call_->Finish(ready);
    }
    // The gateway may have noticed that its last link is dead before the broker has.
    if (const auto old = service_.linked_.find(hello.boot_id()); old != service_.linked_.end()) {
      std::shared_ptr(old->second)->End("it linked again");
    }
    hello_ = hello;
    service_.linked_.emplace(hello.boot_id(), shared_from_this());
    bus_.hub.AddGateway(hello, [this] { PumpSoon(); });
    spdlog::info("gateway {:016x} linked from {}, version {}", hello.boot_id(), call_->peer(),
                 Quoted(hello.version()));

    bus_.downlinks.Send({hello.boot_id(), 0}, service_.greeting_);
  }

  void Refuse(std::string_view why) {
    ended_ = true;
    call_->Finish(absl::FailedPreconditionError(fmt::format("broker {} {}", Version(), why)));
  }

  // Whatever else is queued meanwhile goes into the same write.
  void PumpSoon() {
    if (std::exchange(pump_due_, true)) return;
    service_.loop_.WhenIdle([this, self = shared_from_this()] {
      pump_due_ = false;
      Pump();
    });
  }

  void Pump() {
    if (ended_ || !hello_) return;
    if (bus_.downlinks.Superseded(*hello_)) return End("it has linked to another broker");
    if (bus_.downlinks.Full(hello_->boot_id())) return End("its queue is full");
    if (writing_) return;
    if (auto message = bus_.downlinks.Take(hello_->boot_id())) Write(*std::move(message));
  }

  void Write(std::string message) {
    writing_ = true;
    call_->Write(std::move(message), [this, self = shared_from_this()](bool ok) {
      writing_ = false;
      ok ? PumpSoon() : End("the stream ended");
    });
  }

  void Beat() {
    service_.loop_.After(kLinkBeat, [this, self = shared_from_this()] {
      if (ended_) return;
      if (++silent_beats_ > kLinkSilence / kLinkBeat) return End("it has gone silent");
      if (hello_ && !writing_) Write("");
      Beat();
    });
  }

  LinkService& service_;
  Bus& bus_;
  std::shared_ptr<Call> call_;
  std::optional<v1::GatewayHello> hello_;
  int silent_beats_ = 0;
  bool pump_due_ = false;
  bool writing_ = false;
  bool ended_ = false;
};

LinkService::LinkService(Api& api, const Keyring& keys, Loop& loop, Bus& bus,
                         uint32_t retention_days, bool has_inbox)
    : loop_(loop), bus_(bus) {
  v1::BrokerHello& hello = *greeting_.mutable_hello();
  hello.set_protocol(kLinkProtocol);
  hello.set_version(std::string(Version()));
  hello.set_max_event_bytes(bus.rules.max_event_bytes);
  hello.set_notifications_retention_days(retention_days);
  if (has_inbox) hello.add_features(std::string(kInboxFeature));
  if (bus.replicator.joined()) hello.add_features(std::string(kJoinedFeature));
  api.AddUnary<v1::ProbeRequest, v1::ProbeResponse>(
      "belfry.v1.Link.Probe", &keys, [this](const auto& call) {
        v1::ProbeResponse load;
        load.set_linked(linked_.contains(call.request().boot_id()));
        load.set_gateways(linked_.size() - (load.linked() ? 1 : 0));
        load.set_trouble(bus_.replicator.trouble());
        call.Answer(load);
      });
  api.AddStream("belfry.v1.Link.Connect", &keys, [this](std::shared_ptr<Call> call) {
    std::make_shared<Stream>(*this, std::move(call))->Start();
  });
}

void LinkService::EndAll(std::string_view why) {
  for (const auto& [boot_id, stream] : std::exchange(linked_, {})) stream->End(why);
}

}  // namespace belfry

#include "broker/services/link_service.h"

#include <fmt/format.h>
#include <spdlog/spdlog.h>
#include <algorithm>
#include <optional>
#include <utility>

#include "common/runtime/process.h"

namespace belfry {

class LinkService::LinkStream : public std::enable_shared_from_this<LinkStream> {
 public:
  LinkStream(LinkService& service, std::shared_ptr<GrpcCall> call)
      : service_(service), parts_(service.parts_), call_(std::move(call)) {}

  void Start() {
    Read();
    Heartbeat();
  }

  void End(std::string_view why) {
    if (std::exchange(ended_, true)) return;
    call_->Cancel();
    if (!hello_) return;
    spdlog::warn("gateway {:016x} unlinked: {}", hello_->boot_id(), why);
    service_.linked_.erase(hello_->boot_id());
    parts_.dispatcher.DropGateway(hello_->boot_id());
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
      hello_ ? parts_.dispatcher.Handle(*hello_, {request, &item}) : Greet(item.hello());
    }
    if (!ended_) Read();
  }

  void Greet(const v1::GatewayHello& hello) {
    if (hello.protocol() != kLinkProtocol) {
      return Refuse(
          fmt::format("speaks link protocol {}, not {}", kLinkProtocol, hello.protocol()));
    }
    if (std::ranges::count(hello.features(), kSessionsFeature) == 0) {
      return Refuse("needs a newer gateway");
    }
    // The broker may have stopped serving since the call began.
    if (const absl::Status ready = parts_.leadership.Readiness(); !ready.ok()) {
      ended_ = true;
      return call_->Finish(ready);
    }
    // The gateway may have noticed that its last link is dead before the broker has.
    if (const auto old = service_.linked_.find(hello.boot_id()); old != service_.linked_.end()) {
      std::shared_ptr(old->second)->End("it linked again");
    }
    hello_ = hello;
    service_.linked_.emplace(hello.boot_id(), shared_from_this());
    parts_.dispatcher.AddGateway(hello, [this] { WriteSoon(); });
    spdlog::info("gateway {:016x} linked from {}, version {}", hello.boot_id(), call_->peer(),
                 Quoted(hello.version()));

    parts_.downlinks.Send({hello.boot_id(), 0}, service_.greeting_);
  }

  void Refuse(std::string_view why) {
    ended_ = true;
    call_->Finish(absl::FailedPreconditionError(fmt::format("broker {} {}", Version(), why)));
  }

  // Whatever else is queued meanwhile goes into the same write.
  void WriteSoon() {
    if (std::exchange(write_due_, true)) return;
    parts_.loop.WhenIdle([this, self = shared_from_this()] {
      write_due_ = false;
      WriteNext();
    });
  }

  void WriteNext() {
    if (ended_ || !hello_) return;
    if (parts_.downlinks.Superseded(*hello_)) return End("it has linked to another broker");
    if (parts_.downlinks.Full(hello_->boot_id())) return End("its queue is full");
    if (writing_) return;
    if (auto message = parts_.downlinks.Take(hello_->boot_id())) Write(*std::move(message));
  }

  void Write(std::string message) {
    writing_ = true;
    call_->Write(std::move(message), [this, self = shared_from_this()](bool ok) {
      writing_ = false;
      ok ? WriteSoon() : End("the stream ended");
    });
  }

  void Heartbeat() {
    parts_.loop.After(kLinkBeat, [this, self = shared_from_this()] {
      if (ended_) return;
      if (++silent_beats_ > kLinkSilence / kLinkBeat) return End("it has gone silent");
      if (hello_ && !writing_) Write("");
      Heartbeat();
    });
  }

  LinkService& service_;
  const Parts& parts_;
  std::shared_ptr<GrpcCall> call_;
  std::optional<v1::GatewayHello> hello_;
  int silent_beats_ = 0;
  bool write_due_ = false;
  bool writing_ = false;
  bool ended_ = false;
};

LinkService::LinkService(MethodTable& table, const Parts& parts, const Features& features)
    : parts_(parts) {
  v1::BrokerHello& hello = *greeting_.mutable_hello();
  hello.set_protocol(kLinkProtocol);
  hello.set_version(std::string(Version()));
  hello.set_max_event_bytes(features.max_event_bytes);
  hello.set_notifications_retention_days(features.retention_days);
  if (features.inbox) hello.add_features(std::string(kInboxFeature));
  if (features.joined) hello.add_features(std::string(kJoinedFeature));
  table.AddUnary<v1::ProbeRequest, v1::ProbeResponse>(
      "belfry.v1.Link.Probe", CallPolicy::ForGateways(), [this](const auto& call) {
        v1::ProbeResponse load;
        load.set_linked(linked_.contains(call.request().boot_id()));
        load.set_gateways(linked_.size() - (load.linked() ? 1 : 0));
        load.set_trouble(static_cast<uint32_t>(parts_.leadership.health()));
        call.Answer(load);
      });
  table.AddStream("belfry.v1.Link.Connect", CallPolicy::ForGateways(),
                  [this](std::shared_ptr<GrpcCall> call) {
                    std::make_shared<LinkStream>(*this, std::move(call))->Start();
                  });
}

void LinkService::EndAll(std::string_view why) {
  for (const auto& [boot_id, stream] : std::exchange(linked_, {})) stream->End(why);
}

}  // namespace belfry

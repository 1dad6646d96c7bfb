#include "tests/fuzz/rig.h"

#include "broker/access/removal_kinds.h"
#include "common/base/json.h"
#include "gateway/jsonrpc/json_grammar.h"
#include "tests/fuzz/fuzz.h"

namespace belfry::fuzz {
namespace {

// A reply repeats its request's id as it was written, even one such as 1e9999999999.
bool IsJsonFrame(std::string_view text) {
  const bool reply = text.starts_with('[') || text.starts_with(R"({"jsonrpc":"2.0","id":)");
  return FollowsJsonGrammar(text) && (reply || CheckJson(text, 4 * kMaxJsonDepth).ok());
}

}  // namespace

class Rig::FuzzSocket final : public Recipient {
 public:
  FuzzSocket(Rig& rig, uint64_t number, const v1::Principal& who)
      : Recipient(rig.encoder_, /*guest=*/false),
        rig_(rig),
        session(rig.host_, *this, number, who, /*gaps=*/number == 1, rig.time_.now()) {}

  bool Admit(size_t) override { return has_room; }
  void Deliver(std::string_view frames) override {
    while (!frames.empty()) {
      const auto byte = [&](size_t at) -> size_t { return static_cast<uint8_t>(frames.at(at)); };
      const size_t extra = byte(1) < 126 ? 0 : byte(1) == 126 ? 2 : 8;
      size_t length = extra == 0 ? byte(1) : 0;
      for (size_t i = 0; i < extra; ++i) length = length << 8 | byte(2 + i);
      Require(2 + extra + length <= frames.size(), "a frame is whole");
      Require(rig_.forged_ || byte(0) == 0x82 || IsJsonFrame(frames.substr(2 + extra, length)),
              "a text frame is JSON");
      frames.remove_prefix(2 + extra + length);
    }
  }
  void DeliverReserved(std::string_view frames) override { Deliver(frames); }
  void OnDropped(std::string_view topic) override { session.OnDropped(topic); }

 private:
  Rig& rig_;

 public:
  bool has_room = true;
  Session session;
};

Rig::Rig() : bus_({.rules = {Rules(), 200}, .limits = {4, 6}}, {authorizer_, alone_, time_}) {
  hello_.set_boot_id(1);
  hello_.set_window(1 << 20);
  hello_.set_max_connections_per_user(4);
  hello_.set_workers(1);
  for (const char* user : {"ada", "bob"}) {
    v1::Principal who;
    who.set_user(user);
    who.set_admin(sockets_.empty());
    who.mutable_expires_at()->set_seconds(100);
    sockets_.push_back(std::make_unique<FuzzSocket>(*this, sockets_.size() + 1, who));
  }
  Link();
  Settle();
}

Rig::~Rig() {
  for (const auto& socket : sockets_) socket->session.End(CloseReason::kClientClosed);
  Settle();
  if (forged_) Unlink();
  while (!authorizer_.calls.empty()) Act('e');
  Require(bus_.registry.connections().empty() && bus_.registry.topics().empty() &&
              bus_.registry.subscriptions() == 0,
          "the registry ends empty");
}

void Rig::Text(int who, std::string_view text) {
  if (!IsUtf8(text)) return;  // The WebSocket refuses it first.
  sockets_.at(who)->session.OnText(text, time_.now());
  Settle();
}

void Rig::Binary(int who, std::string_view bytes) {
  sockets_.at(who)->session.OnBinary(bytes, time_.now());
  Settle();
}

void Rig::ToBroker(const v1::ConnectRequest& request) {
  forged_ = true;
  if (!host_.linked) return;
  for (const v1::Up& item : request.items())
    bus_.dispatcher.Handle(hello_, std::make_shared<v1::Up>(item));
  Settle();
}

void Rig::ToGateway(const v1::ConnectResponse& response) {
  forged_ = true;
  for (const v1::Down& item : response.items()) Route(item);
  Settle();
}

void Rig::Route(const v1::Down& item) {
  for (const std::string& topic : item.publication().topics()) {
    host_.fanout.Publish(item.publication(), topic, nullptr);
  }
  if (item.connection() - 1 < sockets_.size()) {
    sockets_[item.connection() - 1]->session.OnBroker(item, time_.now());
  }
}

void Rig::Act(char action) {
  FuzzSocket& first = *sockets_.front();
  const bool asked = !authorizer_.calls.empty();
  if (action == 'y' && asked) authorizer_.Answer(Permission::Lasting(true, true));
  if (action == 'n' && asked) authorizer_.Answer(Permission::Lasting(false, false));
  if (action == 'e' && asked) authorizer_.Answer(absl::UnavailableError("down"));
  if (action == 'r') bus_.permits.Recheck({Fact::Scope({}, {}).Gone()});
  if (action == 'l') host_.linked ? Unlink() : Link();
  if (action == 'd') {
    bus_.evictor.Apply(CloseRemoval(ConnectionId{1, 2}.ToString(), /*removed=*/true),
                       Evictor::Closing::kAll);
  }
  if (action == 'f') first.session.OnOverflow(/*drained=*/first.has_room = !first.has_room);
  if (action == 's' || action == 'u') {
    const auto change =
        action == 's' ? &BackendSubscriptions::Subscribe : &BackendSubscriptions::Unsubscribe;
    (bus_.backend_subscriptions.*change)({1, 1}, *bus_.rules.topics.Parse("doc:a"))
        .Then([](const auto&) {});
  }
  for (int ticks = action == 't' ? 3 : action == 'T' ? 55 : 0; ticks > 0; --ticks) {
    time_.Pass(Downlinks::kTick);
    bus_.Tick(time_.now());
    for (const auto& socket : sockets_) {
      if (socket->session.deadline() <= time_.now().steady) socket->session.OnTime(time_.now());
    }
  }
  Settle();
}

void Rig::Link() {
  bus_.dispatcher.AddGateway(hello_, [] {});
  host_.linked = true;
  for (const auto& socket : sockets_) socket->session.OnLinked();
}

void Rig::Unlink() {
  bus_.dispatcher.DropGateway(1);
  host_.linked = false;
  host_.outgoing = {};
  for (const auto& socket : sockets_) socket->session.OnLinkLost(time_.now());
}

// Passes messages both ways until there are none.
void Rig::Settle() {
  for (int round = 0;; ++round) {
    Require(round < 1000, "the two ends fall silent");
    time_.Pass();
    host_.fanout.Flush();
    if (!host_.linked) return;
    if (!host_.outgoing.empty()) {
      const auto request = std::make_shared<v1::ConnectRequest>();
      Require(request->ParseFromString(host_.outgoing.Pop().bytes), "no client breaks the link");
      for (const v1::Up& item : request->items()) bus_.dispatcher.Handle(hello_, {request, &item});
      continue;
    }
    const std::optional<std::string> bytes = bus_.downlinks.Take(1);
    if (!bytes) return;
    v1::ConnectResponse response;
    Require(response.ParseFromString(*bytes), "no broker breaks the link");
    for (const v1::Down& item : response.items()) Route(item);
    v1::Up credit;
    credit.mutable_credit()->set_weight(response.weight());
    host_.ToBroker(0, std::move(credit));
  }
}

}  // namespace belfry::fuzz

#pragma once

#include <list>
#include <memory>
#include <string_view>

#include "broker/wiring/bus.h"
#include "gateway/session/session.h"
#include "gateway/websocket/frames.h"
#include "tests/support/fake_scheduler.h"

namespace belfry::fuzz {

// Two users' sessions, linked to a real bus in simulated time. It checks every frame and every
// message on the link, and that closing the sockets empties the registry.
class Rig {
 public:
  Rig();
  ~Rig();

  // As the socket `who`, 0 or 1.
  void Text(int who, std::string_view text);
  void Binary(int who, std::string_view bytes);
  // Link messages that neither end has made.
  void ToBroker(const v1::ConnectRequest& request);
  void ToGateway(const v1::ConnectResponse& response);

  // These are chosen by letter. Others do nothing.
  void Act(char action);

 private:
  class FuzzSocket;

  void Route(const v1::Down& item);
  void Link();
  void Unlink();
  void Settle();

  FakeScheduler time_;
  SlowAuthorizer authorizer_;
  Cluster alone_;
  Bus bus_;
  WebSocketEncoder encoder_;
  SessionHost host_{{.boot_id = 1,
                     .mailbox_bytes = 1 << 16,
                     .requests_per_second = 20,
                     .publish_bytes_per_second = 1000}};
  v1::GatewayHello hello_;
  std::vector<std::unique_ptr<FuzzSocket>> sockets_;
  bool forged_ = false;  // So the two ends need not agree.
};

}  // namespace belfry::fuzz

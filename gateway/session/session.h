#pragma once

#include <cstdint>
#include <list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "belfry/v1/link.pb.h"
#include "common/clock.h"
#include "common/ids.h"
#include "gateway/fanout/fanout.h"
#include "gateway/session/close_reason.h"
#include "gateway/session/rpc.h"
#include "gateway/session/subscriptions.h"
#include "gateway/session/token_bucket.h"

namespace belfry {

struct SessionOptions {
  uint64_t boot_id = 0;
  size_t mailbox_bytes = 0;
  double requests_per_second = 0;
};

// What the sessions of one worker share. It is also where their output goes.
struct SessionHost {
  explicit SessionHost(const SessionOptions& session_options) : options(session_options) {}

  v1::Up& ToBroker(uint64_t connection);

  const SessionOptions options;
  Fanout fanout{options.mailbox_bytes};
  RpcParser parser;
  v1::ConnectRequest outgoing;
  bool linked = false;
};

// The rules for one socket, with no I/O: messages, the broker's items and the time go in, and
// frames and items for the broker come out through the host. session.cc opens with the rules.
class Session {
 public:
  // The broker has just recorded the socket. With `gaps`, the client understands rt.gap.
  Session(SessionHost& host, Recipient& recipient, uint64_t number, v1::Principal who, bool gaps,
          Now now);

  void OnText(std::string_view text, Now now);
  void OnBinary(std::string_view bytes, Now now);
  void OnBroker(const v1::Down& item, Now now);
  void OnLinkLost(Now now);
  void OnLinked();

  void OnMissed(std::string_view topic) { subscriptions_.NoteMissed(topic); }
  // The mailbox has overflowed, and if `drained` it has room again.
  void OnOverflow(bool drained);

  // Call OnTime when deadline() has come.
  Time deadline() const;
  void OnTime(Now now);

  // Releases everything. Only the first reason counts.
  void End(CloseReason reason);
  std::optional<CloseReason> ended() const { return ended_; }

  // A client that floods is not read again before this.
  Time quiet_until() const { return quiet_until_; }

 private:
  // One message from the client.
  struct Exchange {
    struct Slot {
      std::string id;
      std::string reply;
      bool forwarded = false;  // Whether its reply comes from the next of `commands`.
    };

    bool batch = false;
    std::vector<Slot> slots;
    v1::Commands commands;
    Time deadline;
  };

  bool active() const { return !ended_ && !doomed_; }
  ConnectionId id() const { return {host_.options.boot_id, number_}; }

  bool AdmitRequest(size_t bytes, Now now);
  std::string Handle(const RpcRequest& request, v1::Commands& commands);
  void Reply(const Exchange& exchange);
  void Send(std::string_view json);

  void OnResults(const v1::Results& results, Now now);
  void SettleOverdue(Now now);
  void Complete(const v1::Results& results);
  std::string Apply(const v1::Command& command, const v1::Result& result, std::string_view id);
  void Reconcile(const v1::Result& result, Now now);
  bool AwaitsSubscribe(std::string_view topic) const;

  void HoldAutomaticTopics();
  void Restore();

  SessionHost& host_;
  Recipient& recipient_;
  uint64_t number_;
  v1::Principal who_;
  Subscriptions subscriptions_;
  std::list<Exchange> pending_;  // Waiting for the broker, oldest first.
  uint64_t last_group_ = 0;
  TokenBucket requests_;
  Time quiet_until_;
  Time expiry_;
  Time give_up_at_ = kNever;  // Set while the broker does not know this socket.
  Time restore_at_ = kNever;
  bool gaps_;
  bool doomed_ = false;
  std::optional<CloseReason> ended_;
};

}  // namespace belfry

#pragma once

#include <cstdint>
#include <list>
#include <optional>
#include <string>
#include <string_view>

#include "belfry/v1/link.pb.h"
#include "common/base/clock.h"
#include "common/base/ids.h"
#include "common/rpc/item_queue.h"
#include "common/base/token_bucket.h"
#include "gateway/fanout/fanout.h"
#include "gateway/session/close_reason.h"
#include "gateway/session/pending_message.h"
#include "gateway/session/requests.h"
#include "gateway/session/subscriptions.h"
#include "gateway/session/user_backlogs.h"

namespace belfry {

struct SessionOptions {
  uint64_t boot_id = 0;
  size_t mailbox_bytes = 0;
  double requests_per_second = 0;
  double publish_bytes_per_second = 0;
};

// What the sessions of one worker share. It is also where their output goes.
struct SessionHost {
  explicit SessionHost(const SessionOptions& session_options) : options(session_options) {}

  // These do nothing while there is no link.
  void ToBroker(uint64_t connection, v1::Up item);
  void ToBroker(uint64_t connection, v1::Commands commands);
  void Release(uint64_t connection, CloseReason reason);

  const SessionOptions options;
  Fanout fanout{options.mailbox_bytes};
  RpcParser parser;
  ItemQueue outgoing;
  UserBacklogs backlogs;
  bool linked = false;
};

// The rules for one socket, with no I/O: messages, the broker's items and the time go in, and
// frames and items for the broker come out through the host. session.cc opens with the rules.
class Session {
 public:
  // The broker has just recorded the socket. With `gaps`, the client understands rt.gap.
  Session(SessionHost& host, Recipient& recipient, uint64_t number, const v1::Principal& who,
          bool gaps, Now now);

  void OnText(std::string_view text, Now now);
  void OnBinary(std::string_view bytes, Now now);
  void OnBroker(const v1::Down& item, Now now);
  void OnLinkLost(Now now);
  void OnLinked();
  // The broker says that something on a topic that it holds, or if that is empty on any, is
  // missing.
  void OnGap(std::string_view topic, Now now);

  void OnMissed(std::string_view topic) { subscriptions_.NoteMissed(topic); }
  // The mailbox has overflowed, and if `drained` it has room again.
  void OnOverflow(bool drained);

  // Call OnTime when deadline() has come.
  Time deadline() const;
  void OnTime(Now now);

  // Releases everything. Only the first reason counts.
  void End(CloseReason reason);
  std::optional<CloseReason> ended() const { return ended_; }

  // The client's next message should not be read before this. kNever while the broker is behind
  // with this socket's earlier ones, which is how a publishing client is slowed.
  Time read_at() const;
  // For a message that has been read. If its user has too many requests unanswered, this puts the
  // socket in line and returns true. Pass the message in when the host's backlogs release it.
  bool WaitForTurn() { return active() && host_.backlogs.Hold(backlog_key(), number_); }

 private:
  // A message that is being read.
  struct Incoming {
    PendingMessage pending;
    v1::Commands commands;
  };

  bool active() const { return !ended_ && !doomed_; }
  ConnectionId id() const { return {host_.options.boot_id, number_}; }
  UserBacklogs::User backlog_key() const;

  bool AdmitRequest(size_t bytes, Now now);
  void Penalize(size_t bytes, Now now);
  void Handle(const RpcRequest& request, const RpcMessage& message, Incoming& incoming, Now now);
  void Add(Translation translation, std::string_view id, std::string_view error_id,
           Incoming& incoming, Now now);
  void Submit(Incoming incoming, Now now);
  void Send(std::string_view json);

  void OnResults(const v1::Results& results, Now now);
  void OnSuspended(std::string_view topic, Now now);
  void Renew(const v1::Principal& who, Now now);
  void OnReport(const v1::Report& report);
  void SettleOverdue(Now now);
  void Complete(const v1::Results& results, Now now);
  bool Apply(const PendingMessage::Call& call, const v1::Result& result, Now now);
  void Reconcile(const v1::Result& result, Now now);
  bool AwaitsSubscribe(std::string_view topic) const;

  void DropPending();
  void Doom(Now now);
  void HoldAutomaticTopics();
  void RestoreSoon(Now now);
  void Restore();

  SessionHost& host_;
  Recipient& recipient_;
  uint64_t number_;
  v1::Principal who_;
  Subscriptions subscriptions_;
  // Waiting for results, and for reports after those. Both are oldest first.
  std::list<PendingMessage> pending_;
  std::list<PendingMessage> reporting_;
  uint64_t last_group_ = 0;
  TokenBucket requests_;
  TokenBucket published_bytes_;
  Time quiet_until_;
  Time expiry_;
  Time give_up_at_ = kNever;  // Set while the broker does not know this socket.
  Time restore_at_ = kNever;
  bool gaps_;
  bool doomed_ = false;
  std::optional<CloseReason> ended_;
};

}  // namespace belfry

#pragma once

#include <cstdint>
#include <list>
#include <optional>
#include <string_view>

#include "belfry/v1/link.pb.h"
#include "common/base/clock.h"
#include "common/base/ids.h"
#include "gateway/fanout/recipient.h"
#include "gateway/jsonrpc/commands.h"
#include "gateway/session/close_reason.h"
#include "gateway/session/held_topics.h"
#include "gateway/session/pending_message.h"
#include "gateway/session/request_limiter.h"
#include "gateway/session/session_host.h"
#include "gateway/session/user_backlogs.h"

namespace belfry {

// The state machine of one client's socket on the bus, whatever transport carries it. It does no
// I/O: the client's messages, the broker's items and the time go in, and messages and items come
// out through the SessionHost. session.cc opens with the rules.
class Session {
 public:
  // Starts the session of a socket that the broker has just recorded under `number`. `gaps` says
  // whether the client understands rt.gap.
  Session(SessionHost& host, Recipient& recipient, uint64_t number, const v1::Principal& who,
          bool gaps, Now now);

  uint64_t number() const { return number_; }

  // These handle one message from the client. Text must be UTF-8.
  void OnText(std::string_view text, Now now);
  void OnBinary(std::string_view bytes, Now now);

  // Handles an item that the broker has addressed to this socket.
  void OnBroker(const v1::Down& item, Now now);
  void OnLinkLost(Now now);
  // Restores the socket, its topics and its unanswered commands on a new link.
  void OnLinked();
  // Handles the broker's report that events may be missing on `topic`, which the socket holds. An
  // empty `topic` stands for all of them.
  void OnGap(std::string_view topic, Now now);

  // Notes that the mailbox had no room for events on `topic`.
  void OnDropped(std::string_view topic) { topics_.NoteDropped(topic); }
  // Handles a mailbox that has overflowed. `drained` says whether it has emptied since.
  void OnOverflow(bool drained);

  // Returns when OnTime must next be called.
  Time deadline() const;
  void OnTime(Now now);

  // Ends the session, leaves its topics and tells the broker. Only the first call has any effect.
  void End(CloseReason reason);
  std::optional<CloseReason> ended() const { return ended_; }

  // Returns the time before which the client's next message should not be read. It is kNever while
  // the broker has too many of this socket's messages to answer, which is how a publisher is
  // slowed.
  Time read_at() const;
  // Call this before passing in a message. If the user has too many requests unanswered, it puts
  // the socket in line and returns true. Keep the message until UserBacklogs releases the socket.
  bool WaitForTurn() { return active() && host_.backlogs.Hold(backlog_key(), number_); }

 private:
  // A client's message while its requests are being translated.
  struct IncomingMessage {
    PendingMessage pending;
    v1::Commands commands;
  };

  bool active() const { return !ended_ && !close_scheduled_; }
  ConnectionId id() const { return {host_.options.boot_id, number_}; }
  UserBacklogs::User backlog_key() const { return backlog_key_; }

  bool AdmitRequest(size_t bytes, Now now);
  void Handle(const RpcRequest& request, const RpcMessage& message, IncomingMessage& incoming,
              Now now);
  void Add(Translation translation, std::string_view id, std::string_view error_id,
           IncomingMessage& incoming, Now now);
  void Submit(IncomingMessage incoming, Now now);
  void Send(std::string_view json);

  void OnResults(const v1::Results& results, Now now);
  void OnSuspended(std::string_view topic, Now now);
  void Renew(const v1::Principal& who, Now now);
  void OnReport(const v1::Report& report);
  void SettleOverdue(Now now);
  void Complete(const v1::Results& results, Now now);
  bool Apply(const PendingMessage::PendingCommand& asked, const v1::Result& result, Now now);
  void Reconcile(const v1::Result& result, Now now);
  bool AwaitsSubscribe(std::string_view topic) const;

  v1::Principal Who() const;
  void DropPending();
  // Stops all delivery, and ends the session a little later. It is for a client that cannot be told
  // of a gap.
  void ScheduleClose(Now now);
  void HoldAutomaticTopics();
  void RestoreSoon(Now now);
  void Restore();

  SessionHost& host_;
  Recipient& recipient_;
  uint64_t number_;
  std::string who_;  // An encoded Principal, which takes a third of the memory of a parsed one.
  UserBacklogs::User backlog_key_ = 0;
  HeldTopics topics_;
  std::list<PendingMessage> pending_;    // The messages that await results, oldest first.
  std::list<PendingMessage> reporting_;  // Those that have results and await delivery reports.
  uint64_t last_group_ = 0;
  RequestLimiter limiter_;
  Time expiry_;               // When the token expires.
  Time give_up_at_ = kNever;  // When to end, if the broker has not restored the socket by then.
  Time restore_at_ = kNever;  // When to ask for the suspended topics again.
  bool gaps_;
  bool close_scheduled_ = false;
  std::optional<CloseReason> ended_;
};

}  // namespace belfry

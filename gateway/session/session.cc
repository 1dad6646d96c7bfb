// The rules of a session:
//
// 1. A message's requests that need the broker go to it as one group, and the message gets one
//    reply. Groups are answered in order. Other requests are answered here.
// 2. A topic starts and stops delivering at the point where its reply is sent, so no event precedes
//    a subscribe's reply or follows an unsubscribe's.
// 3. A group that the broker has not answered in 5 s is settled here: its unsubscribes succeed and
//    anything new is unavailable. The broker's late answer only brings the two in line.
// 4. When the link is lost, a socket that understands gaps suspends its topics and waits. On the
//    next link it is restored, and each topic ends in rt.gap or rt.revoked. The same goes for one
//    topic whose gate cannot be asked.
// 5. Any other socket is closed wherever it would have been sent rt.gap or `unavailable`.

#include "gateway/session/session.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/hash/hash.h"
#include "common/protocol/link_terms.h"
#include "common/protocol/principal.h"
#include "common/protocol/topic.h"
#include "gateway/jsonrpc/messages.h"

namespace belfry {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;

constexpr size_t kMaxPendingMessages = 256;
constexpr seconds kRestoreRetry{1};
constexpr milliseconds kCloseSpread{3000};

bool IsUnavailable(v1::Refusal refusal) {
  return refusal != v1::REFUSAL_UNSPECIFIED && ErrorFor(refusal).code == kUnavailable.code;
}

}  // namespace

Session::Session(SessionHost& host, Recipient& recipient, uint64_t number, const v1::Principal& who,
                 bool gaps, Now now)
    : host_(host),
      recipient_(recipient),
      number_(number),
      topics_(host.fanout, recipient),
      gaps_(gaps) {
  Renew(who, now);
  HoldAutomaticTopics();
}

// The client's side.

void Session::OnText(std::string_view text, Now now) {
  if (!active()) return;
  const absl::StatusOr<RpcMessage> message = host_.parser.Parse(text);
  if (!message.ok()) {
    return Send(AdmitRequest(text.size(), now)
                    ? ErrorReply("null", kParseError, {.detail = Std(message.status().message())})
                    : ErrorReply("null", kRateLimited));
  }
  IncomingMessage incoming{{message->batch, ++last_group_, now.steady + kAnswerTime}};
  for (const RpcRequest& request : message->requests) {
    if (AdmitRequest(text.size() / message->requests.size(), now)) {
      Handle(request, *message, incoming, now);
    } else {
      incoming.pending.AddAnswered(ErrorReply(request.id, kRateLimited, {request.Text("topic")}));
    }
  }
  Submit(std::move(incoming), now);
}

void Session::OnBinary(std::string_view bytes, Now now) {
  if (!active()) return;
  Translation translation = ToCommand(bytes);
  if (!AdmitRequest(bytes.size(), now)) {
    const auto* command = std::get_if<v1::Command>(&translation);
    return Send(ErrorReply("null", kRateLimited,
                           command == nullptr ? RpcErrorData{} : RpcErrorData{command->topic()}));
  }
  IncomingMessage incoming{{/*batch=*/false, ++last_group_, now.steady + kAnswerTime}};
  Add(std::move(translation), /*id=*/"", /*error_id=*/"null", incoming, now);
  Submit(std::move(incoming), now);
}

Time Session::read_at() const {
  return pending_.size() >= kMaxPendingMessages && host_.linked ? kNever : limiter_.paused_until();
}

bool Session::AdmitRequest(size_t bytes, Now now) {
  return limiter_.AdmitRequest(bytes, host_.options.requests_per_second, now.steady);
}

void Session::Handle(const RpcRequest& request, const RpcMessage& message,
                     IncomingMessage& incoming, Now now) {
  if (!request.flaw.empty()) {
    incoming.pending.AddAnswered(ErrorReply(request.id, kInvalidRequest, {.detail = request.flaw}));
  } else if (request.method == "rt.ping") {
    incoming.pending.AddAnswered(ResultReply(request.id, R"({"pong":true})"));
  } else if (request.method == "rt.session") {
    incoming.pending.AddAnswered(ResultReply(request.id, SessionJson(id(), Who())));
  } else {
    Add(ToCommand(request, message), request.id, request.id, incoming, now);
  }
}

void Session::Add(Translation translation, std::string_view id, std::string_view error_id,
                  IncomingMessage& incoming, Now now) {
  if (const auto* rejection = std::get_if<Rejection>(&translation)) {
    return incoming.pending.AddAnswered(ErrorReply(error_id, rejection->error, rejection->data));
  }
  auto& command = std::get<v1::Command>(translation);
  const size_t bytes = command.publish().body().size();
  if (!limiter_.AdmitBody(bytes, host_.options.publish_bytes_per_second, now.steady)) {
    return incoming.pending.AddAnswered(ErrorReply(error_id, kRateLimited, {command.topic()}));
  }
  incoming.pending.AddCommand(id, command);
  *incoming.commands.add_commands() = std::move(command);
}

void Session::Submit(IncomingMessage incoming, Now now) {
  if (incoming.pending.commands().empty()) return Send(incoming.pending.Reply());
  incoming.commands.set_id(incoming.pending.group());
  host_.ToBroker(number_, std::move(incoming.commands));
  host_.backlogs.Add(backlog_key(), incoming.pending.bytes());
  pending_.push_back(std::move(incoming.pending));
  if (!host_.linked) SettleOverdue(now);
}

void Session::Send(std::string_view json) {
  if (!json.empty()) host_.fanout.Send(recipient_, json);
}

// The broker's side.

void Session::OnBroker(const v1::Down& item, Now now) {
  // A scheduled close invites the client to come back, so a removal must still override it.
  if (ended_ || (close_scheduled_ && !item.has_refused())) return;
  switch (item.kind_case()) {
    case v1::Down::kResults:
      return OnResults(item.results(), now);
    case v1::Down::kReport:
      return OnReport(item.report());
    case v1::Down::kAssigned:
      return topics_.HoldForBackend(item.assigned());
    case v1::Down::kRevoked:
      return Send(topics_.Revoke(item.revoked()));
    case v1::Down::kSuspended:
      return OnSuspended(item.suspended(), now);
    case v1::Down::kRefused:
      return End(item.refused() == v1::REFUSAL_REMOVED ? CloseReason::kRemoved
                                                       : CloseReason::kBrokerUnavailable);
    case v1::Down::kOpened:  // The broker has restored the socket on a new link.
      give_up_at_ = kNever;
      Renew(item.opened(), now);
      return HoldAutomaticTopics();
    case v1::Down::kChanged:
      return Renew(item.changed(), now);
    case v1::Down::kHello:
    case v1::Down::kPublication:
    case v1::Down::kTicket:
    case v1::Down::kMembersChanged:
    case v1::Down::kMissed:
    case v1::Down::KIND_NOT_SET:
      return;
  }
}

void Session::OnResults(const v1::Results& results, Now now) {
  if (!pending_.empty() && pending_.front().group() == results.id() &&
      std::cmp_equal(pending_.front().commands().size(), results.results_size())) {
    return Complete(results, now);
  }
  for (const v1::Result& result : results.results()) {
    for (const v1::Revoked& revoked : result.revoked()) Send(topics_.Revoke(revoked));
    if (result.has_refreshed()) Renew(result.refreshed(), now);
    if (result.has_held()) Reconcile(result, now);
  }
}

void Session::OnSuspended(std::string_view topic, Now now) {
  if (!topics_.Holds(topic)) return;
  if (!gaps_) return End(CloseReason::kBrokerUnavailable);
  topics_.Suspend(topic);
  RestoreSoon(now);
}

void Session::Renew(const v1::Principal& who, Now now) {
  who_ = who.SerializeAsString();
  // Each guest counts as a user.
  backlog_key_ = IsGuest(who) ? absl::HashOf(number_) : absl::HashOf(who.user());
  expiry_ = now.SteadyAt(FromTimestamp(who.expires_at()));
}

v1::Principal Session::Who() const {
  v1::Principal who;
  who.ParseFromString(who_);
  return who;
}

void Session::OnReport(const v1::Report& report) {
  const auto waiting = std::ranges::find(reporting_, report.group(), &PendingMessage::group);
  if (waiting == reporting_.end()) return;
  waiting->OnReport(report);
  if (waiting->awaits_reports()) return;
  Send(waiting->Reply());
  reporting_.erase(waiting);
}

void Session::SettleOverdue(Now now) {
  while (!reporting_.empty() && (!host_.linked || now.steady >= reporting_.front().deadline())) {
    Send(reporting_.front().Reply());
    reporting_.pop_front();
  }
  while (!pending_.empty()) {
    const bool worth_waiting = host_.linked || pending_.front().subscribes();
    if (worth_waiting && now.steady < pending_.front().deadline()) return;
    v1::Results results;
    for (const PendingMessage::PendingCommand& asked : pending_.front().commands()) {
      results.add_results()->set_refusal(asked.kind == v1::Command::kUnsubscribe
                                             ? v1::REFUSAL_UNSPECIFIED
                                             : v1::REFUSAL_UNAVAILABLE);
    }
    Complete(results, now);
  }
}

// Answers the oldest pending message.
void Session::Complete(const v1::Results& results, Now now) {
  PendingMessage pending = std::move(pending_.front());
  pending_.pop_front();
  host_.backlogs.Remove(backlog_key(), pending.bytes());
  std::vector<std::string> notices;
  for (int i = 0; i < results.results_size(); ++i) {
    const PendingMessage::PendingCommand& asked = pending.commands()[i];
    const v1::Result& result = results.results(i);
    for (const v1::Revoked& revoked : result.revoked()) {
      notices.push_back(topics_.Revoke(revoked));
    }
    pending.OnResult(asked, Apply(asked, result, now) ? result : v1::Result::default_instance(),
                     now);
    if (ended_) return;
  }
  // An rt.revoked precedes the reply, unless the reply may acknowledge that very topic.
  const bool reply_first = !notices.empty() && pending.subscribes();
  if (reply_first) Send(pending.Reply());
  for (const std::string& notice : notices) Send(notice);
  if (pending.awaits_reports()) return reporting_.push_back(std::move(pending));
  if (!reply_first) Send(pending.Reply());
}

// Applies a result to this socket's topics and principal. Returns false if the client should be
// told of success although the broker refused the command.
bool Session::Apply(const PendingMessage::PendingCommand& asked, const v1::Result& result,
                    Now now) {
  const std::string& topic = asked.topic;
  if (result.has_refreshed()) Renew(result.refreshed(), now);
  if (asked.kind == v1::Command::kUnsubscribe) topics_.Drop(topic);
  if (asked.kind != v1::Command::kSubscribe) return true;
  if (result.held()) topics_.Hold(topic);
  if (!IsUnavailable(result.refusal())) return true;
  // A subscribe to a topic that the socket already holds needs no decision from the broker.
  const v1::Principal who = Who();
  if (topics_.Holds(topic) || (!IsGuest(who) && (topic == NotificationsTopic(who.user()) ||
                                                 topic == AuthzTopic(who.user())))) {
    return false;
  }
  if (!gaps_) End(CloseReason::kBrokerUnavailable);
  return true;
}

// Handles a result that no client waits for: a late one, or that of restoring a topic.
void Session::Reconcile(const v1::Result& result, Now now) {
  const std::string& topic = result.topic();
  if (!topics_.Holds(topic)) {
    if (!result.held() || AwaitsSubscribe(topic)) return;
    v1::Commands undo;
    v1::Command& command = *undo.add_commands();
    command.set_topic(topic);
    command.mutable_unsubscribe();
    host_.ToBroker(number_, std::move(undo));
  } else if (result.held()) {
    topics_.Hold(topic);
  } else if (IsUnavailable(result.refusal())) {
    RestoreSoon(now);
  } else {
    v1::Revoked revoked;
    revoked.set_topic(topic);
    revoked.set_reason("unsubscribed");
    Send(topics_.Revoke(revoked));
  }
}

bool Session::AwaitsSubscribe(std::string_view topic) const {
  return std::ranges::any_of(pending_, [&](const PendingMessage& pending) {
    return std::ranges::any_of(
        pending.commands(), [&](const PendingMessage::PendingCommand& asked) {
          return asked.kind == v1::Command::kSubscribe && asked.topic == topic;
        });
  });
}

// Losing the link and finding it again.

void Session::OnLinkLost(Now now) {
  if (!active()) return;
  if (!gaps_) return ScheduleClose(now);
  topics_.SuspendAll();
  restore_at_ = kNever;
  give_up_at_ = std::min(give_up_at_, now.steady + kMaxLinkOutage);
  SettleOverdue(now);
}

void Session::OnGap(std::string_view topic, Now now) {
  if (!active()) return;
  if (!gaps_) return ScheduleClose(now);
  topic.empty() ? topics_.AnnounceGaps("broker_unavailable")
                : topics_.AnnounceGap(topic, "broker_unavailable");
}

void Session::DropPending() {
  for (const PendingMessage& pending : pending_)
    host_.backlogs.Remove(backlog_key(), pending.bytes());
  pending_.clear();
  reporting_.clear();
}

void Session::ScheduleClose(Now now) {
  topics_.SuspendAll();
  DropPending();
  // The closes are spread out, so that the clients do not all come back at once.
  close_scheduled_ = true;
  give_up_at_ = now.steady + milliseconds(absl::HashOf(id()) % kCloseSpread.count());
}

void Session::OnLinked() {
  if (!active()) return;
  v1::Up item;
  *item.mutable_open()->mutable_restored() = Who();
  host_.ToBroker(number_, std::move(item));
  Restore();
  for (const PendingMessage& pending : pending_) host_.ToBroker(number_, pending.ToResend());
}

void Session::HoldAutomaticTopics() {
  const v1::Principal who = Who();
  if (!IsGuest(who)) topics_.HoldAutomatic(NotificationsTopic(who.user()));
  topics_.HoldAutomatic(ConnectionTopic(id()));
}

void Session::RestoreSoon(Now now) {
  restore_at_ = std::min(restore_at_, now.steady + kRestoreRetry);
}

void Session::Restore() {
  restore_at_ = kNever;
  for (v1::Commands& group : topics_.RestoreCommands()) host_.ToBroker(number_, std::move(group));
}

// Time, and the end.

void Session::OnOverflow(bool drained) {
  if (!gaps_) return End(CloseReason::kSlowConsumer);
  if (drained) topics_.AnnounceDrops();
}

Time Session::deadline() const {
  if (ended_) return kNever;
  const auto oldest = [](const auto& list) {
    return list.empty() ? kNever : list.front().deadline();
  };
  return std::min({expiry_, give_up_at_, restore_at_, oldest(pending_), oldest(reporting_)});
}

void Session::OnTime(Now now) {
  if (ended_) return;
  if (now.steady >= expiry_) return End(CloseReason::kTokenExpired);
  if (now.steady >= give_up_at_) {
    return End(close_scheduled_ ? CloseReason::kBrokerLost : CloseReason::kBrokerUnavailable);
  }
  if (now.steady >= restore_at_) Restore();
  SettleOverdue(now);
}

void Session::End(CloseReason reason) {
  if (ended_) return;
  ended_ = reason;
  DropPending();
  topics_.Clear();
  host_.Release(number_, reason);
}

}  // namespace belfry

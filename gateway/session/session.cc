// The rules:
//
// 1. A message's requests that need the broker go to it as one group, and the message gets one
//    reply. Groups are answered in order. Other requests are answered here.
// 2. A topic starts and stops delivering at the point where its reply is sent, so no event precedes
//    a subscribe's reply or follows an unsubscribe's.
// 3. A group that the broker has not answered in 5 s is settled here: its unsubscribes succeed and
//    anything new is unavailable. The broker's late answer only brings the two in line.
// 4. When the link is lost, a socket that understands gaps suspends its topics and waits. On the
//    next link it is replayed, and each topic ends in rt.gap or rt.revoked. The same goes for one
//    topic whose gate cannot be asked.
// 5. Any other socket is closed wherever it would have been sent rt.gap or `unavailable`.

#include "gateway/session/session.h"

#include <fmt/format.h>
#include <algorithm>
#include <utility>

#include "absl/hash/hash.h"
#include "common/base/json.h"
#include "common/protocol/link_terms.h"
#include "common/protocol/principal.h"
#include "common/protocol/topic.h"
#include "gateway/link/link.h"

namespace belfry {
namespace {

using std::chrono::microseconds;
using std::chrono::milliseconds;
using std::chrono::seconds;

constexpr size_t kMaxPendingMessages = 256;
constexpr seconds kRestoreRetry{1};
constexpr milliseconds kCloseSpread{3000};

bool Unavailable(v1::Refusal refusal) {
  return refusal != v1::REFUSAL_UNSPECIFIED && ErrorFor(refusal).code == kUnavailable.code;
}

}  // namespace

void SessionHost::ToBroker(uint64_t connection, v1::Up item) {
  item.set_connection(connection);
  if (linked) outgoing.Push(item);
}

void SessionHost::ToBroker(uint64_t connection, v1::Commands commands) {
  v1::Up item;
  *item.mutable_commands() = std::move(commands);
  ToBroker(connection, std::move(item));
}

void SessionHost::Release(uint64_t connection, CloseReason reason) {
  v1::Up item;
  item.mutable_close()->set_reason(std::string(Describe(reason).name));
  ToBroker(connection, std::move(item));
}

Session::Session(SessionHost& host, Recipient& recipient, uint64_t number, const v1::Principal& who,
                 bool gaps, Now now)
    : host_(host),
      recipient_(recipient),
      number_(number),
      subscriptions_(host.fanout, recipient),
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
  Incoming incoming{{message->batch, ++last_group_, now.steady + kAnswerTime}};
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
  Incoming incoming{{/*batch=*/false, ++last_group_, now.steady + kAnswerTime}};
  Add(std::move(translation), /*id=*/"", /*error_id=*/"null", incoming, now);
  Submit(std::move(incoming), now);
}

Time Session::read_at() const {
  return pending_.size() >= kMaxPendingMessages && host_.linked ? kNever : quiet_until_;
}

// Each guest counts as a user.
UserBacklogs::User Session::backlog_key() const {
  return IsGuest(who_) ? absl::HashOf(number_) : absl::HashOf(who_.user());
}

bool Session::AdmitRequest(size_t bytes, Now now) {
  const double rate = host_.options.requests_per_second;
  if (requests_.Take(1, {rate, 2 * rate}, now.steady)) return true;
  Penalize(bytes, now);
  return false;
}

// Refusing is work too. This keeps a flood to a small part of the worker's time.
void Session::Penalize(size_t bytes, Now now) {
  quiet_until_ = std::max(quiet_until_, now.steady) + microseconds(100 + bytes / 10);
}

void Session::Handle(const RpcRequest& request, const RpcMessage& message, Incoming& incoming,
                     Now now) {
  if (!request.flaw.empty()) {
    incoming.pending.AddAnswered(ErrorReply(request.id, kInvalidRequest, {.detail = request.flaw}));
  } else if (request.method == "rt.ping") {
    incoming.pending.AddAnswered(ResultReply(request.id, R"({"pong":true})"));
  } else if (request.method == "rt.session") {
    incoming.pending.AddAnswered(ResultReply(
        request.id, fmt::format(R"({{"connection":"{}","user":{},"admin":{},"expires_at":"{}"}})",
                                id().ToString(), UserJson(who_), who_.admin(),
                                ToRfc3339(FromTimestamp(who_.expires_at())))));
  } else {
    Add(ToCommand(request, message), request.id, request.id, incoming, now);
  }
}

void Session::Add(Translation translation, std::string_view id, std::string_view error_id,
                  Incoming& incoming, Now now) {
  if (const auto* rejection = std::get_if<Rejection>(&translation)) {
    return incoming.pending.AddAnswered(ErrorReply(error_id, rejection->error, rejection->data));
  }
  auto& command = std::get<v1::Command>(translation);
  const size_t bytes = command.publish().body().size();
  const double rate = host_.options.publish_bytes_per_second;
  if (bytes > 0 && !published_bytes_.Take(static_cast<double>(bytes), {rate, rate}, now.steady)) {
    Penalize(bytes, now);
    return incoming.pending.AddAnswered(ErrorReply(error_id, kRateLimited, {command.topic()}));
  }
  incoming.pending.AddCall(id, command);
  *incoming.commands.add_commands() = std::move(command);
}

void Session::Submit(Incoming incoming, Now now) {
  if (incoming.pending.calls().empty()) return Send(incoming.pending.Reply());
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
  // A doomed socket would be told to come back, so it must still hear that it is removed.
  if (ended_ || (doomed_ && !item.has_refused())) return;
  switch (item.kind_case()) {
    case v1::Down::kResults:
      return OnResults(item.results(), now);
    case v1::Down::kReport:
      return OnReport(item.report());
    case v1::Down::kAssigned:
      return subscriptions_.HoldForBackend(item.assigned());
    case v1::Down::kRevoked:
      return Send(subscriptions_.Revoke(item.revoked()));
    case v1::Down::kSuspended:
      return OnSuspended(item.suspended(), now);
    case v1::Down::kRefused:
      return End(item.refused() == v1::REFUSAL_REMOVED ? CloseReason::kRemoved
                                                       : CloseReason::kBrokerUnavailable);
    case v1::Down::kOpened:  // After a replay.
      give_up_at_ = kNever;
      return HoldAutomaticTopics();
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
      std::cmp_equal(pending_.front().calls().size(), results.results_size())) {
    return Complete(results, now);
  }
  for (const v1::Result& result : results.results()) {
    for (const v1::Revoked& revoked : result.revoked()) Send(subscriptions_.Revoke(revoked));
    if (result.has_refreshed()) Renew(result.refreshed(), now);
    if (result.has_held()) Reconcile(result, now);
  }
}

void Session::OnSuspended(std::string_view topic, Now now) {
  if (!subscriptions_.Holds(topic)) return;
  if (!gaps_) return End(CloseReason::kBrokerUnavailable);
  subscriptions_.Suspend(topic);
  RestoreSoon(now);
}

void Session::Renew(const v1::Principal& who, Now now) {
  who_ = who;
  expiry_ = now.SteadyAt(FromTimestamp(who_.expires_at()));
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
    for (const PendingMessage::Call& call : pending_.front().calls()) {
      results.add_results()->set_refusal(call.kind == v1::Command::kUnsubscribe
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
    const PendingMessage::Call& call = pending.calls()[i];
    const v1::Result& result = results.results(i);
    for (const v1::Revoked& revoked : result.revoked()) {
      notices.push_back(subscriptions_.Revoke(revoked));
    }
    pending.OnResult(call, Apply(call, result, now) ? result : v1::Result::default_instance(), now);
    if (ended_) return;
  }
  // A notice precedes the reply, unless that may acknowledge the very topic.
  const bool reply_first = !notices.empty() && pending.subscribes();
  if (reply_first) Send(pending.Reply());
  for (const std::string& notice : notices) Send(notice);
  if (pending.awaits_reports()) return reporting_.push_back(std::move(pending));
  if (!reply_first) Send(pending.Reply());
}

// Makes a result true of this socket. Returns false if the call has succeeded in spite of it.
bool Session::Apply(const PendingMessage::Call& call, const v1::Result& result, Now now) {
  const std::string& topic = call.topic;
  if (result.has_refreshed()) Renew(result.refreshed(), now);
  if (call.kind == v1::Command::kUnsubscribe) subscriptions_.Drop(topic);
  if (call.kind != v1::Command::kSubscribe) return true;
  if (result.held()) subscriptions_.Hold(topic);
  if (!Unavailable(result.refusal())) return true;
  // A repeat needs no decision.
  if (subscriptions_.Holds(topic) || (!IsGuest(who_) && (topic == NotificationsTopic(who_.user()) ||
                                                         topic == AuthzTopic(who_.user())))) {
    return false;
  }
  if (!gaps_) End(CloseReason::kBrokerUnavailable);
  return true;
}

// Takes a result that no client waits for: a late one, or that of a replay.
void Session::Reconcile(const v1::Result& result, Now now) {
  const std::string& topic = result.topic();
  if (!subscriptions_.Holds(topic)) {
    if (!result.held() || AwaitsSubscribe(topic)) return;
    v1::Commands undo;
    v1::Command& command = *undo.add_commands();
    command.set_topic(topic);
    command.mutable_unsubscribe();
    host_.ToBroker(number_, std::move(undo));
  } else if (result.held()) {
    subscriptions_.Hold(topic);
  } else if (Unavailable(result.refusal())) {
    RestoreSoon(now);
  } else {
    v1::Revoked revoked;
    revoked.set_topic(topic);
    revoked.set_reason("unsubscribed");
    Send(subscriptions_.Revoke(revoked));
  }
}

bool Session::AwaitsSubscribe(std::string_view topic) const {
  return std::ranges::any_of(pending_, [&](const PendingMessage& pending) {
    return std::ranges::any_of(pending.calls(), [&](const PendingMessage::Call& call) {
      return call.kind == v1::Command::kSubscribe && call.topic == topic;
    });
  });
}

// Losing the link and finding it again.

void Session::OnLinkLost(Now now) {
  if (!active()) return;
  if (!gaps_) return Doom(now);
  subscriptions_.SuspendAll();
  restore_at_ = kNever;
  give_up_at_ = std::min(give_up_at_, now.steady + Link::kPatience);
  SettleOverdue(now);
}

void Session::OnGap(std::string_view topic, Now now) {
  if (!active()) return;
  if (!gaps_) return Doom(now);
  topic.empty() ? subscriptions_.AnnounceGaps("broker_unavailable")
                : subscriptions_.AnnounceGap(topic, "broker_unavailable");
}

void Session::DropPending() {
  for (const PendingMessage& pending : pending_)
    host_.backlogs.Remove(backlog_key(), pending.bytes());
  pending_.clear();
  reporting_.clear();
}

void Session::Doom(Now now) {
  subscriptions_.SuspendAll();
  DropPending();
  // Spread out, so that the clients do not all come back at once.
  doomed_ = true;
  give_up_at_ = now.steady + milliseconds(absl::HashOf(id()) % kCloseSpread.count());
}

void Session::OnLinked() {
  if (!active()) return;
  v1::Up item;
  *item.mutable_open()->mutable_restored() = who_;
  host_.ToBroker(number_, std::move(item));
  Restore();
  for (const PendingMessage& pending : pending_) host_.ToBroker(number_, pending.ToResend());
}

void Session::HoldAutomaticTopics() {
  if (!IsGuest(who_)) subscriptions_.HoldAutomatic(NotificationsTopic(who_.user()));
  subscriptions_.HoldAutomatic(ConnectionTopic(id()));
}

void Session::RestoreSoon(Now now) {
  restore_at_ = std::min(restore_at_, now.steady + kRestoreRetry);
}

void Session::Restore() {
  restore_at_ = kNever;
  for (v1::Commands& group : subscriptions_.Restorations())
    host_.ToBroker(number_, std::move(group));
}

// Time, and the end.

void Session::OnOverflow(bool drained) {
  if (!gaps_) return End(CloseReason::kSlowConsumer);
  if (drained) subscriptions_.AnnounceMissed();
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
    return End(doomed_ ? CloseReason::kBrokerLost : CloseReason::kBrokerUnavailable);
  }
  if (now.steady >= restore_at_) Restore();
  SettleOverdue(now);
}

void Session::End(CloseReason reason) {
  if (ended_) return;
  ended_ = reason;
  DropPending();
  subscriptions_.Clear();
  host_.Release(number_, reason);
}

}  // namespace belfry

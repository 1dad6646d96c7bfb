// The rules:
//
// 1. A message's requests that need the broker go to it as one group, and the message gets one
//    reply. Groups are answered in order. Other requests are answered here.
// 2. A topic starts and stops delivering at the point where its reply is sent, so no event precedes
//    a subscribe's reply or follows an unsubscribe's.
// 3. A group that the broker has not answered in 5 s is settled here: its unsubscribes succeed and
//    its new subscribes are unavailable. The broker's late answer only brings the two in line.
// 4. When the link is lost, a socket that understands gaps suspends its topics and waits. On the
//    next link it is replayed, and each topic ends in rt.gap or rt.revoked.
// 5. Any other socket is closed wherever it would have been sent rt.gap or `unavailable`.

#include "gateway/session/session.h"

#include <fmt/format.h>
#include <algorithm>

#include "absl/hash/hash.h"
#include "common/json.h"
#include "common/topic.h"
#include "gateway/link/link.h"

namespace belfry {
namespace {

using std::chrono::microseconds;
using std::chrono::milliseconds;
using std::chrono::seconds;

constexpr seconds kAnswerTime{5};
constexpr seconds kRestoreRetry{1};
constexpr milliseconds kCloseSpread{3000};

bool Unavailable(v1::Refusal refusal) {
  return refusal != v1::REFUSAL_UNSPECIFIED && ErrorFor(refusal).code == kUnavailable.code;
}

std::string_view RevokeReason(v1::Refusal refusal) {
  if (refusal == v1::REFUSAL_NO_READ) return "grant_revoked";
  return "unsubscribed";
}

}  // namespace

v1::Up& SessionHost::ToBroker(uint64_t connection) {
  v1::Up& item = *outgoing.add_items();
  item.set_connection(connection);
  return item;
}

Session::Session(SessionHost& host, Recipient& recipient, uint64_t number, v1::Principal who,
                 bool gaps, Now now)
    : host_(host),
      recipient_(recipient),
      number_(number),
      who_(std::move(who)),
      subscriptions_(host.fanout, recipient),
      expiry_(now.SteadyAt(FromTimestamp(who_.expires_at()))),
      gaps_(gaps) {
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
  Exchange exchange{.batch = message->batch, .deadline = now.steady + kAnswerTime};
  for (const RpcRequest& request : message->requests) {
    const int commands_before = exchange.commands.commands_size();
    std::string reply = AdmitRequest(text.size() / message->requests.size(), now)
                            ? Handle(request, exchange.commands)
                            : ErrorReply(request.id, kRateLimited, {request.Text("topic")});
    exchange.slots.push_back({std::string(request.id), std::move(reply),
                              exchange.commands.commands_size() > commands_before});
  }
  if (exchange.commands.commands().empty()) return Reply(exchange);
  exchange.commands.set_id(++last_group_);
  if (host_.linked) *host_.ToBroker(number_).mutable_commands() = exchange.commands;
  pending_.push_back(std::move(exchange));
  SettleOverdue(now);
}

void Session::OnBinary(std::string_view bytes, Now now) {
  if (!active()) return;
  Send(AdmitRequest(bytes.size(), now)
           ? ErrorReply("null", kInvalidRequest, {.detail = "requests are text frames"})
           : ErrorReply("null", kRateLimited));
}

bool Session::AdmitRequest(size_t bytes, Now now) {
  const double rate = host_.options.requests_per_second;
  if (requests_.Take(1, {rate, 2 * rate}, now.steady)) return true;
  // Refusing is work too. This keeps a flood to a small part of the worker's time.
  quiet_until_ = std::max(quiet_until_, now.steady) + microseconds(100 + bytes / 10);
  return false;
}

// Either returns the reply, or adds a command whose result will make it.
std::string Session::Handle(const RpcRequest& request, v1::Commands& commands) {
  if (!request.flaw.empty())
    return ErrorReply(request.id, kInvalidRequest, {.detail = request.flaw});
  if (request.method == "rt.ping") return ResultReply(request.id, R"({"pong":true})");
  if (request.method == "rt.session") {
    return ResultReply(
        request.id, fmt::format(R"({{"connection":"{}","user":{},"admin":{},"expires_at":"{}"}})",
                                id().ToString(), Quoted(who_.user()), who_.admin(),
                                ToRfc3339(FromTimestamp(who_.expires_at()))));
  }
  const bool subscribe = request.method == "rt.subscribe";
  if (!subscribe && request.method != "rt.unsubscribe") {
    return ErrorReply(request.id, kMethodNotFound);
  }
  const std::optional<std::string_view> topic = request.Text("topic");
  if (!topic) {
    return ErrorReply(request.id, kInvalidParams, {.detail = "params.topic must be a string"});
  }
  if (topic->size() > kTopicBytesCeiling) return ErrorReply(request.id, kTopicTooLong, {topic});
  v1::Command& command = *commands.add_commands();
  command.set_topic(CanonicalTopic(*topic));
  if (subscribe) {
    command.mutable_subscribe();
  } else {
    command.mutable_unsubscribe();
  }
  return {};
}

void Session::Reply(const Exchange& exchange) {
  std::string replies;
  for (const Exchange::Slot& slot : exchange.slots) {
    if (!replies.empty() && !slot.reply.empty()) replies += ',';
    replies += slot.reply;
  }
  if (!replies.empty()) Send(exchange.batch ? '[' + replies + ']' : replies);
}

void Session::Send(std::string_view json) { host_.fanout.Send(recipient_, json); }

// The broker's side.

void Session::OnBroker(const v1::Down& item, Now now) {
  if (!active()) return;
  if (item.has_results()) return OnResults(item.results(), now);
  // The two answers to a replay.
  if (item.has_refused()) return End(CloseReason::kBrokerUnavailable);
  if (item.has_opened()) {
    give_up_at_ = kNever;
    HoldAutomaticTopics();
  }
}

void Session::OnResults(const v1::Results& results, Now now) {
  if (!pending_.empty() && pending_.front().commands.id() == results.id() &&
      pending_.front().commands.commands_size() == results.results_size()) {
    return Complete(results);
  }
  for (const v1::Result& result : results.results()) {
    if (result.has_held()) Reconcile(result, now);
  }
}

void Session::SettleOverdue(Now now) {
  while (!pending_.empty()) {
    const auto& commands = pending_.front().commands.commands();
    const bool worth_waiting =
        host_.linked || std::ranges::any_of(commands, &v1::Command::has_subscribe);
    if (worth_waiting && now.steady < pending_.front().deadline) return;
    v1::Results results;
    for (const v1::Command& command : commands) {
      results.add_results()->set_refusal(command.has_unsubscribe() ? v1::REFUSAL_UNSPECIFIED
                                                                   : v1::REFUSAL_UNAVAILABLE);
    }
    Complete(results);
  }
}

// Answers the oldest pending exchange.
void Session::Complete(const v1::Results& results) {
  Exchange exchange = std::move(pending_.front());
  pending_.pop_front();
  int next = 0;
  for (Exchange::Slot& slot : exchange.slots) {
    if (!slot.forwarded) continue;
    slot.reply = Apply(exchange.commands.commands(next), results.results(next), slot.id);
    if (ended_) return;
    ++next;
  }
  Reply(exchange);
}

std::string Session::Apply(const v1::Command& command, const v1::Result& result,
                           std::string_view id) {
  const std::string& topic = command.topic();
  v1::Refusal refusal = result.refusal();
  if (command.has_subscribe() && Unavailable(refusal)) {
    // A repeat needs no decision.
    if (subscriptions_.Holds(topic) || topic == NotificationsTopic(who_.user()) ||
        topic == AuthzTopic(who_.user())) {
      refusal = v1::REFUSAL_UNSPECIFIED;
    } else if (!gaps_) {
      End(CloseReason::kBrokerUnavailable);
    }
  }
  if (refusal != v1::REFUSAL_UNSPECIFIED) return ErrorReply(id, ErrorFor(refusal), {topic});
  if (command.has_unsubscribe()) {
    subscriptions_.Drop(topic);
    return ResultReply(id, fmt::format(R"({{"unsubscribed":{}}})", Quoted(topic)));
  }
  if (result.held()) subscriptions_.Hold(topic);
  return ResultReply(id, fmt::format(R"({{"subscribed":{}}})", Quoted(topic)));
}

// Takes a result that no client waits for: a late one, or that of a replay.
void Session::Reconcile(const v1::Result& result, Now now) {
  const std::string& topic = result.topic();
  if (!subscriptions_.Holds(topic)) {
    if (!result.held() || AwaitsSubscribe(topic)) return;
    v1::Command& command = *host_.ToBroker(number_).mutable_commands()->add_commands();
    command.set_topic(topic);
    command.mutable_unsubscribe();
  } else if (result.held()) {
    subscriptions_.Hold(topic);
  } else if (Unavailable(result.refusal())) {
    restore_at_ = std::min(restore_at_, now.steady + kRestoreRetry);
  } else {
    subscriptions_.Revoke(topic, RevokeReason(result.refusal()));
  }
}

bool Session::AwaitsSubscribe(std::string_view topic) const {
  return std::ranges::any_of(pending_, [&](const Exchange& exchange) {
    return std::ranges::any_of(exchange.commands.commands(), [&](const v1::Command& command) {
      return command.has_subscribe() && command.topic() == topic;
    });
  });
}

// Losing the link and finding it again.

void Session::OnLinkLost(Now now) {
  if (!active()) return;
  subscriptions_.SuspendAll();
  restore_at_ = kNever;
  if (gaps_) {
    give_up_at_ = std::min(give_up_at_, now.steady + Link::kPatience);
    return SettleOverdue(now);
  }
  // Spread out, so that the clients do not all come back at once.
  doomed_ = true;
  pending_.clear();
  give_up_at_ = now.steady + milliseconds(absl::HashOf(id()) % kCloseSpread.count());
}

void Session::OnLinked() {
  if (!active()) return;
  *host_.ToBroker(number_).mutable_open()->mutable_restored() = who_;
  Restore();
  for (const Exchange& exchange : pending_) {
    *host_.ToBroker(number_).mutable_commands() = exchange.commands;
  }
}

void Session::HoldAutomaticTopics() {
  subscriptions_.HoldAutomatic(NotificationsTopic(who_.user()));
  subscriptions_.HoldAutomatic(ConnectionTopic(id()));
}

void Session::Restore() {
  constexpr int kCommandsPerGroup = 1000;  // Keeps an item far below gRPC's limit.
  restore_at_ = kNever;
  v1::Commands* group = nullptr;
  for (v1::Command& command : subscriptions_.Restorations()) {
    if (group == nullptr || group->commands_size() == kCommandsPerGroup) {
      group = host_.ToBroker(number_).mutable_commands();
    }
    *group->add_commands() = std::move(command);
  }
}

// Time, and the end.

void Session::OnOverflow(bool drained) {
  if (!gaps_) return End(CloseReason::kSlowConsumer);
  if (drained) subscriptions_.AnnounceMissed();
}

Time Session::deadline() const {
  if (ended_) return kNever;
  return std::min(
      {expiry_, give_up_at_, restore_at_, pending_.empty() ? kNever : pending_.front().deadline});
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
  pending_.clear();
  subscriptions_.Clear();
  if (host_.linked) {
    host_.ToBroker(number_).mutable_close()->set_reason(std::string(Describe(reason).name));
  }
}

}  // namespace belfry

#include "gateway/jsonrpc/commands.h"

#include <fmt/format.h>
#include <simdjson.h>
#include <algorithm>

#include "common/base/clock.h"
#include "common/base/json.h"
#include "common/protocol/principal.h"
#include "common/protocol/topic.h"
#include "gateway/jsonrpc/event_formatter.h"

namespace belfry {
namespace {

// Returns a boolean parameter, which is false by default, or nothing if it has another type.
std::optional<bool> Flag(const RpcRequest& request, std::string_view name) {
  const RpcParam* param = request.Param(name);
  if (param == nullptr || param->json == "false" || param->json == "null") return false;
  if (param->json == "true") return true;
  return std::nullopt;
}

// Fills `publish` from the parameters of rt.publish. Returns what is wrong, or an empty string.
std::string_view ReadPublish(const RpcRequest& request, const RpcMessage& message,
                             v1::Command::Publish& publish) {
  const std::optional<std::string_view> event = request.Text("event");
  const std::optional<bool> exclude_self = Flag(request, "exclude_self");
  const std::optional<bool> report = Flag(request, "report");
  if (!event) return "params.event must be a string of whole Unicode characters";
  if (!exclude_self || !report) return "params.exclude_self and params.report must be booleans";
  // A report delays the batch's one reply, and these two must be answered before later events.
  const auto marks_a_position = [](const RpcRequest& other) {
    return other.method == "rt.subscribe" || other.method == "rt.members";
  };
  if (*report && std::ranges::any_of(message.requests, marks_a_position)) {
    return "a report cannot share a batch with rt.subscribe or rt.members";
  }
  const RpcParam* data = request.Param("data");
  publish.mutable_event()->assign(*event);
  publish.mutable_body()->assign(data == nullptr ? "{}" : data->json);
  publish.set_exclude_self(*exclude_self);
  publish.set_report(*report && !request.id.empty());
  return {};
}

std::string PublishedJson(const v1::PublishResponse& published) {
  std::string json = fmt::format(R"({{"subscribers":{})", published.subscribers());
  if (const v1::Delivery& delivery = published.delivery(); published.has_delivery()) {
    json +=
        fmt::format(R"(,"delivery":{{"sent":{},"dropped":{},"gone":{},"unconfirmed":{}}})",
                    delivery.sent(), delivery.dropped(), delivery.gone(), delivery.unconfirmed());
  }
  return json + (published.partial() ? R"(,"partial":true})" : "}");
}

std::string MembersJson(const v1::MembersResponse& members) {
  std::string json = fmt::format(R"({{"count":{},"members":[)", members.count());
  for (const v1::Member& member : members.members()) {
    if (json.back() != '[') json += ',';
    AppendMember(json, member);
  }
  return json + "]}";
}

}  // namespace

Translation ToCommand(const RpcRequest& request, const RpcMessage& message) {
  const std::optional<std::string_view> topic = request.Text("topic");
  v1::Command command;
  if (request.method == "rt.refresh") {
    std::string_view ticket = request.Text("ticket").value_or("");
    if (ticket.starts_with(kTicketPrefix)) ticket.remove_prefix(kTicketPrefix.size());
    if (!IsUuid(ticket)) return Rejection{kInvalidParams, {.detail = "params.ticket is no ticket"}};
    command.mutable_refresh()->set_ticket(CanonicalId(ticket));
    return command;
  }
  std::string_view problem;
  if (request.method == "rt.publish") {
    problem = ReadPublish(request, message, *command.mutable_publish());
  } else if (request.method == "rt.subscribe") {
    command.mutable_subscribe();
  } else if (request.method == "rt.unsubscribe") {
    command.mutable_unsubscribe();
  } else if (request.method == "rt.members") {
    command.mutable_members();
  } else {
    return Rejection{kMethodNotFound};
  }
  if (!topic) {
    return Rejection{kInvalidParams,
                     {.detail = "params.topic must be a string of whole Unicode characters"}};
  }
  if (!problem.empty()) return Rejection{kInvalidParams, {topic, problem}};
  if (topic->size() > kTopicBytesCeiling) return Rejection{kTopicTooLong, {topic}};
  command.set_topic(CanonicalTopic(*topic));
  return command;
}

Translation ToCommand(std::string_view binary_frame) {
  const size_t topic_bytes = binary_frame.size() < 2 ? 0 : static_cast<uint8_t>(binary_frame[1]);
  if (binary_frame.size() < 2 + topic_bytes) {
    return Rejection{
        kInvalidRequest,
        {.detail = "a binary frame is flags, the topic's length, the topic, a payload"}};
  }
  const std::string_view topic = binary_frame.substr(2, topic_bytes);
  // Unchecked, it would break the link, and this socket too when an error quoted it.
  if (!simdjson::validate_utf8(topic.data(), topic.size())) {
    return Rejection{kInvalidRequest, {.detail = "the topic is not UTF-8"}};
  }
  const auto flags = static_cast<uint8_t>(binary_frame[0]);
  if (flags != 0 && flags != kExcludeSenderFlag) {
    return Rejection{kInvalidRequest, {topic, "a client's flags must be 0 or 1"}};
  }
  v1::Command command;
  command.set_topic(CanonicalTopic(topic));
  command.mutable_publish()->set_binary(true);
  command.mutable_publish()->set_exclude_self(flags == kExcludeSenderFlag);
  command.mutable_publish()->mutable_body()->assign(binary_frame.substr(2 + topic_bytes));
  return command;
}

std::string ResultJson(v1::Command::KindCase kind, std::string_view topic,
                       const v1::Result& result) {
  if (kind == v1::Command::kPublish) return PublishedJson(result.published());
  if (kind == v1::Command::kMembers) return MembersJson(result.members());
  if (kind == v1::Command::kRefresh) {
    return fmt::format(R"({{"expires_at":"{}"}})",
                       ToRfc3339(FromTimestamp(result.refreshed().expires_at())));
  }
  return fmt::format(R"({{"{}":{}}})",
                     kind == v1::Command::kSubscribe ? "subscribed" : "unsubscribed",
                     Quoted(topic));
}

std::string SessionJson(ConnectionId connection, const v1::Principal& who) {
  std::vector<std::string> tenants;
  for (const std::string& tenant : who.details().tenants()) tenants.push_back(Quoted(tenant));
  const std::string& session = who.details().session();
  return fmt::format(
      R"({{"connection":"{}","user":{},"admin":{},"expires_at":"{}","session":{},"tenants":[{}]}})",
      connection.ToString(), UserJson(who), who.admin(), ToRfc3339(FromTimestamp(who.expires_at())),
      session.empty() ? "null" : Quoted(session), fmt::join(tenants, ","));
}

}  // namespace belfry

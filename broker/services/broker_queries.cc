#include "broker/services/broker_queries.h"

#include <optional>
#include <utility>

#include "broker/sockets/registry/listing.h"
#include "common/base/invalid_field.h"

namespace belfry {
namespace {

v1::Reply FailedReply(const absl::Status& status) {
  v1::Reply reply;
  reply.set_code(status.raw_code());
  reply.set_message(std::string(status.message()));
  return reply;
}

template <typename Response>
v1::Reply ToReply(absl::StatusOr<Response> response, Response* (v1::Reply::*slot)()) {
  if (!response.ok()) return FailedReply(response.status());
  v1::Reply reply;
  *(reply.*slot)() = *std::move(response);
  return reply;
}

TopicScope ScopeOf(const v1::Query& query) {
  return TopicScope({query.topic_prefixes().begin(), query.topic_prefixes().end()});
}

void AddStats(v1::StatsResponse& sum, const v1::StatsResponse& more) {
  sum.set_connections(sum.connections() + more.connections());
  sum.set_subscriptions(sum.subscriptions() + more.subscriptions());
  sum.set_topics(sum.topics() + more.topics());
  if (more.topics_estimated()) sum.set_topics_estimated(true);
  sum.set_gateways(sum.gateways() + more.gateways());
  sum.set_brokers(sum.brokers() + more.brokers());
}

// While a gateway moves, two brokers may answer for one of its sockets. The surest reply counts.
enum class Certainty : uint8_t { kUnknownGateway, kSocketClosed, kFailed, kHasSocket };

Certainty CertaintyOf(const v1::Reply& reply) {
  if (reply.code() != 0) return Certainty::kFailed;
  if (!reply.has_outcome()) return Certainty::kUnknownGateway;
  return reply.outcome() == v1::OUTCOME_CLOSED ? Certainty::kSocketClosed : Certainty::kHasSocket;
}

// Merges `other` into `sum`. Returns false if `other` is a failure that leaves `sum` incomplete.
bool Merge(const v1::Query& query, v1::Reply& sum, v1::Reply& other) {
  switch (query.kind_case()) {
    case v1::Query::kStats:
      AddStats(*sum.mutable_stats(), other.stats());
      if (other.has_stats() && other.settings_fingerprint() != sum.settings_fingerprint()) {
        sum.mutable_stats()->set_settings_agree(false);
      }
      break;
    case v1::Query::kMembers:
      MergePages(*sum.mutable_members(), *other.mutable_members(), query.members().page_size());
      break;
    case v1::Query::kTopics:
      MergePages(*sum.mutable_topics(), *other.mutable_topics(), query.topics().page_size());
      break;
    case v1::Query::kConnections:
      MergePages(*sum.mutable_connections(), *other.mutable_connections(),
                 query.connections().page_size());
      break;
    case v1::Query::kSubscribe:
    case v1::Query::kUnsubscribe:
      if (CertaintyOf(other) > CertaintyOf(sum)) sum.Swap(&other);
      return true;
    case v1::Query::kDisconnect:
    case v1::Query::kBorrowTicket:
    case v1::Query::KIND_NOT_SET:
      break;
  }
  return other.code() == 0;
}

}  // namespace

BrokerQueries::BrokerQueries(const Parts& parts) : parts_(parts) {
  parts.peers.OnQuery(
      [this](const v1::Query& query, const Peers::Reply& reply) { Answer(query).Then(reply); });
}

Future<absl::StatusOr<BrokerQueries::Merged>> BrokerQueries::AskEverywhere(const v1::Query& query) {
  Merged merged;
  merged.reply = co_await Answer(query);
  // The peers have nothing to add to a mistake in the request, or about a socket that is here.
  if (CertaintyOf(merged.reply) < Certainty::kFailed) {
    Peers::Replies others =
        co_await Future<Peers::Replies>::FromCallback(&Peers::AskAll, parts_.peers, query);
    merged.partial = others.partial;
    for (v1::Reply& other : others.replies) merged.partial |= !Merge(query, merged.reply, other);
  }
  if (merged.reply.code() == 0) co_return std::move(merged);
  co_return absl::Status(static_cast<absl::StatusCode>(merged.reply.code()),
                         merged.reply.message());
}

// It has finished with `query` when it returns.
Future<v1::Reply> BrokerQueries::Answer(const v1::Query& query) {
  v1::Reply reply;
  switch (query.kind_case()) {
    case v1::Query::kStats:
      *reply.mutable_stats() = Stats();
      reply.set_settings_fingerprint(parts_.settings_fingerprint());
      break;
    case v1::Query::kMembers:
      reply = ToReply(Members(query.members()), &v1::Reply::mutable_members);
      break;
    case v1::Query::kTopics:
      *reply.mutable_topics() = ListTopics(parts_.registry, query.topics(), ScopeOf(query));
      break;
    case v1::Query::kConnections:
      reply = ToReply(ListConnections(parts_.registry, query.connections(), ScopeOf(query)),
                      &v1::Reply::mutable_connections);
      break;
    case v1::Query::kSubscribe:
      return ChangeSubscription(&BackendSubscriptions::Subscribe, query.subscribe());
    case v1::Query::kUnsubscribe:
      return ChangeSubscription(&BackendSubscriptions::Unsubscribe, query.unsubscribe());
    case v1::Query::kDisconnect:
      *reply.mutable_disconnected() =
          parts_.evictor.Apply(query.disconnect(), Evictor::Closing::kAll);
      break;
    case v1::Query::kBorrowTicket:
      reply = parts_.tickets.Lend(query.borrow_ticket());
      break;
    case v1::Query::KIND_NOT_SET:
      reply = FailedReply(absl::UnimplementedError("another broker is older than this one"));
      break;
  }
  return Future<v1::Reply>::Ready(std::move(reply));
}

v1::StatsResponse BrokerQueries::Stats() const {
  const auto [topics, estimated] = parts_.routing.CountOwnTopics().value_or(
      Routing::TopicCount{static_cast<uint32_t>(parts_.registry.topics().size()), false});
  v1::StatsResponse stats;
  stats.set_connections(parts_.registry.connections().size());
  stats.set_subscriptions(parts_.registry.subscriptions());
  stats.set_topics(topics);
  if (estimated) stats.set_topics_estimated(true);
  stats.set_gateways(parts_.downlinks.size());
  if (parts_.peers.joined()) {
    stats.set_brokers(1);
    stats.set_settings_agree(true);
  }
  return stats;
}

absl::StatusOr<v1::MembersResponse> BrokerQueries::Members(
    const v1::MembersRequest& request) const {
  const absl::StatusOr<Topic> topic = parts_.rules.Parse(request.topic());
  if (!topic.ok()) return InvalidField("topic", topic.status());
  return ListMembers(parts_.registry, *topic, request.page_size(), request.page_token());
}

// The reply has no outcome if the socket's gateway is not linked to this broker.
Future<v1::Reply> BrokerQueries::ChangeSubscription(
    decltype(&BackendSubscriptions::Subscribe) change, const v1::SubscriptionRequest& request) {
  const std::optional<ConnectionId> id = ConnectionId::Parse(request.connection());
  if (!id) co_return FailedReply(InvalidField("connection", kNotAConnectionId));
  const absl::StatusOr<Topic> topic = parts_.rules.Parse(request.topic());
  v1::Reply reply;
  if (absl::IsOutOfRange(topic.status())) {
    reply.set_outcome(v1::OUTCOME_TOPIC_TOO_LONG);
    co_return reply;
  }
  if (!topic.ok()) co_return FailedReply(InvalidField("topic", topic.status()));
  if (topic->kind == TopicKind::kConnection || topic->kind == TopicKind::kAuthz) {
    co_return FailedReply(
        InvalidField("topic", "nobody subscribes to connection: and :authz topics"));
  }
  if (!parts_.downlinks.Has(id->gateway)) co_return reply;
  BackendSubscriptions::Changed changed = (parts_.subscriptions.*change)(*id, *topic);
  const absl::StatusOr<v1::Outcome> outcome = co_await std::move(changed);
  if (!outcome.ok()) co_return FailedReply(outcome.status());
  reply.set_outcome(*outcome);
  co_return reply;
}

}  // namespace belfry

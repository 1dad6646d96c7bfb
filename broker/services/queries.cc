#include "broker/services/queries.h"

#include "broker/sockets/registry/listing.h"
#include "broker/access/removals.h"
#include "common/base/invalid_field.h"

namespace belfry {
namespace {

v1::Reply Failure(const absl::Status& status) {
  v1::Reply reply;
  reply.set_code(status.raw_code());
  reply.set_message(std::string(status.message()));
  return reply;
}

template <typename Response>
v1::Reply ToReply(absl::StatusOr<Response> response, Response* (v1::Reply::*slot)()) {
  if (!response.ok()) return Failure(response.status());
  v1::Reply reply;
  *(reply.*slot)() = *std::move(response);
  return reply;
}

v1::StatsResponse Stats(const Bus& bus) {
  const auto [topics, estimated] = bus.replicator.CountOwnTopics().value_or(
      Replicator::TopicCount{static_cast<uint32_t>(bus.registry.topics().size()), false});
  v1::StatsResponse stats;
  stats.set_connections(bus.registry.connections().size());
  stats.set_subscriptions(bus.registry.subscriptions());
  stats.set_topics(topics);
  if (estimated) stats.set_topics_estimated(true);
  stats.set_gateways(bus.downlinks.size());
  if (bus.replicator.joined()) stats.set_brokers(1);
  return stats;
}

absl::StatusOr<v1::MembersResponse> Members(const Bus& bus, const v1::MembersRequest& request) {
  const absl::StatusOr<Topic> topic = bus.rules.topics.Parse(request.topic());
  if (!topic.ok()) return InvalidField("topic", topic.status());
  return ListMembers(bus.registry, *topic, request.page_size(), request.page_token());
}

void ChangeSubscription(Bus& bus, decltype(&Hub::Subscribe) change,
                        const v1::SubscriptionRequest& request,
                        const std::function<void(v1::Reply)>& done) {
  const Hub::Outcome answer = [done](const absl::StatusOr<v1::Outcome>& outcome) {
    if (!outcome.ok()) return done(Failure(outcome.status()));
    v1::Reply reply;
    reply.set_outcome(*outcome);
    done(std::move(reply));
  };
  const std::optional<ConnectionId> id = ConnectionId::Parse(request.connection());
  if (!id) return answer(InvalidField("connection", kNotAConnectionId));
  const absl::StatusOr<Topic> topic = bus.rules.topics.Parse(request.topic());
  if (absl::IsOutOfRange(topic.status())) return answer(v1::OUTCOME_TOPIC_TOO_LONG);
  if (!topic.ok()) return answer(InvalidField("topic", topic.status()));
  if (topic->kind == TopicKind::kConnection || topic->kind == TopicKind::kAuthz) {
    return answer(InvalidField("topic", "nobody subscribes to connection: and :authz topics"));
  }
  bus.downlinks.Has(id->gateway) ? (bus.hub.*change)(*id, *topic, answer) : done({});
}

void Add(v1::StatsResponse& sum, const v1::StatsResponse& more) {
  sum.set_connections(sum.connections() + more.connections());
  sum.set_subscriptions(sum.subscriptions() + more.subscriptions());
  sum.set_topics(sum.topics() + more.topics());
  if (more.topics_estimated()) sum.set_topics_estimated(true);
  sum.set_gateways(sum.gateways() + more.gateways());
  sum.set_brokers(sum.brokers() + more.brokers());
}

// A gateway that has just moved may be answered for by two brokers. The one that has the socket
// knows best.
int Certainty(const v1::Reply& reply) {
  if (reply.code() != 0) return 2;
  if (!reply.has_outcome()) return 0;
  return reply.outcome() == v1::OUTCOME_CLOSED ? 1 : 3;
}

// Returns false if `other` has nothing to add that it should have had.
bool Merge(const v1::Query& query, v1::Reply& sum, v1::Reply& other) {
  switch (query.kind_case()) {
    case v1::Query::kStats:
      Add(*sum.mutable_stats(), other.stats());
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
      if (Certainty(other) > Certainty(sum)) sum.Swap(&other);
      return true;
    case v1::Query::kDisconnect:
      sum.set_disconnected(sum.disconnected() + other.disconnected());
      break;
    case v1::Query::kBorrowTicket:
    case v1::Query::KIND_NOT_SET:
      break;
  }
  return other.code() == 0;
}

}  // namespace

void Answer(Bus& bus, const v1::Query& query, const std::function<void(v1::Reply)>& done) {
  v1::Reply reply;
  switch (query.kind_case()) {
    case v1::Query::kStats:
      *reply.mutable_stats() = Stats(bus);
      break;
    case v1::Query::kMembers:
      reply = ToReply(Members(bus, query.members()), &v1::Reply::mutable_members);
      break;
    case v1::Query::kTopics:
      *reply.mutable_topics() = ListTopics(bus.registry, query.topics());
      break;
    case v1::Query::kConnections:
      reply = ToReply(ListConnections(bus.registry, query.connections()),
                      &v1::Reply::mutable_connections);
      break;
    case v1::Query::kSubscribe:
      return ChangeSubscription(bus, &Hub::Subscribe, query.subscribe(), done);
    case v1::Query::kUnsubscribe:
      return ChangeSubscription(bus, &Hub::Unsubscribe, query.unsubscribe(), done);
    case v1::Query::kDisconnect:
      reply.set_disconnected(Apply(bus, query.disconnect(), /*fresh=*/true));
      break;
    case v1::Query::kBorrowTicket:
      if (auto lent = bus.tickets.Lend(query.borrow_ticket(), bus.clock.now())) {
        *reply.mutable_ticket() = *std::move(lent);
      }
      break;
    case v1::Query::KIND_NOT_SET:
      reply = Failure(absl::UnimplementedError("another broker is older than this one"));
      break;
  }
  done(std::move(reply));
}

void AskEverywhere(Bus& bus, const v1::Query& query,
                   const std::function<void(absl::StatusOr<v1::Reply>, bool partial)>& done) {
  const auto finish = [done](v1::Reply reply, bool partial) {
    if (reply.code() == 0) return done(std::move(reply), partial);
    done(absl::Status(static_cast<absl::StatusCode>(reply.code()), reply.message()), partial);
  };
  Answer(bus, query, [&bus, query, finish](v1::Reply own) {
    // A mistake in the request, or a socket that is here.
    if (Certainty(own) >= 2) return finish(std::move(own), /*partial=*/false);
    bus.replicator.Ask(query, [query, finish, sum = std::move(own)](auto others) mutable {
      for (v1::Reply& other : others.replies) others.partial |= !Merge(query, sum, other);
      finish(std::move(sum), others.partial);
    });
  });
}

}  // namespace belfry

#include <fmt/format.h>

#include "broker/api/bus_service.h"
#include "broker/bus/listing.h"
#include "broker/bus/stored_lockouts.h"

namespace belfry {
namespace {

using SubscriptionCall = Unary<v1::SubscriptionRequest, v1::SubscriptionResponse>;
using DisconnectCall = Unary<v1::DisconnectRequest, v1::DisconnectResponse>;

absl::Status BadUser() { return InvalidField("user", fmt::format("must be {}", kUserIdRule)); }

absl::StatusOr<v1::MintTicketResponse> MintTicket(Bus& bus, const v1::MintTicketRequest& request) {
  if (request.guest() && (request.admin() || !request.user().empty())) {
    return InvalidField("guest", "a guest has no user and is no admin");
  }
  if (!request.guest() && !IsUserId(request.user())) return BadUser();
  const Now now = Now::Read();
  const absl::Time expiry =
      request.has_expires_at() ? FromTimestamp(request.expires_at()) : now.wall + absl::Hours(1);
  if (expiry <= now.wall) return InvalidField("expires_at", "must be in the future");
  v1::Principal who;
  who.set_user(CanonicalId(request.user()));
  who.set_admin(request.admin());
  *who.mutable_expires_at() = ToTimestamp(expiry);
  *who.mutable_signed_in_at() = ToTimestamp(now.wall);
  return bus.tickets.Mint(who, now);
}

v1::StatsResponse Stats(const Bus& bus) {
  v1::StatsResponse stats;
  stats.set_connections(bus.registry.connections().size());
  stats.set_subscriptions(bus.registry.subscriptions());
  stats.set_topics(bus.registry.topics().size());
  stats.set_gateways(bus.downlinks.size());
  return stats;
}

absl::StatusOr<v1::MembersResponse> Members(const Bus& bus, const v1::MembersRequest& request) {
  const absl::StatusOr<Topic> topic = bus.rules.topics.Parse(request.topic());
  if (!topic.ok()) return InvalidField("topic", topic.status());
  return ListMembers(bus.registry, *topic, request.page_size(), request.page_token());
}

// Makes a lockout that is already in force outlive the broker.
void Persist(Storage* storage, std::function<void(Transaction&)> store,
             const std::function<void(const absl::Status&)>& done) {
  if (storage == nullptr) return done(absl::OkStatus());
  storage->removals.Run(
      TransactionKind::kQuickWrite,
      [storage, store = std::move(store)](Transaction& tx) {
        store(tx);
        storage->lease.Confirm(tx);
      },
      [done](const absl::Status& status) {
        if (status.ok()) return done(status);
        done(absl::Status(status.code(),
                          fmt::format("it holds only until the broker restarts, so call again: {}",
                                      Std(status.message()))));
      });
}

template <typename Request, typename Response>
void AnswerOnceClosed(Storage* storage, ConnectionId id, v1::Refusal refusal,
                      const Unary<Request, Response>& call, const Response& response) {
  Persist(
      storage, [id, refusal](Transaction& tx) { StoreClosed(tx, id, refusal); },
      [call, response](const absl::Status& status) {
        status.ok() ? call.Answer(response) : call.Answer(status);
      });
}

void ChangeSubscription(Bus& bus, Storage* storage, decltype(&Hub::Subscribe) change,
                        const SubscriptionCall& call) {
  const std::optional<ConnectionId> id = ConnectionId::Parse(call.request().connection());
  if (!id) return call.Answer(InvalidField("connection", kNotAConnectionId));
  const Hub::Outcome answer = [&bus, storage, call, id = *id](const auto& outcome) {
    if (!outcome.ok()) return call.Answer(outcome.status());
    v1::SubscriptionResponse response;
    response.set_outcome(*outcome);
    if (*outcome != v1::OUTCOME_CLOSED || bus.downlinks.Has(id.gateway))
      return call.Answer(response);
    AnswerOnceClosed(storage, id, v1::REFUSAL_UNAVAILABLE, call, response);
  };
  const absl::StatusOr<Topic> topic = bus.rules.topics.Parse(call.request().topic());
  if (absl::IsOutOfRange(topic.status())) return answer(v1::OUTCOME_TOPIC_TOO_LONG);
  if (!topic.ok()) return answer(InvalidField("topic", topic.status()));
  if (topic->kind == TopicKind::kConnection || topic->kind == TopicKind::kAuthz) {
    return answer(InvalidField("topic", "nobody subscribes to connection: and :authz topics"));
  }
  (bus.hub.*change)(*id, *topic, answer);
}

void Disconnect(Loop& loop, Bus& bus, Storage* storage, const DisconnectCall& call) {
  const v1::DisconnectRequest& request = call.request();
  if (request.user().empty() == request.connection().empty()) {
    return call.Answer(InvalidField("user", "set either this or connection"));
  }
  v1::DisconnectResponse response;
  if (request.user().empty()) {
    const std::optional<ConnectionId> id = ConnectionId::Parse(request.connection());
    if (!id) return call.Answer(InvalidField("connection", kNotAConnectionId));
    response.set_disconnected(bus.hub.Disconnect(*id));
    return AnswerOnceClosed(storage, *id, v1::REFUSAL_REMOVED, call, response);
  }
  if (!IsUserId(request.user())) return call.Answer(BadUser());
  CutOffUser(loop, bus, storage, CanonicalId(request.user()), [call](const auto& closed) {
    if (!closed.ok()) return call.Answer(closed.status());
    v1::DisconnectResponse counted;
    counted.set_disconnected(*closed);
    call.Answer(counted);
  });
}

}  // namespace

void CutOffUser(Loop& loop, Bus& bus, Storage* storage, const std::string& user,
                const std::function<void(const absl::StatusOr<uint32_t>&)>& done) {
  const Now now = Now::Read();
  const uint32_t closed = bus.hub.DisconnectUser(user, now);
  // A token's iat is in whole seconds, so one issued later in this second looks older than the
  // call. Answering in the next second means that any token issued after the answer works.
  const Time next_second = now.SteadyAt(absl::FromUnixSeconds(absl::ToUnixSeconds(now.wall) + 1));
  Persist(
      storage, [user, now](Transaction& tx) { StoreCutOff(tx, user, now.wall); },
      [&loop, closed, next_second, done](const absl::Status& status) {
        if (!status.ok()) return done(status);
        loop.After(next_second - Clock::now(), std::bind_front(done, closed));
      });
}

void AddHubCalls(Api& api, const Keyring& keys, Loop& loop, Bus& bus, Storage* storage) {
  api.AddUnary<v1::MintTicketRequest, v1::MintTicketResponse>(
      "belfry.v1.Bus.MintTicket", &keys,
      [&bus](const auto& call) { call.Answer(MintTicket(bus, call.request())); });
  api.AddUnary<v1::StatsRequest, v1::StatsResponse>(
      "belfry.v1.Bus.Stats", &keys, [&bus](const auto& call) { call.Answer(Stats(bus)); });
  api.AddUnary<v1::MembersRequest, v1::MembersResponse>(
      "belfry.v1.Bus.Members", &keys,
      [&bus](const auto& call) { call.Answer(Members(bus, call.request())); });
  api.AddUnary<v1::ListTopicsRequest, v1::ListTopicsResponse>(
      "belfry.v1.Bus.ListTopics", &keys,
      [&bus](const auto& call) { call.Answer(ListTopics(bus.registry, call.request())); });
  api.AddUnary<v1::ListConnectionsRequest, v1::ListConnectionsResponse>(
      "belfry.v1.Bus.ListConnections", &keys,
      [&bus](const auto& call) { call.Answer(ListConnections(bus.registry, call.request())); });
  api.AddUnary<v1::SubscriptionRequest, v1::SubscriptionResponse>(
      "belfry.v1.Bus.Subscribe", &keys,
      std::bind_front(ChangeSubscription, std::ref(bus), storage, &Hub::Subscribe));
  api.AddUnary<v1::SubscriptionRequest, v1::SubscriptionResponse>(
      "belfry.v1.Bus.Unsubscribe", &keys,
      std::bind_front(ChangeSubscription, std::ref(bus), storage, &Hub::Unsubscribe));
  api.AddUnary<v1::DisconnectRequest, v1::DisconnectResponse>(
      "belfry.v1.Bus.Disconnect", &keys,
      std::bind_front(Disconnect, std::ref(loop), std::ref(bus), storage));
}

}  // namespace belfry

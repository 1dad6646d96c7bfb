#include "broker/access/field_reader.h"
#include "broker/services/bus_service.h"
#include "broker/services/queries.h"
#include "broker/access/removals.h"
#include "broker/sockets/disconnector.h"
#include "common/base/invalid_field.h"

namespace belfry {
namespace {

using SubscriptionCall = Unary<v1::SubscriptionRequest, v1::SubscriptionResponse>;
using DisconnectCall = Unary<v1::DisconnectRequest, v1::DisconnectResponse>;

absl::StatusOr<v1::MintTicketResponse> MintTicket(Bus& bus, const v1::MintTicketRequest& request) {
  if (request.guest() && (request.admin() || !request.user().empty())) {
    return InvalidField("guest", "a guest has no user and is no admin");
  }
  const Now now = Now::Read();
  FieldReader read(bus.rules.topics);
  v1::Principal who;
  if (!request.guest()) who.set_user(read.User("user", request.user()));
  const absl::Time expiry = request.has_expires_at()
                                ? read.Moment("expires_at", request.expires_at())
                                : now.wall + absl::Hours(1);
  if (expiry <= now.wall) read.Reject("expires_at", "must be in the future");
  if (!read.status().ok()) return read.status();
  who.set_admin(request.admin());
  who.set_minted_by_backend(true);
  *who.mutable_expires_at() = ToTimestamp(expiry);
  *who.mutable_signed_in_at() = ToTimestamp(now.wall);
  return bus.tickets.Mint(who, now);
}

// Serves a call whose reply is made of every broker's.
template <typename Request, typename Response>
void AddQuery(Api& api, const Keyring& keys, Bus& bus, const std::string& name,
              Request* (v1::Query::*question)(), Response* (v1::Reply::*answer)()) {
  api.AddUnary<Request, Response>(name, &keys, [&bus, question, answer](const auto& call) {
    v1::Query query;
    *(query.*question)() = call.request();
    AskEverywhere(bus, query, [call, answer](absl::StatusOr<v1::Reply> reply, bool partial) {
      if (!reply.ok()) return call.Answer(reply.status());
      Response& response = *((*reply).*answer)();
      if (partial) response.set_partial(true);
      call.Answer(std::move(response));
    });
  });
}

void ChangeSubscription(Bus& bus, Storage* storage, v1::SubscriptionRequest* (v1::Query::*change)(),
                        const SubscriptionCall& call) {
  const auto answer = [call](v1::Outcome outcome) {
    v1::SubscriptionResponse response;
    response.set_outcome(outcome);
    call.Answer(response);
  };
  v1::Query query;
  *(query.*change)() = call.request();
  AskEverywhere(bus, query, [&bus, storage, call, answer](const auto& reply, bool partial) {
    if (!reply.ok()) return call.Answer(reply.status());
    if (reply->has_outcome()) return answer(reply->outcome());
    if (partial) {
      return call.Answer(
          absl::UnavailableError("the socket may be on a broker that does not answer; call again"));
    }
    // Its gateway may only be between links, so make the answer true.
    const v1::Removal removal = CloseRemoval(call.request().connection(), /*removed=*/false);
    LockOut(bus, storage, removal, [call, answer](const auto& closed) {
      closed.ok() ? answer(v1::OUTCOME_CLOSED) : call.Answer(closed.status());
    });
  });
}

void Disconnect(Bus& bus, Storage* storage, const DisconnectCall& call) {
  const v1::DisconnectRequest& request = call.request();
  if (request.user().empty() == request.connection().empty()) {
    return call.Answer(InvalidField("user", "set either this or connection"));
  }
  const OnDisconnected answer = [call](const auto& response) { call.Answer(response); };
  if (request.user().empty()) {
    if (!ConnectionId::Parse(request.connection())) {
      return call.Answer(InvalidField("connection", kNotAConnectionId));
    }
    return LockOut(bus, storage, CloseRemoval(request.connection(), /*removed=*/true), answer);
  }
  FieldReader read(bus.rules.topics);
  const std::string user = read.User("user", request.user());
  read.status().ok() ? CutOffUser(bus, storage, user, answer) : call.Answer(read.status());
}

}  // namespace

void AddHubCalls(Api& api, const Keyring& keys, Bus& bus, Storage* storage) {
  api.AddUnary<v1::MintTicketRequest, v1::MintTicketResponse>(
      "belfry.v1.Bus.MintTicket", &keys,
      [&bus](const auto& call) { call.Answer(MintTicket(bus, call.request())); });
  AddQuery(api, keys, bus, "belfry.v1.Bus.Stats", &v1::Query::mutable_stats,
           &v1::Reply::mutable_stats);
  AddQuery(api, keys, bus, "belfry.v1.Bus.Members", &v1::Query::mutable_members,
           &v1::Reply::mutable_members);
  AddQuery(api, keys, bus, "belfry.v1.Bus.ListTopics", &v1::Query::mutable_topics,
           &v1::Reply::mutable_topics);
  AddQuery(api, keys, bus, "belfry.v1.Bus.ListConnections", &v1::Query::mutable_connections,
           &v1::Reply::mutable_connections);
  api.AddUnary<v1::SubscriptionRequest, v1::SubscriptionResponse>(
      "belfry.v1.Bus.Subscribe", &keys,
      std::bind_front(ChangeSubscription, std::ref(bus), storage, &v1::Query::mutable_subscribe));
  api.AddUnary<v1::SubscriptionRequest, v1::SubscriptionResponse>(
      "belfry.v1.Bus.Unsubscribe", &keys,
      std::bind_front(ChangeSubscription, std::ref(bus), storage, &v1::Query::mutable_unsubscribe));
  api.AddUnary<v1::DisconnectRequest, v1::DisconnectResponse>(
      "belfry.v1.Bus.Disconnect", &keys, std::bind_front(Disconnect, std::ref(bus), storage));
}

}  // namespace belfry

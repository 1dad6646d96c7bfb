#include <fmt/format.h>

#include "broker/api/bus_service.h"
#include "broker/bus/queries.h"
#include "broker/bus/removals.h"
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

// Makes a lockout that is in force here outlive the broker, and hold on the others.
void Persist(Bus& bus, Storage* storage, const v1::Removal& removal, const Replicator::Done& done) {
  if (storage == nullptr) return done(absl::OkStatus());
  storage->removals.Run(
      TransactionKind::kQuickWrite,
      [&bus, storage, removal](Transaction& tx) {
        StoreLockout(tx, removal);
        storage->lease.Confirm(tx);
        bus.replicator.Log(tx, removal);
      },
      [&bus, done](const absl::Status& status) {
        if (status.ok()) return bus.replicator.Spread({}, done);
        done(absl::Status(status.code(),
                          fmt::format("it holds only until the broker restarts, so call again: {}",
                                      Std(status.message()))));
      });
}

// NATS gives the count, and the database the certainty.
void Lock(Bus& bus, Storage* storage, const v1::Removal& removal, const OnDisconnected& done) {
  v1::Query query;
  *query.mutable_disconnect() = removal;
  AskEverywhere(bus, query, [&bus, storage, removal, done](const auto& reply, bool partial) {
    v1::DisconnectResponse response;
    response.set_disconnected(reply.ok() ? reply->disconnected() : 0);
    if (partial) response.set_partial(true);
    Persist(bus, storage, removal, [response, done](const absl::Status& status) {
      status.ok() ? done(response) : done(status);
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
    Lock(bus, storage, removal, [call, answer](const auto& closed) {
      closed.ok() ? answer(v1::OUTCOME_CLOSED) : call.Answer(closed.status());
    });
  });
}

void Disconnect(Loop& loop, Bus& bus, Storage* storage, const DisconnectCall& call) {
  const v1::DisconnectRequest& request = call.request();
  if (request.user().empty() == request.connection().empty()) {
    return call.Answer(InvalidField("user", "set either this or connection"));
  }
  const OnDisconnected answer = [call](const auto& response) { call.Answer(response); };
  if (request.user().empty()) {
    if (!ConnectionId::Parse(request.connection())) {
      return call.Answer(InvalidField("connection", kNotAConnectionId));
    }
    return Lock(bus, storage, CloseRemoval(request.connection(), /*removed=*/true), answer);
  }
  if (!IsUserId(request.user())) return call.Answer(BadUser());
  CutOffUser(loop, bus, storage, CanonicalId(request.user()), answer);
}

}  // namespace

void CutOffUser(Loop& loop, Bus& bus, Storage* storage, const std::string& user,
                const OnDisconnected& done) {
  const Now now = Now::Read();
  // A token's iat is in whole seconds, so one issued later in this second looks older than the
  // call. Answering in the next second means that any token issued after the answer works.
  const Time next_second = now.SteadyAt(absl::FromUnixSeconds(absl::ToUnixSeconds(now.wall) + 1));
  Lock(bus, storage, CutOffRemoval(user, now.wall), [&loop, next_second, done](const auto& closed) {
    if (!closed.ok()) return done(closed);
    loop.After(next_second - Clock::now(), std::bind_front(done, closed));
  });
}

void AddHubCalls(Api& api, const Keyring& keys, Loop& loop, Bus& bus, Storage* storage) {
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
      "belfry.v1.Bus.Disconnect", &keys,
      std::bind_front(Disconnect, std::ref(loop), std::ref(bus), storage));
}

}  // namespace belfry

#include <functional>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "belfry/v1/bus.pb.h"
#include "belfry/v1/link.pb.h"
#include "belfry/v1/peer.pb.h"
#include "broker/access/field_reader.h"
#include "broker/auth/tickets.h"
#include "broker/server/method_table.h"
#include "broker/services/broker_queries.h"
#include "broker/services/bus_service.h"
#include "broker/sockets/disconnector.h"
#include "common/base/clock.h"
#include "common/base/future.h"
#include "common/base/ids.h"
#include "common/base/invalid_field.h"
#include "common/protocol/principal.h"

namespace belfry {
namespace {

absl::StatusOr<v1::MintTicketResponse> MintTicket(Tickets& tickets,
                                                  const v1::MintTicketRequest& request) {
  if (request.guest() && (request.admin() || !request.user().empty())) {
    return InvalidField("guest", "a guest has no user and is no admin");
  }
  if (request.guest() && (!request.tenants().empty() || !request.session().empty())) {
    return InvalidField("guest", "a guest has no tenants and no session");
  }
  const Now now = Now::Read();
  FieldReader read;
  v1::Principal who;
  if (!request.guest()) who.set_user(read.User("user", request.user()));
  const absl::Time expiry = request.has_expires_at()
                                ? read.Moment("expires_at", request.expires_at())
                                : now.wall + absl::Hours(1);
  if (expiry <= now.wall) read.Reject("expires_at", "must be in the future");
  const std::string session = read.OptionalSession("session", request.session());
  if (!session.empty()) who.mutable_details()->set_session(session);
  const absl::Status tenants =
      SetTenants(who, {request.tenants().begin(), request.tenants().end()});
  if (!tenants.ok()) read.Reject("tenants", Std(tenants.message()));
  if (!read.status().ok()) return read.status();
  who.set_admin(request.admin());
  who.set_minted_by_backend(true);
  *who.mutable_expires_at() = ToTimestamp(expiry);
  *who.mutable_signed_in_at() = ToTimestamp(now.wall);
  return tickets.Mint(who, now);
}

// For a call whose reply is made of every broker's. `question` and `answer` are its fields in
// v1::Query and v1::Reply.
template <typename Request, typename Response>
Future<absl::StatusOr<Response>> AskEveryBroker(BrokerQueries* queries,
                                                Request* (v1::Query::*question)(),
                                                Response* (v1::Reply::*answer)(),
                                                const Request& request, const TopicScope& scope) {
  v1::Query query;
  *(query.*question)() = request;
  for (std::string& prefix : scope.prefixes()) query.add_topic_prefixes(std::move(prefix));
  absl::StatusOr<BrokerQueries::Merged> merged = co_await queries->AskEverywhere(query);
  if (!merged.ok()) co_return merged.status();
  Response& response = *(merged->reply.*answer)();
  if (merged->partial) response.set_partial(true);
  co_return std::move(response);
}

Future<absl::StatusOr<v1::SubscriptionResponse>> ChangeSubscription(
    SocketMethodParts parts, v1::SubscriptionRequest* (v1::Query::*change)(),
    const v1::SubscriptionRequest& request) {
  v1::Query query;
  *(query.*change)() = request;
  const absl::StatusOr<BrokerQueries::Merged> merged = co_await parts.queries.AskEverywhere(query);
  if (!merged.ok()) co_return merged.status();
  v1::SubscriptionResponse response;
  if (merged->reply.has_outcome()) {
    response.set_outcome(merged->reply.outcome());
    co_return response;
  }
  if (merged->partial) {
    co_return absl::UnavailableError(
        "the socket may be on a broker that does not answer; call again");
  }
  // No broker has the socket's gateway. That may only be between links, so make the answer true.
  const auto closed = co_await parts.disconnector.CloseSocket(request.connection(), false);
  if (!closed.ok()) co_return closed.status();
  response.set_outcome(v1::OUTCOME_CLOSED);
  co_return response;
}

Disconnector::Disconnected Disconnect(Disconnector* disconnector,
                                      const v1::DisconnectRequest& request) {
  if (request.user().empty() == request.connection().empty()) {
    co_return InvalidField("user", "set either this or connection");
  }
  if (request.user().empty()) {
    if (!request.session().empty()) co_return InvalidField("session", "needs user");
    if (!ConnectionId::Parse(request.connection())) {
      co_return InvalidField("connection", kNotAConnectionId);
    }
    co_return co_await disconnector->CloseSocket(request.connection(), /*removed=*/true);
  }
  FieldReader read;
  const std::string user = read.User("user", request.user());
  const std::string session = read.OptionalSession("session", request.session());
  if (!read.status().ok()) co_return read.status();
  co_return co_await disconnector->CutOffUser(user, session);
}

}  // namespace

void AddSocketMethods(MethodTable& table, const SocketMethodParts& parts) {
  table.AddUnary<v1::MintTicketRequest, v1::MintTicketResponse>(
      "belfry.v1.Bus.MintTicket", {Right::kSessions, CallPolicy::kAudited},
      [parts](const auto& call) { call.Answer(MintTicket(parts.tickets, call.request())); });

  const auto add_query = [&]<typename Request, typename Response>(
                             const std::string& name, Request* (v1::Query::*question)(),
                             Response* (v1::Reply::*answer)()) {
    table.AddUnary<Request, Response>(
        "belfry.v1.Bus." + name, {Right::kInspect, CallPolicy::kNeedsNoTopic},
        [parts, question, answer](const auto& call) {
          AskEveryBroker(&parts.queries, question, answer, call.request(), call.auth().key->topics)
              .Then([call](const auto& response) { call.Answer(response); });
        });
  };
  add_query("Stats", &v1::Query::mutable_stats, &v1::Reply::mutable_stats);
  add_query("Members", &v1::Query::mutable_members, &v1::Reply::mutable_members);
  add_query("ListTopics", &v1::Query::mutable_topics, &v1::Reply::mutable_topics);
  add_query("ListConnections", &v1::Query::mutable_connections, &v1::Reply::mutable_connections);

  table.AddAsync<v1::SubscriptionRequest, v1::SubscriptionResponse>(
      "belfry.v1.Bus.Subscribe", {Right::kSessions, CallPolicy::kAudited},
      std::bind_front(ChangeSubscription, parts, &v1::Query::mutable_subscribe));
  table.AddAsync<v1::SubscriptionRequest, v1::SubscriptionResponse>(
      "belfry.v1.Bus.Unsubscribe", {Right::kSessions, CallPolicy::kAudited},
      std::bind_front(ChangeSubscription, parts, &v1::Query::mutable_unsubscribe));
  table.AddAsync<v1::DisconnectRequest, v1::DisconnectResponse>(
      "belfry.v1.Bus.Disconnect",
      {Right::kSessions, CallPolicy::kAudited | CallPolicy::kNeedsNoTopic},
      std::bind_front(Disconnect, &parts.disconnector));
}

}  // namespace belfry

#include "gateway/http/inbox_routes.h"

#include <fmt/format.h>
#include <boost/url/encode.hpp>
#include <boost/url/pct_string_view.hpp>
#include <boost/url/rfc/unreserved_chars.hpp>
#include <chrono>
#include <functional>
#include <string>
#include <utility>

#include "belfry/v1/link.pb.h"
#include "common/base/clock.h"
#include "common/base/ids.h"
#include "common/base/json.h"
#include "common/protocol/link_terms.h"
#include "common/rpc/message_json.h"
#include "gateway/http/request_fields.h"
#include "gateway/http/route_request.h"

namespace belfry {
namespace {

using google::protobuf::FieldDescriptor;

constexpr std::chrono::seconds kDefaultTimeout = 2 * kAnswerTime;

// This header carries a user's id, percent-encoded. In a response it says whose inbox was read. In
// a request it says whose inbox the page means, because a sign-in in another tab changes a page's
// cookie or token without telling the page.
constexpr std::string_view kUserHeader = "Belfry-User";

bool IsMeantFor(const HttpRequest& request, std::string_view user) {
  const auto header = request.find(kUserHeader);
  if (header == request.end()) return true;
  const auto meant = boost::urls::make_pct_string_view(header->value());
  return meant && CanonicalId(meant->decode()) == user;
}

void RespondAs(const RouteRequest& request, std::string_view user, HttpResponse response) {
  response.set(kUserHeader, boost::urls::encode(user, boost::urls::unreserved_chars));
  request.Respond(std::move(response));
}

std::string TimeJson(const google::protobuf::Timestamp& time) {
  return Quoted(ToRfc3339(FromTimestamp(time)));
}

// ToJson would write each payload as a string. Here it is embedded as the JSON that it is, byte for
// byte.
std::string PageJson(const v1::ListResponse& page) {
  std::string json = R"({"items":[)";
  for (const v1::Notification& item : page.items()) {
    if (json.back() != '[') json += ',';
    fmt::format_to(std::back_inserter(json),
                   R"({{"id":"{}","kind":{},"payload":{},"created_at":{},"read_at":{}}})",
                   item.id(), Quoted(item.kind()), item.payload(), TimeJson(item.created_at()),
                   item.has_read_at() ? TimeJson(item.read_at()) : "null");
  }
  return json += fmt::format(R"(],"unread_count":{},"has_more":{}}})", page.unread_count(),
                             page.has_more());
}

void RespondWithError(const RouteRequest& request, const absl::Status& status) {
  if (absl::IsInvalidArgument(status)) {
    return request.Respond(
        ErrorResponse(http::status::bad_request, "bad_request", Std(status.message())));
  }
  // The broker's own message may name hosts, and is not for browsers.
  request.Respond(absl::IsFailedPrecondition(status)
                      ? ErrorResponse(http::status::service_unavailable, "no_storage",
                                      "the broker has no DATABASE_URL, so there is no inbox")
                      : ErrorResponse(http::status::service_unavailable, "unavailable",
                                      "the broker or its database cannot answer now; try again"));
}

void RespondWithJson(const RouteRequest& request, const std::string& user, std::string json) {
  UnsentResponseLimiter& unsent = request.shared.unsent;
  const size_t bytes = json.size();
  if (!unsent.Reserve(user, bytes)) return request.Refuse(v1::REFUSAL_RATE_LIMITED);
  request.exchange->OnSent([&unsent, user, bytes] { unsent.Release(user, bytes); });
  RespondAs(request, user, JsonResponse(http::status::ok, std::move(json)));
}

void RespondWithAnswer(const RouteRequest& request, const std::string& user,
                       const v1::InboxAnswer& answer) {
  if (answer.has_page()) return RespondWithJson(request, user, PageJson(answer.page()));
  const FieldDescriptor* kind =
      v1::InboxAnswer::descriptor()->FindFieldByNumber(answer.kind_case());
  if (kind == nullptr || answer.has_refused()) return request.Refuse(answer.refused());
  if (kind->message_type()->field_count() == 0) {
    return RespondAs(request, user,
                     HttpResponse(http::status::no_content, request.http().version()));
  }
  absl::StatusOr<std::string> json =
      ToJson(v1::InboxAnswer::GetReflection()->GetMessage(answer, kind), Unset::kNull);
  if (!json.ok()) return request.Refuse(v1::REFUSAL_UNAVAILABLE);
  RespondWithJson(request, user, *std::move(json));
}

// Sends the broker the call for `verb`, which is a field of InboxCall.
void Relay(const FieldDescriptor& verb, const RouteRequest& request, const v1::Caller& caller) {
  const std::string& user = caller.who().user();
  if (!IsMeantFor(request.http(), user)) {
    return RespondAs(request, user,
                     ErrorResponse(http::status::conflict, "wrong_user",
                                   "the token is not that of the user in Belfry-User"));
  }
  v1::InboxCall call;
  *call.mutable_caller() = caller;
  const http::verb method = request.route->method;
  const bool has_body = method == http::verb::post || method == http::verb::put;
  const absl::Status filled =
      FillRequest(request.params, request.exchange->url(), has_body ? request.body() : "",
                  *v1::InboxCall::GetReflection()->MutableMessage(&call, &verb));
  if (!filled.ok()) return RespondWithError(request, filled);

  const std::chrono::seconds timeout(
      verb.options().GetExtension(v1::inbox_route).timeout_seconds());
  request.local.worker.CallInbox(std::move(call), timeout.count() > 0 ? timeout : kDefaultTimeout,
                                 [request, user](const auto& answer) {
                                   answer.ok() ? RespondWithAnswer(request, user, **answer)
                                               : RespondWithError(request, answer.status());
                                 });
}

}  // namespace

std::vector<Route> InboxRoutes() {
  std::vector<Route> routes;
  const google::protobuf::OneofDescriptor& verbs =
      *v1::InboxCall::descriptor()->FindOneofByName("kind");
  for (int i = 0; i < verbs.field_count(); ++i) {
    const FieldDescriptor& verb = *verbs.field(i);
    if (!verb.options().HasExtension(v1::inbox_route)) continue;
    const v1::InboxRoute& route = verb.options().GetExtension(v1::inbox_route);
    const auto handler = [&verb](const RouteRequest& request) {
      request.SignIn(Authenticator::Cookies::kAccept,
                     std::bind_front(Relay, std::cref(verb), request));
    };
    routes.push_back({http::string_to_verb(route.method()), route.path(), handler});
  }
  return routes;
}

}  // namespace belfry

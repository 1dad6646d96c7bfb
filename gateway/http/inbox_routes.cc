#include "gateway/http/inbox_routes.h"

#include <fmt/format.h>
#include <boost/url/encode.hpp>
#include <boost/url/pct_string_view.hpp>
#include <boost/url/rfc/unreserved_chars.hpp>

#include "common/base/ids.h"
#include "common/base/json.h"
#include "gateway/http/list_query.h"

namespace belfry {
namespace {

// A user's id, percent-encoded. A reply's says whose inbox it is about, and a request's whose it is
// meant for: a sign-in in another tab changes a page's cookie or token without telling the page.
constexpr std::string_view kUserHeader = "Belfry-User";

bool IsMeantFor(const HttpRequest& request, std::string_view user) {
  const auto header = request.find(kUserHeader);
  if (header == request.end()) return true;
  const auto meant = boost::urls::make_pct_string_view(header->value());
  return meant && CanonicalId(meant->decode()) == user;
}

void RespondAs(const Request& request, std::string_view user, HttpResponse response) {
  response.set(kUserHeader, boost::urls::encode(user, boost::urls::unreserved_chars));
  request.Respond(std::move(response));
}

std::string TimeJson(const google::protobuf::Timestamp& time) {
  return Quoted(ToRfc3339(FromTimestamp(time)));
}

// Written by hand, so that each payload goes out as it came in.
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

void Fail(const Request& request, const absl::Status& status) {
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

void Answer(const Request& request, const std::string& user, const v1::InboxAnswer& answer) {
  const auto ok = [&](std::string json) {
    std::shared_ptr<void> share = request.commons.unsent.Reserve(user, json.size());
    if (!share) return request.Refuse(v1::REFUSAL_RATE_LIMITED);
    request.exchange->KeepUntilSent(std::move(share));
    RespondAs(request, user, JsonResponse(http::status::ok, std::move(json)));
  };
  switch (answer.kind_case()) {
    case v1::InboxAnswer::kPage:
      return ok(PageJson(answer.page()));
    case v1::InboxAnswer::kCount:
      return ok(fmt::format(R"({{"unread_count":{}}})", answer.count().unread_count()));
    case v1::InboxAnswer::kMarked:
      return ok(fmt::format(R"({{"marked":{}}})", answer.marked().marked()));
    case v1::InboxAnswer::kDone:
      return RespondAs(request, user,
                       HttpResponse(http::status::no_content, request.http().version()));
    case v1::InboxAnswer::kRefused:
    case v1::InboxAnswer::KIND_NOT_SET:
      return request.Refuse(answer.refused());
  }
}

// A fault in `call` is reported only to a caller who has signed in.
void Relay(const Request& request, absl::StatusOr<v1::InboxCall> call) {
  request.SignIn(
      Authenticator::Cookies::kAccept, [request, call = std::move(call)](const v1::Caller& caller) {
        if (!IsMeantFor(request.http(), caller.who().user())) {
          return RespondAs(request, caller.who().user(),
                           ErrorResponse(http::status::conflict, "wrong_user",
                                         "the token is not that of the user in Belfry-User"));
        }
        if (!call.ok()) return Fail(request, call.status());
        v1::InboxCall signed_in = *call;
        *signed_in.mutable_caller() = caller;
        request.worker.CallInbox(
            std::move(signed_in), [request, user = caller.who().user()](const auto& answer) {
              answer.ok() ? Answer(request, user, **answer) : Fail(request, answer.status());
            });
      });
}

void RelayForRow(const Request& request, v1::NotificationRequest* (v1::InboxCall::*kind)()) {
  if (!IsUuid(request.id)) return Relay(request, absl::InvalidArgumentError("id: must be a UUID"));
  v1::InboxCall call;
  (call.*kind)()->set_id(request.id);
  Relay(request, std::move(call));
}

}  // namespace

void ServeList(const Request& request) {
  absl::StatusOr<v1::ListRequest> query = ParseListQuery(request.exchange->url());
  if (!query.ok()) return Relay(request, query.status());
  v1::InboxCall call;
  *call.mutable_list() = *std::move(query);
  Relay(request, std::move(call));
}

void ServeUnreadCount(const Request& request) {
  v1::InboxCall call;
  call.mutable_count_unread();
  Relay(request, std::move(call));
}

void ServeMarkAllRead(const Request& request) {
  v1::InboxCall call;
  call.mutable_mark_all_read();
  Relay(request, std::move(call));
}

void ServeMarkRead(const Request& request) {
  RelayForRow(request, &v1::InboxCall::mutable_mark_read);
}

void ServeDelete(const Request& request) { RelayForRow(request, &v1::InboxCall::mutable_remove); }

}  // namespace belfry

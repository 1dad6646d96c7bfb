#include "gateway/http/request_fields.h"

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <string>

#include "belfry/v1/inbox.pb.h"

namespace belfry {
namespace {

using testing::StartsWith;

constexpr const char* kRowId = "6f1c2a3e-0b4d-4c5e-8f60-718293a4b5c6";

// Returns the filled message in text format, or the error's message.
template <typename Message>
std::string Filled(const std::string& query, std::string_view body = "",
                   const PathParams& path = {}) {
  const std::string target = "/?" + query;
  Message request;
  const absl::Status status = FillRequest(path, boost::urls::url_view(target), body, request);
  return status.ok() ? request.ShortDebugString() : std::string(status.message());
}

TEST(FillRequest, QueryFillsFieldsByTheirTypes) {
  EXPECT_EQ(Filled<v1::ListRequest>("unread&limit=99999999999&after=1970-01-01T01:00:05+01:00"),
            "unread: true after { seconds: 5 } limit: 4294967295");
  EXPECT_EQ(Filled<v1::NotifyRequest>("groups=a+b&groups=c%2B"), R"(groups: "a b" groups: "c+")");
  EXPECT_EQ(Filled<v1::ListRequest>("limit=&unread=&before&other=1"), "");
}

TEST(FillRequest, ErrorNamesTheField) {
  EXPECT_EQ(Filled<v1::ListRequest>("limit=0"), "limit: must be a whole number, 1 or more");
  EXPECT_EQ(Filled<v1::ListRequest>("unread=perhaps"), "unread: must be true or false");
  EXPECT_EQ(Filled<v1::NotifyRequest>("kind=%FF"), "kind: must be UTF-8");
  EXPECT_EQ(Filled<v1::NotifyRequest>("data=1"), "data: cannot be given in a URL");
  EXPECT_EQ(Filled<v1::NotificationRequest>("", "", {{"id", "7"}}), "id: must be a UUID");
}

TEST(FillRequest, BodyIsJsonAndTheQueryOverridesIt) {
  EXPECT_EQ(Filled<v1::ListRequest>("limit=2", R"({"limit":1,"before":"1970-01-01T00:00:09Z"})"),
            "before { seconds: 9 } limit: 2");
  for (const char* body :
       {"{", "[]", R"({"other":1})", R"({"limit":"x"})", "{\"user\":\"\xFF\"}"}) {
    EXPECT_THAT(Filled<v1::ListRequest>("", body), StartsWith("body: ")) << body;
  }
}

TEST(FillRequest, ClientCannotNameAUser) {
  EXPECT_EQ(Filled<v1::ListRequest>("user=eve", R"({"user":"eve"})"), "");
}

TEST(FillRequest, BodyAndQueryAreIgnoredIfThePathGivesEveryField) {
  EXPECT_EQ(Filled<v1::NotificationRequest>("id=%FF", "not JSON", {{"id", kRowId}}),
            fmt::format(R"(id: "{}")", kRowId));
}

}  // namespace
}  // namespace belfry

#include "gateway/http/inbox_routes.h"

#include <gmock/gmock.h>

#include "absl/strings/str_split.h"
#include "belfry/v1/link.pb.h"

// The routes rely on these facts about link.proto, and the compiler cannot check them.

namespace belfry {
namespace {

TEST(InboxRoutesTest, EachVerbHasAKnownMethodAndEachParameterIsAField) {
  const auto& verbs = *v1::InboxCall::descriptor()->FindOneofByName("kind");
  const std::vector<Route> routes = InboxRoutes();
  ASSERT_EQ(routes.size(), verbs.field_count());
  for (int i = 0; const Route& route : routes) {
    SCOPED_TRACE(route.path);
    EXPECT_THAT(route.method, testing::AnyOf(http::verb::get, http::verb::post, http::verb::put,
                                             http::verb::delete_));
    const auto& request = *verbs.field(i++)->message_type();
    const std::vector<std::string> segments = absl::StrSplit(route.path, '/');
    for (const std::string& segment : segments) {
      if (!segment.starts_with('{')) continue;
      EXPECT_NE(request.FindFieldByName(segment.substr(1, segment.size() - 2)), nullptr);
    }
  }
}

TEST(InboxRoutesTest, EachAnswerButARefusalIsAMessage) {
  const auto& answer = *v1::InboxAnswer::descriptor();
  for (int i = 0; i < answer.field_count(); ++i) {
    EXPECT_EQ(answer.field(i)->message_type() == nullptr, answer.field(i)->name() == "refused");
  }
}

}  // namespace
}  // namespace belfry

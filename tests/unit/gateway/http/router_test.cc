#include "gateway/http/router.h"

#include <gmock/gmock.h>

#include "belfry/v1/link.pb.h"
#include "gateway/http/inbox_routes.h"

namespace belfry {
namespace {

using http::verb;
using testing::ElementsAre;
using testing::Pair;

Router SampleRouter() {
  return Router({{verb::delete_, "/rows/{id}"},
                 {verb::post, "/rows/{id}/actions/{action}"},
                 {verb::get, "/rows/settings"},
                 {verb::put, "/rows/settings"}});
}

TEST(Router, OnePathTakesSeveralMethods) {
  const Router router = SampleRouter();
  EXPECT_EQ(router.Match(verb::put, "/rows/settings").route->method, verb::put);
  EXPECT_EQ(router.Match(verb::head, "/rows/settings").route->method, verb::get);
}

TEST(Router, LiteralSegmentWinsEvenWithTheWrongMethod) {
  const Router router = SampleRouter();
  const RouteMatch match = router.Match(verb::delete_, "/rows/settings");
  EXPECT_EQ(match.route, nullptr);
  EXPECT_EQ(match.methods, "GET, PUT");
}

TEST(Router, ParametersHaveTheirNames) {
  const Router router = SampleRouter();
  EXPECT_THAT(router.Match(verb::post, "/rows/7/actions/accept").params,
              ElementsAre(Pair("id", "7"), Pair("action", "accept")));
}

TEST(Router, OtherPathsAreUnknown) {
  const Router router = SampleRouter();
  for (const char* path : {"", "/", "/rows", "/rows/", "/rows/7/", "/rows/7/actions"}) {
    EXPECT_EQ(router.Match(verb::delete_, path).methods, "") << path;
  }
}

// A verb that is added to link.proto with a missing or mistyped route fails here.
TEST(InboxRoutes, EveryVerbIsReachableAndHasItsPathsFields) {
  const Router router(InboxRoutes());
  const auto& verbs = *v1::InboxCall::descriptor()->FindOneofByName("kind");
  for (int i = 0; i < verbs.field_count(); ++i) {
    SCOPED_TRACE(verbs.field(i)->name());
    const v1::InboxRoute& route = verbs.field(i)->options().GetExtension(v1::inbox_route);
    ASSERT_NE(http::string_to_verb(route.method()), verb::unknown);
    const RouteMatch match = router.Match(http::string_to_verb(route.method()), route.path());
    ASSERT_NE(match.route, nullptr);
    EXPECT_EQ(match.route->path, route.path());
    for (const auto& [name, value] : match.params) {
      EXPECT_NE(verbs.field(i)->message_type()->FindFieldByName(std::string(name)), nullptr);
    }
  }
}

}  // namespace
}  // namespace belfry

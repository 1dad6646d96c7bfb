#include <gmock/gmock.h>

#include "broker/wiring/bus.h"
#include "tests/support/fake_scheduler.h"

namespace belfry {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr const char* kFolder = "folder:00000000-0000-4000-8000-000000000001";
constexpr const char* kOtherFolder = "folder:00000000-0000-4000-8000-000000000002";

class LinkDispatcherTest : public testing::Test {
 protected:
  LinkDispatcherTest() {
    bus_.downlinks.Add(1, 1 << 20, [] {});
    Receive("open { verified { user: 'ada' } }");
    Sent();
  }

  void Receive(const std::string& item) {
    bus_.dispatcher.Handle(FromText<v1::GatewayHello>("boot_id: 1 max_connections_per_user: 9"),
                           std::make_shared<v1::Up>(FromText<v1::Up>("connection: 7 " + item)));
    time_.Pass();
  }

  void Command(int id, const std::string& kind, const std::string& topic) {
    Receive("commands { id: " + std::to_string(id) + " commands { topic: '" + topic + "' " + kind +
            " {} } }");
  }

  std::vector<std::string> Sent() {
    v1::ConnectResponse response;
    EXPECT_TRUE(response.ParseFromString(bus_.downlinks.Take(1).value_or("")));
    std::vector<std::string> items;
    for (const v1::Down& item : response.items()) items.push_back(item.ShortDebugString());
    return items;
  }

  FakeScheduler time_;
  SlowAuthorizer authorizer_;
  Cluster alone_;
  Bus bus_{{.rules = {.max_event_bytes = 100}, .limits = {8, 8}}, {authorizer_, alone_, time_}};
};

TEST_F(LinkDispatcherTest, GatesAreAskedTogetherAndAppliedInOrder) {
  Command(1, "subscribe", kFolder);
  Command(2, "unsubscribe", kFolder);
  Command(3, "subscribe", kOtherFolder);
  ASSERT_EQ(authorizer_.calls.size(), 2);
  authorizer_.Answer(Permission::Lasting(true, false), 1);
  EXPECT_THAT(Sent(), IsEmpty());
  authorizer_.Answer(Permission::Lasting(true, false));
  EXPECT_THAT(Sent(), ElementsAre(HasSubstr("id: 1"), HasSubstr("id: 2"), HasSubstr("id: 3")));
  EXPECT_FALSE(bus_.registry.Holds({1, 7}, kFolder));
  EXPECT_TRUE(bus_.registry.Holds({1, 7}, kOtherFolder));
}

TEST_F(LinkDispatcherTest, YesThatIsRevokedWhileItsGroupWaitsLetsNobodyIn) {
  Command(1, "subscribe", kOtherFolder);
  Command(2, "subscribe", kFolder);
  authorizer_.Answer(Permission::Lasting(true, false), 1);
  bus_.permits.Invalidate("ada", kFolder);
  authorizer_.Answer(Permission::Lasting(true, false));
  EXPECT_THAT(Sent(), ElementsAre(HasSubstr("held: true"), HasSubstr("REFUSAL_NO_READ")));
}

TEST_F(LinkDispatcherTest, AnswerAfterCloseSubscribesNobody) {
  Command(1, "subscribe", kFolder);
  Receive("close {}");
  authorizer_.Answer(Permission::Lasting(true, false));
  EXPECT_EQ(bus_.registry.subscriptions(), 0);
  EXPECT_THAT(Sent(), IsEmpty());
}

TEST_F(LinkDispatcherTest, FailedGateIsUnavailableAndNotADenial) {
  Command(1, "subscribe", kFolder);
  authorizer_.Answer(absl::DeadlineExceededError(""));
  EXPECT_THAT(Sent(), ElementsAre(HasSubstr("REFUSAL_UNAVAILABLE")));
  EXPECT_EQ(bus_.registry.subscriptions(), 0);
}

TEST_F(LinkDispatcherTest, UnsubscribeBeatsARestorationThatWaitsOrIsOnItsWay) {
  const std::string restore =
      "commands { id: 2 commands { topic: 'job:a' subscribe { restored: true by_backend: true } } "
      "}";
  Command(1, "subscribe", kFolder);
  Receive(restore);
  bus_.backend_subscriptions.Unsubscribe({1, 7}, *bus_.rules.topics.Parse("job:a"))
      .Then([](const auto&) {});
  Receive(restore);
  Command(3, "subscribe", "job:a");
  authorizer_.Answer(Permission());
  EXPECT_FALSE(bus_.registry.Holds({1, 7}, "job:a"));
}

TEST_F(LinkDispatcherTest, ItemsFromANewerGatewayAreSurvived) {
  Receive("");
  Receive("commands { id: 1 commands { topic: 'server:status' } }");
  EXPECT_THAT(Sent(), ElementsAre(HasSubstr("REFUSAL_UNAVAILABLE")));
}

}  // namespace
}  // namespace belfry

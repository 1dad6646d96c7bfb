// One user's commands beside another's, on a link whose credit the test withholds.

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "broker/wiring/bus.h"
#include "tests/support/fake_scheduler.h"

namespace belfry {
namespace {

constexpr size_t kBodyBytes = 60'000;
constexpr int kEve = 1;
constexpr int kAda = 2;

BusOptions ChatOptions() {
  BusOptions options{.rules = {.max_event_bytes = kBodyBytes}, .limits = {8, 8}};
  options.rules.topics.AddNamespace("chat", {Gate::kSignedIn, true, true}).IgnoreError();
  return options;
}

class FairnessTest : public testing::Test {
 protected:
  FairnessTest() {
    bus_.downlinks.Add(1, 16 << 20, [] {});
    for (const auto& [socket, user] : {std::pair(kEve, "eve"), std::pair(kAda, "ada")}) {
      Receive(socket, fmt::format("open {{ verified {{ user: '{}' }} }}", user));
      Command(socket, "subscribe {}");
    }
    FinishEverything();
    results_.clear();
  }

  void Receive(int socket, const std::string& item) {
    bus_.dispatcher.Handle(
        FromText<v1::GatewayHello>("boot_id: 1 max_connections_per_user: 9"),
        std::make_shared<v1::Up>(FromText<v1::Up>(fmt::format("connection: {} {}", socket, item))));
    time_.Pass();
  }

  void Command(int socket, const std::string& kind) {
    Receive(socket, fmt::format("commands {{ commands {{ topic: 'chat:a' {} }} }}", kind));
  }

  void Publish(int socket, int times) {
    const std::string publish =
        fmt::format("publish {{ binary: true body: '{}' }}", std::string(kBodyBytes, 'x'));
    for (int i = 0; i < times; ++i) Command(socket, publish);
  }

  // Returns the weight of what was on the link.
  uint64_t ReadLink() {
    uint64_t weight = 0;
    while (const auto bytes = bus_.downlinks.Take(1)) {
      v1::ConnectResponse response;
      EXPECT_TRUE(response.ParseFromString(*bytes));
      weight += response.weight();
      for (const v1::Down& item : response.items()) {
        if (item.publication().binary()) ++published_;
        for (const v1::Result& result : item.results().results()) {
          results_[item.connection()].push_back(result.refusal());
        }
      }
    }
    return weight;
  }

  void FinishEverything() {
    while (const uint64_t weight = ReadLink()) {
      Receive(0, fmt::format("credit {{ weight: {} }}", weight));
    }
  }

  FakeScheduler time_;
  SlowAuthorizer authorizer_;
  Cluster alone_;
  Bus bus_{ChatOptions(), {authorizer_, alone_, time_}};
  std::map<uint64_t, std::vector<v1::Refusal>> results_;
  size_t published_ = 0;
};

TEST_F(FairnessTest, OneQuotaOfAFloodIsAllThatPrecedesAnotherUser) {
  Publish(kEve, 100);
  Command(kAda, "members {}");
  EXPECT_LT(ReadLink(), UserQuotas::kQuota + 2 * kBodyBytes);
  EXPECT_THAT(results_[kAda], testing::ElementsAre(kAllowed));
}

TEST_F(FairnessTest, ClosedSocketStillPublishesInItsTurnAndListsNobody) {
  Publish(kEve, 20);
  for (int i = 0; i < 300; ++i) Command(kEve, "members {}");
  Receive(kEve, "close {}");
  EXPECT_LT(bus_.downlinks.Backlog().bytes, UserQuotas::kQuota + 2 * kBodyBytes);
  FinishEverything();
  EXPECT_EQ(published_, 20);
  EXPECT_THAT(results_[kEve], testing::SizeIs(20));
  EXPECT_EQ(bus_.registry.Find({1, kEve}), nullptr);
  EXPECT_EQ(bus_.waiting_bytes.total(), 0);
}

TEST_F(FairnessTest, PastTheUsersLimitCommandsAreRefusedInOrder) {
  constexpr int kSent = 200;
  Publish(kEve, kSent);
  Command(kEve, "unsubscribe {}");
  EXPECT_LT(bus_.waiting_bytes.total(), WaitingBytes::kMaxPerUser + 2 * kBodyBytes);
  Publish(kAda, 1);
  FinishEverything();
  std::vector<v1::Refusal> expected(published_ - 1, kAllowed);
  expected.resize(kSent, v1::REFUSAL_RATE_LIMITED);
  expected.push_back(kAllowed);
  EXPECT_LT(published_, kSent);
  EXPECT_EQ(results_[kEve], expected);
  EXPECT_THAT(results_[kAda], testing::ElementsAre(kAllowed));
}

}  // namespace
}  // namespace belfry

#include "broker/gateways/downlinks.h"

#include <gmock/gmock.h>

#include "broker/publish/publish_scheduler.h"
#include "tests/support/protos.h"

namespace belfry {
namespace {

constexpr uint64_t kWindow = 1 << 20;

class DownlinksTest : public testing::Test {
 protected:
  DownlinksTest() {
    links_.OnThrottleChange([this](const std::string& user, bool throttled) {
      throttling_.push_back((throttled ? "+" : "-") + user);
    });
    links_.Add(1, kWindow, [] {});
  }

  void Queue(size_t bytes, uint64_t deliveries = 0) {
    links_.Send(1, std::string(bytes, 'x'), deliveries);
  }
  void Credit(const std::string& text) { links_.Credit(1, FromText<v1::Credit>(text)); }
  void Ticks(int count) {
    for (int i = 0; i < count; ++i) links_.Tick();
  }

  std::vector<std::string> throttling_;
  Downlinks links_;
};

TEST_F(DownlinksTest, SendsOneWindowAheadOfCredit) {
  Queue(kWindow);
  Queue(kWindow);
  EXPECT_TRUE(links_.Take(1));
  EXPECT_FALSE(links_.Take(1));
  Credit("weight: 1");
  EXPECT_TRUE(links_.Take(1));
}

TEST_F(DownlinksTest, UserIsThrottledUntilTheirOwnWorkIsCredited) {
  Queue(1000);
  {
    const Downlinks::ChargeScope charge(links_, "eve");
    Queue(UserQuotas::kQuota);
  }
  Queue(1000);
  EXPECT_TRUE(links_.Throttled("eve"));
  EXPECT_FALSE(links_.Throttled("ada"));
  EXPECT_FALSE(links_.congested());
  links_.Take(1);
  Credit("weight: 1000");
  EXPECT_TRUE(links_.Throttled("eve"));
  Credit("weight: " + std::to_string(UserQuotas::kQuota));
  EXPECT_THAT(throttling_, testing::ElementsAre("+eve", "-eve"));
}

TEST_F(DownlinksTest, LinkThatStallsOrEndsThrottlesNobody) {
  links_.Add(2, kWindow, [] {});
  const Downlinks::ChargeScope charge(links_, "eve");
  Queue(UserQuotas::kQuota);
  links_.Send(2, std::string(UserQuotas::kQuota, 'x'), 0);
  links_.Remove(2);
  EXPECT_TRUE(links_.Throttled("eve"));
  Ticks(Downlinks::kStallTicks);
  Queue(UserQuotas::kQuota);
  EXPECT_THAT(throttling_, testing::ElementsAre("+eve", "-eve"));
}

TEST_F(DownlinksTest, WideFanOutCongestsWithFewBytes) {
  Queue(1000, 1);
  EXPECT_FALSE(links_.congested());
  Queue(1000, 100'000);
  EXPECT_TRUE(links_.congested());
}

TEST_F(DownlinksTest, SlowGatewayHoldsPublishersButAStalledOneDoesNot) {
  Queue(kWindow);
  for (int i = 0; i < 5; ++i) {
    Ticks(Downlinks::kStallTicks - 1);
    Credit("working: true");
  }
  Ticks(Downlinks::kStallTicks - 1);
  Credit("");
  EXPECT_TRUE(links_.congested());
  Ticks(1);
  EXPECT_FALSE(links_.congested());
}

TEST_F(DownlinksTest, IdleGatewayIsNotStalled) {
  Ticks(100);
  Queue(kWindow);
  EXPECT_TRUE(links_.congested());
}

TEST_F(DownlinksTest, OnlyAStalledGatewayIsCutForWeight) {
  Queue(1 << 20, 10'000);
  EXPECT_FALSE(links_.Full(1));
  Ticks(Downlinks::kStallTicks);
  EXPECT_TRUE(links_.Full(1));
}

TEST_F(DownlinksTest, WaitingPublishersTakeTurnsAndAreBounded) {
  PublishScheduler scheduler({.congested_here = [this] { return links_.congested(); }});
  Queue(kWindow);
  std::string order;
  const auto job = [&](char name, int steps) {
    return [&order, name, steps]() mutable {
      order += name;
      return --steps == 0;
    };
  };
  ASSERT_TRUE(scheduler.Submit(PublishScheduler::kMaxWaitingBytes - 1, job('a', 3)).ok());
  ASSERT_TRUE(scheduler.Submit(1, job('b', 1)).ok());
  EXPECT_TRUE(absl::IsResourceExhausted(scheduler.Submit(1, job('c', 1))));
  EXPECT_EQ(order, "");
  links_.Remove(1);
  scheduler.Resume();
  EXPECT_EQ(order, "abaa");
}

}  // namespace
}  // namespace belfry

#include "common/runtime/watchdog.h"

#include <gtest/gtest.h>
#include <deque>

namespace belfry {
namespace {

struct WatchdogTest : testing::Test {
  WatchdogTest() {
    watchdog.Watch("idle", [](const auto& probe) { probe(); });
    watchdog.Watch("slow", [this](auto probe) { queued.push_back(std::move(probe)); });
  }

  void RunOldest() {
    queued.front()();
    queued.pop_front();
  }

  Watchdog watchdog;
  std::deque<std::function<void()>> queued;
};

TEST_F(WatchdogTest, LoopIsStuckFromTheTenthTickAfterAProbeUntilItRunsOne) {
  for (int tick = 0; tick < Watchdog::kStuckTicks; ++tick) watchdog.Tick();
  EXPECT_TRUE(watchdog.Health().ok());
  watchdog.Tick();
  EXPECT_EQ(watchdog.Health().message(), "stuck for 10 s or more: slow");
  RunOldest();
  watchdog.Tick();
  EXPECT_TRUE(watchdog.Health().ok());
}

TEST_F(WatchdogTest, LoopThatIsFarBehindButMovingIsHealthy) {
  for (int tick = 1; tick <= 100; ++tick) {
    watchdog.Tick();
    ASSERT_TRUE(watchdog.Health().ok()) << tick;
    if (tick % 5 == 0) RunOldest();
  }
}

}  // namespace
}  // namespace belfry

#include "broker/publish/publish_scheduler.h"

#include <gmock/gmock.h>

namespace belfry {
namespace {

TEST(PublishSchedulerTest, ALongBacklogIsPostponedAndKeepsItsOrder) {
  std::function<void()> postponed;
  PublishScheduler scheduler(
      {.yield = [&](std::function<void()> rest) { postponed = std::move(rest); }});
  bool may_end = false;
  std::string order;
  const auto endless = [&] {
    if (may_end) order += 'a';
    return may_end;
  };
  ASSERT_TRUE(scheduler.Submit(1, endless).ok());
  ASSERT_TRUE(scheduler.Submit(1, [&] { return !(order += 'b').empty(); }).ok());
  may_end = true;
  scheduler.Resume();
  EXPECT_EQ(order, "");
  while (postponed) std::exchange(postponed, nullptr)();
  EXPECT_EQ(order, "ab");
}

}  // namespace
}  // namespace belfry

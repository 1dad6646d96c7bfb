#include "broker/server/read_scheduler.h"

#include <gmock/gmock.h>
#include <map>

namespace belfry {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::SizeIs;

class ReadSchedulerTest : public testing::Test {
 protected:
  // Calls are named after their connection, and numbered from 0: a0, a1, b0.
  void Submit(const std::string& connection, size_t count = 1) {
    for (size_t i = 0; i < count; ++i) {
      const std::string name = connection + std::to_string(submitted_[connection]++);
      scheduler_.Submit(
          connection,
          {.read = [this, name](ReadScheduler::Done done) { reading_[name] = std::move(done); },
           .refuse = [this, name](const absl::Status&) { refused_.push_back(name); },
           .abandoned = [this, name] { return name == abandoned_; }});
    }
  }

  void Finish(const std::string& name, size_t bytes = 1) { reading_.extract(name).mapped()(bytes); }

  void Ticks(int count) {
    for (int i = 0; i < count; ++i) scheduler_.Tick();
  }

  std::vector<std::string> Reading() const {
    std::vector<std::string> names;
    names.reserve(reading_.size());
    for (const auto& [name, done] : reading_) names.push_back(name);
    return names;
  }

  ReadScheduler scheduler_;
  std::map<std::string, int> submitted_;
  std::map<std::string, ReadScheduler::Done> reading_;
  std::vector<std::string> refused_;
  std::string abandoned_;
};

TEST_F(ReadSchedulerTest, AConnectionHasFourReadsInOrderAndAbandonedCallsAreSkipped) {
  Submit("a", 7);
  EXPECT_THAT(Reading(), ElementsAre("a0", "a1", "a2", "a3"));
  abandoned_ = "a4";
  Ticks(1);
  Finish("a1");
  EXPECT_THAT(Reading(), ElementsAre("a0", "a2", "a3", "a5"));
}

TEST_F(ReadSchedulerTest, ConnectionsTakeTurns) {
  Submit("a", 4);
  Submit("b", 4);
  Submit("c", 3);
  Submit("d");
  Finish("a0");
  Finish("a1");
  EXPECT_THAT(Reading(), ElementsAre("a2", "a3", "b0", "b1", "b2", "b3", "c0", "d0"));
}

TEST_F(ReadSchedulerTest, SlowReadsMakeWayUpToALimit) {
  for (char name = 'a'; name <= 'z'; ++name) Submit({name});
  Ticks(ReadScheduler::kSlowTicks - 1);
  EXPECT_THAT(reading_, SizeIs(ReadScheduler::kMaxPromptReads));
  Ticks(1);
  EXPECT_THAT(reading_, SizeIs(2 * ReadScheduler::kMaxPromptReads));
  Ticks(ReadScheduler::kStuckTicks - ReadScheduler::kSlowTicks - 1);
  EXPECT_THAT(reading_, SizeIs(ReadScheduler::kMaxReads));
  EXPECT_THAT(refused_, IsEmpty());
  Ticks(1);
  EXPECT_THAT(refused_, SizeIs(ReadScheduler::kMaxPromptReads));
}

TEST_F(ReadSchedulerTest, AStuckReadIsRefusedOnlyIfACallWaitsForIt) {
  Submit("a", 4);
  Submit("b");
  Ticks(ReadScheduler::kStuckTicks);
  EXPECT_THAT(refused_, IsEmpty());
  Submit("a");
  Ticks(1);
  EXPECT_THAT(refused_, ElementsAre("a0", "a1", "a2", "a3"));
}

TEST_F(ReadSchedulerTest, TheConnectionThatHoldsMostIsRefused) {
  Submit("small", 2000);
  Submit("large", 2000);
  Finish("small0", 100);
  EXPECT_THAT(refused_, IsEmpty());
  Finish("large0", 1 << 20);
  Submit("small", 100);
  ASSERT_THAT(refused_, SizeIs(testing::Gt(1000)));
  EXPECT_EQ(refused_.front(), "large1999");
  EXPECT_THAT(refused_, testing::Each(testing::StartsWith("large")));
}

}  // namespace
}  // namespace belfry

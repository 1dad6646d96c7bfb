#include "gateway/session/user_backlogs.h"

#include <gtest/gtest.h>

namespace belfry {
namespace {

constexpr UserBacklogs::User kGreedy = 1;
constexpr UserBacklogs::User kOther = 2;

TEST(UserBacklogs, FullUsersSocketsWaitInLineAndNobodyElseDoes) {
  UserBacklogs backlogs;
  backlogs.Add(kGreedy, UserBacklogs::kMaxBytes);
  EXPECT_TRUE(backlogs.Hold(kGreedy, 10));
  EXPECT_TRUE(backlogs.Hold(kGreedy, 11));
  EXPECT_FALSE(backlogs.Hold(kOther, 20));
  EXPECT_EQ(backlogs.Release(), std::nullopt);

  backlogs.Remove(kGreedy, 1);
  EXPECT_TRUE(backlogs.Hold(kGreedy, 12)) << "a newcomer does not pass the line";
  EXPECT_EQ(backlogs.Release(), 10);
  backlogs.Add(kGreedy, 1);
  EXPECT_EQ(backlogs.Release(), std::nullopt);

  backlogs.Remove(kGreedy, UserBacklogs::kMaxBytes);
  EXPECT_EQ(backlogs.Release(), 11);
  EXPECT_EQ(backlogs.Release(), 12);
  EXPECT_EQ(backlogs.Release(), std::nullopt);
  EXPECT_FALSE(backlogs.Hold(kGreedy, 10));
}

}  // namespace
}  // namespace belfry

#include "gateway/session/user_backlogs.h"

#include <gtest/gtest.h>

namespace belfry {
namespace {

constexpr UserBacklogs::User kEve = 1;
constexpr UserBacklogs::User kAda = 2;

TEST(UserBacklogs, FullUsersSocketsWaitInLineAndNobodyElseDoes) {
  UserBacklogs backlogs;
  backlogs.Add(kEve, UserBacklogs::kMaxBytes);
  EXPECT_TRUE(backlogs.Hold(kEve, 10));
  EXPECT_TRUE(backlogs.Hold(kEve, 11));
  EXPECT_FALSE(backlogs.Hold(kAda, 20));
  EXPECT_EQ(backlogs.Release(), std::nullopt);

  backlogs.Remove(kEve, 1);
  EXPECT_TRUE(backlogs.Hold(kEve, 12)) << "a newcomer does not pass the line";
  EXPECT_EQ(backlogs.Release(), 10);
  backlogs.Add(kEve, 1);
  EXPECT_EQ(backlogs.Release(), std::nullopt);

  backlogs.Remove(kEve, UserBacklogs::kMaxBytes);
  EXPECT_EQ(backlogs.Release(), 11);
  EXPECT_EQ(backlogs.Release(), 12);
  EXPECT_EQ(backlogs.Release(), std::nullopt);
  EXPECT_FALSE(backlogs.Hold(kEve, 10));
}

}  // namespace
}  // namespace belfry

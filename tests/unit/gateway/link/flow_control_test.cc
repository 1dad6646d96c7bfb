#include "gateway/link/flow_control.h"

#include <gtest/gtest.h>

namespace belfry {
namespace {

TEST(CreditCounter, AsksOnceForEarlyCreditAndLosesNoWeight) {
  CreditCounter credit;
  EXPECT_FALSE(credit.Add(CreditCounter::kEarlyCredit - 1, /*at_once=*/false));
  EXPECT_TRUE(credit.Add(1, /*at_once=*/false));
  EXPECT_FALSE(credit.Add(5, /*at_once=*/false)) << "a credit is already about to be sent";
  EXPECT_EQ(credit.Take(), CreditCounter::kEarlyCredit + 5);
  EXPECT_EQ(credit.Take(), 0);
  EXPECT_TRUE(credit.Add(kLinkWindow, /*at_once=*/false));
}

TEST(CreditCounter, ThrottledUserDoesNotWaitForTheHeartbeat) {
  CreditCounter credit;
  EXPECT_TRUE(credit.Add(1, /*at_once=*/true));
  EXPECT_EQ(credit.Take(), 1);
}

TEST(ProgressFlag, ReportsProgressOnce) {
  ProgressFlag progress;
  EXPECT_FALSE(progress.Take());
  progress.Set();
  EXPECT_TRUE(progress.Take());
  EXPECT_FALSE(progress.Take());
}

}  // namespace
}  // namespace belfry

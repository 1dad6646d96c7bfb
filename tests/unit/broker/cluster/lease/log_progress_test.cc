#include "broker/cluster/lease/log_progress.h"

#include <gtest/gtest.h>
#include <algorithm>
#include <random>

namespace belfry {
namespace {

// A broker reads removals and finishes them in any order. Its reports are cut short and reordered.
TEST(LogProgress, MergedReportsCoverExactlyWhatOneOfThemDoes) {
  constexpr uint64_t kRemovals = 30;
  for (int seed = 0; seed < 200; ++seed) {
    std::mt19937 random(seed);
    LogProgress truth;
    std::vector<LogProgress> reports;
    while (truth.through < kRemovals) {
      truth.unfinished.insert(++truth.through);
      truth.unfinished.erase(1 + random() % truth.through);
      reports.push_back(truth.Abridged(random() % 8));
    }
    std::ranges::shuffle(reports, random);
    LogProgress merged;
    for (const LogProgress& report : reports) merged.Merge(report);
    for (uint64_t number = 1; number <= kRemovals + 1; ++number) {
      const auto covers = [number](const LogProgress& it) { return it.Covers({number, number}); };
      ASSERT_EQ(covers(merged), std::ranges::any_of(reports, covers)) << seed;
      ASSERT_TRUE(covers(truth) || !covers(merged)) << seed;
    }
  }
}

TEST(LogProgress, RangeIsCoveredOnlyIfAllOfItIsFinished) {
  const LogProgress progress{.through = 10, .unfinished = {5}};
  EXPECT_TRUE(progress.Covers({6, 10}));
  EXPECT_FALSE(progress.Covers({4, 6}));
  EXPECT_FALSE(progress.Covers({10, 11}));
}

}  // namespace
}  // namespace belfry

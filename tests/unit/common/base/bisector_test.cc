#include "common/base/bisector.h"

#include <gmock/gmock.h>
#include <algorithm>
#include <random>
#include <vector>

namespace belfry {
namespace {

TEST(BisectorTest, BlamesExactlyTheBadItemsAndCanKeepTheOthersInOrder) {
  std::mt19937 random(1);
  for (int round = 0; round < 200; ++round) {
    std::vector<bool> bad(1 + random() % 40);
    for (auto&& item : bad) item = random() % 8 == 0;
    const auto order =
        round % 2 == 0 ? Bisector::Order::kKeepOrder : Bisector::Order::kLargestFirst;
    std::vector<bool> blamed(bad.size());
    std::vector<size_t> settled;
    for (Bisector search(bad.size(), order); !search.done();) {
      const Bisector::Range part = search.part();
      bool fails = false;
      for (size_t i = part.begin; i < part.end; ++i) fails = fails || bad[i];
      if (fails && search.Split()) continue;
      blamed[part.begin] = fails;
      for (size_t i = part.begin; i < part.end; ++i) settled.push_back(i);
      search.Advance();
    }
    EXPECT_EQ(blamed, bad);
    EXPECT_EQ(settled.size(), bad.size());
    EXPECT_TRUE(order == Bisector::Order::kLargestFirst || std::ranges::is_sorted(settled));
  }
}

TEST(BisectorTest, LargestFirstTriesBothHalvesBeforeAnyQuarter) {
  Bisector search(8, Bisector::Order::kLargestFirst);
  std::vector<size_t> sizes;
  do {
    sizes.push_back(search.part().size());
  } while (search.Split());
  EXPECT_THAT(sizes, testing::ElementsAre(8, 4, 4, 2, 2, 2, 2, 1));
}

}  // namespace

}  // namespace belfry

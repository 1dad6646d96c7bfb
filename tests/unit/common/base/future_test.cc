#include "common/base/future.h"

#include <gmock/gmock.h>

namespace belfry {
namespace {

using Callback = std::function<void(int)>;

// Gives the sum of two results, which it asks for one after the other.
Future<int> AddTwo(std::vector<Callback>* asked, std::shared_ptr<int> held) {
  const auto ask = [asked](Callback done) { asked->push_back(std::move(done)); };
  const int first = co_await Future<int>::FromCallback(ask);
  const int second = co_await Future<int>::FromCallback(ask);
  co_return first + second + *held;
}

Future<int> Double(Future<int> inner, std::shared_ptr<int> held) {
  co_return 2 * co_await std::move(inner) + *held;
}

TEST(FutureTest, CoroutineStartsAtOnceAndResumesInsideEachCallback) {
  std::vector<Callback> asked;
  asked.reserve(2);
  const auto held = std::make_shared<int>(0);
  int result = 0;
  Double(AddTwo(&asked, held), held).Then([&](int value) { result = value; });
  ASSERT_EQ(asked.size(), 1);
  asked[0](3);
  ASSERT_EQ(asked.size(), 2);
  EXPECT_EQ(result, 0);
  asked[1](4);
  EXPECT_EQ(result, 14);
  EXPECT_EQ(held.use_count(), 1);
}

TEST(FutureTest, ResultThatIsThereAlreadyNeedsNoWait) {
  int result = 0;
  Double(Future<int>::FromCallback([](const Callback& done) { done(5); }), std::make_shared<int>(1))
      .Then([&](int value) { result = value; });
  EXPECT_EQ(result, 11);
}

TEST(FutureTest, DroppedCallbackDestroysEveryCoroutineThatWaitsForIt) {
  std::vector<Callback> asked;
  const auto held = std::make_shared<int>(0);
  Double(AddTwo(&asked, held), held).Then([held](int) { ADD_FAILURE(); });
  EXPECT_EQ(held.use_count(), 4);
  asked.clear();
  EXPECT_EQ(held.use_count(), 1);
}

TEST(FutureTest, CallbackDroppedBeforeTheWaitDestroysTheCoroutine) {
  const auto held = std::make_shared<int>(0);
  Double(Future<int>::FromCallback([](const Callback&) {}), held).Then([](int) { ADD_FAILURE(); });
  EXPECT_EQ(held.use_count(), 1);
}

}  // namespace

}  // namespace belfry

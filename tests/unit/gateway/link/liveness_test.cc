#include "gateway/link/liveness.h"

#include <gtest/gtest.h>
#include <chrono>

namespace belfry {
namespace {

using namespace std::chrono_literals;

// Returns how long a silence lasts without the broker being given up.
Duration ToleratedSilence(SilenceDetector& detector, bool joined) {
  Duration silence{};
  while (!detector.OnBeat(joined)) silence += kLinkBeat;
  return silence;
}

TEST(SilenceDetector, GivesUpSoonerWhenThereAreOtherBrokers) {
  SilenceDetector lone;
  EXPECT_EQ(ToleratedSilence(lone, /*joined=*/false), 10s);
  SilenceDetector joined;
  EXPECT_EQ(ToleratedSilence(joined, /*joined=*/true), 1200ms);
}

TEST(SilenceDetector, AnyMessageStartsTheCountAgain) {
  SilenceDetector detector;
  for (int beat = 0; beat < 5; ++beat) EXPECT_FALSE(detector.OnBeat(/*joined=*/true));
  detector.OnHeard();
  EXPECT_EQ(ToleratedSilence(detector, /*joined=*/true), 1200ms);
}

TEST(RedialBackoff, DoublesUpToHalfASecondUntilReset) {
  RedialBackoff backoff;
  for (const Duration pause : {50ms, 100ms, 200ms, 400ms, 500ms, 500ms}) {
    EXPECT_EQ(backoff.Next(), pause);
  }
  backoff.Reset();
  EXPECT_EQ(backoff.Next(), 50ms);
}

}  // namespace
}  // namespace belfry

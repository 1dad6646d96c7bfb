#pragma once

#include <algorithm>
#include <chrono>

#include "common/base/clock.h"
#include "common/protocol/link_terms.h"

// The rules for when a gateway gives up a link, and when it dials again.

namespace belfry {

// A silent broker is given up after this long, instead of kLinkSilence, if there are others.
inline constexpr std::chrono::milliseconds kJoinedSilence{1200};

// Detects a broker that has gone silent. It counts the gateway's own heartbeats and reads no clock,
// so a freeze of the gateway is not blamed on the broker.
class SilenceDetector {
 public:
  void OnHeard() { silent_beats_ = 0; }

  // Counts one kLinkBeat, and returns whether to give the broker up. `joined` says whether the
  // broker is one of several.
  bool OnBeat(bool joined) {
    const Duration limit = joined ? kJoinedSilence : kLinkSilence;
    return ++silent_beats_ > limit / kLinkBeat;
  }

 private:
  int silent_beats_ = 0;
};

// The pauses between attempts to link, before jitter. They double from 50 ms to 500 ms.
class RedialBackoff {
 public:
  Duration Next() {
    using std::chrono::milliseconds;
    return last_ = std::clamp<Duration>(2 * last_, milliseconds(50), milliseconds(500));
  }

  void Reset() { last_ = {}; }

 private:
  Duration last_{};
};

}  // namespace belfry

#pragma once

#include <gtest/gtest.h>
#include <string>

#include "common/base/clock.h"
#include "google/protobuf/text_format.h"

namespace belfry {

template <typename Message>
Message FromText(const std::string& text) {
  Message message;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &message)) << text;
  return message;
}

// A simulated clock, which starts at the wall time 0.
inline Now At(Duration elapsed) {
  return {Time() + std::chrono::hours(1) + elapsed, absl::UnixEpoch() + absl::FromChrono(elapsed)};
}

}  // namespace belfry

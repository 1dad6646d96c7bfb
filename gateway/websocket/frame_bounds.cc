#include "gateway/websocket/frame_bounds.h"

#include <algorithm>

namespace belfry {
namespace {

// RFC 6455, section 5.2.
constexpr uint8_t kFinalBit = 0x80;
constexpr uint8_t kControlBit = 0x08;
constexpr uint8_t kMaskBytes = 4;

constexpr uint64_t kTinyFragmentBytes = 64;

}  // namespace

uint32_t FrameBounds::Pass(std::string_view bytes) {
  uint32_t idle_frames = 0;
  while (!bytes.empty()) {
    if (header_bytes_ == 0 && payload_left_ > 0) {
      const size_t skipped = std::min<uint64_t>(payload_left_, bytes.size());
      payload_left_ -= skipped;
      bytes.remove_prefix(skipped);
      continue;
    }
    const bool whole = TakeHeaderByte(static_cast<uint8_t>(bytes.front()));
    bytes.remove_prefix(1);
    if (!whole) continue;
    const bool control = (first_byte_ & kControlBit) != 0;
    if (!control) fragmented_ = (first_byte_ & kFinalBit) == 0;
    if (control || (fragmented_ && payload_left_ < kTinyFragmentBytes)) ++idle_frames;
  }
  return idle_frames;
}

bool FrameBounds::TakeHeaderByte(uint8_t byte) {
  const uint8_t index = header_bytes_++;
  if (index == 0) {
    first_byte_ = byte;
  } else if (index == 1) {
    const uint8_t length = byte & 0x7F;
    length_bytes_ = length < 126 ? 0 : length == 126 ? 2 : 8;
    payload_left_ = length < 126 ? length : 0;
  } else if (index < 2 + length_bytes_) {
    payload_left_ = payload_left_ << 8 | byte;
  } else if (header_bytes_ == 2 + length_bytes_ + kMaskBytes) {
    header_bytes_ = 0;
  }
  return header_bytes_ == 0;
}

}  // namespace belfry

#pragma once

#include <cstdint>
#include <string_view>

namespace belfry {

// Follows a client's bytes just far enough to know where its frames end. It checks nothing.
class FrameBounds {
 public:
  // Returns how many frames begin here that do little for their cost: control frames, and tiny
  // fragments.
  uint32_t Pass(std::string_view bytes);

  // Whether the bytes so far end with a whole frame, and outside a fragmented message.
  bool between_messages() const { return header_bytes_ == 0 && payload_left_ == 0 && !fragmented_; }

 private:
  // Returns whether it completes the header.
  bool TakeHeaderByte(uint8_t byte);

  uint64_t payload_left_ = 0;  // Within a header, the length so far.
  uint8_t header_bytes_ = 0;
  uint8_t length_bytes_ = 0;  // Those after the header's first two.
  uint8_t first_byte_ = 0;
  bool fragmented_ = false;
};

}  // namespace belfry

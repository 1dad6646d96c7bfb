#pragma once

#include <cstdint>
#include <string_view>

namespace belfry {

// Tracks where the WebSocket frames in a client's bytes begin and end. It validates nothing.
class FrameBounds {
 public:
  // Consumes the client's next bytes. Returns how many of the frames whose headers they complete
  // carry little for what they cost to read: control frames, and tiny fragments.
  uint32_t Pass(std::string_view bytes);

  // Returns whether the bytes so far end with a whole frame, outside any fragmented message.
  bool between_messages() const { return header_bytes_ == 0 && payload_left_ == 0 && !fragmented_; }

 private:
  // Returns whether `byte` completes the header.
  bool TakeHeaderByte(uint8_t byte);

  uint64_t payload_left_ = 0;  // Within a header, the length so far.
  uint8_t header_bytes_ = 0;
  uint8_t length_bytes_ = 0;  // The size of the header's extended length field.
  uint8_t first_byte_ = 0;
  bool fragmented_ = false;
};

}  // namespace belfry

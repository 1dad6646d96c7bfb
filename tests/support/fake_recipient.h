#pragma once

#include <algorithm>
#include <set>
#include <string>
#include <vector>

#include "gateway/fanout/recipient.h"
#include "gateway/websocket/frames.h"

namespace belfry {

// Returns the encoder that fake recipients share unless a test gives them another.
inline FrameEncoder& SharedWebSocketEncoder() {
  static WebSocketEncoder encoder;
  return encoder;
}

// Keeps the payloads of the WebSocket frames that it is given.
class FakeRecipient final : public Recipient {
 public:
  FakeRecipient() : Recipient(SharedWebSocketEncoder(), /*guest=*/false) {}
  FakeRecipient(FrameEncoder& encoder, bool guest) : Recipient(encoder, guest) {}

  bool Admit(size_t) override { return has_room; }

  void Deliver(std::string_view frames) override {
    ++writes;
    largest_write = std::max(largest_write, frames.size());
    while (!frames.empty()) {
      const auto byte = [&](size_t at) -> size_t { return static_cast<uint8_t>(frames.at(at)); };
      const size_t header = byte(1) < 126 ? 2 : 4;
      const size_t length = header == 2 ? byte(1) : byte(2) << 8 | byte(3);
      payloads.emplace_back(frames.substr(header, length));
      frames.remove_prefix(header + length);
    }
  }

  void DeliverReserved(std::string_view frames) override { Deliver(frames); }
  void OnDropped(std::string_view topic) override { dropped.emplace(topic); }

  bool has_room = true;
  std::vector<std::string> payloads;
  std::set<std::string> dropped;
  int writes = 0;
  size_t largest_write = 0;
};

}  // namespace belfry

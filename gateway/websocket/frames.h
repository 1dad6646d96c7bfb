#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>

#include "belfry/v1/link.pb.h"
#include "gateway/fanout/frame_encoder.h"
#include "gateway/jsonrpc/event_formatter.h"

namespace belfry {

enum class Opcode : uint8_t { kText = 0x1, kBinary = 0x2, kClose = 0x8, kPing = 0x9 };

// Returns the first byte of a frame that is a whole message.
constexpr char FirstByte(Opcode opcode) {
  return static_cast<char>(0x80 | static_cast<uint8_t>(opcode));
}

// Appends a server's WebSocket frame whose payload is `pieces` end to end.
void AppendFrame(std::string& out, Opcode opcode, std::initializer_list<std::string_view> pieces);

std::string CloseFrame(uint16_t code, std::string_view reason);

// Encodes the bus's messages as WebSocket frames: JSON-RPC as text, and binary events as binary.
class WebSocketEncoder final : public FrameEncoder {
 public:
  void AppendEvent(std::string& out, const v1::Publication& publication,
                   std::string_view topic) override;
  void AppendMessage(std::string& out, std::string_view message) override;

 private:
  EventFormatter formatter_;
};

}  // namespace belfry

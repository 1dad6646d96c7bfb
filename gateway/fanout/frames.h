#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>

#include "belfry/v1/link.pb.h"

namespace belfry {

enum class Opcode : uint8_t { kText = 0x1, kBinary = 0x2, kClose = 0x8, kPing = 0x9 };

// The first byte of a frame that is a whole message.
constexpr char FirstByte(Opcode opcode) {
  return static_cast<char>(0x80 | static_cast<uint8_t>(opcode));
}

// Appends a server's WebSocket frame whose payload is `pieces` end to end.
void AppendFrame(std::string& out, Opcode opcode, std::initializer_list<std::string_view> pieces);

std::string CloseFrame(uint16_t code, std::string_view reason);

// The first byte of a binary message: from a client, and from the server.
inline constexpr uint8_t kExcludeSenderFlag = 1;
inline constexpr uint8_t kFromClientFlag = 2;

// Appends `{user, connection}`.
void AppendMember(std::string& json, const v1::Member& member);

// Writes publications as rt.event frames, or as binary ones.
class EventFramer {
 public:
  void Append(std::string& out, const v1::Publication& publication, std::string_view topic);

 private:
  // What stands before and after the body. Members only so that their memory is used again.
  std::string head_;
  std::string tail_;
};

}  // namespace belfry

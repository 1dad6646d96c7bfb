#include "gateway/websocket/frames.h"

#include <array>

namespace belfry {

void AppendFrame(std::string& out, Opcode opcode, std::initializer_list<std::string_view> pieces) {
  uint64_t length = 0;
  for (const std::string_view piece : pieces) length += piece.size();
  // RFC 6455, section 5.2: the shortest of the three forms of length that fits.
  const int extra_bytes = length < 126 ? 0 : length <= 0xFFFF ? 2 : 8;
  out.reserve(out.size() + 2 + extra_bytes + length);
  out += FirstByte(opcode);
  out += static_cast<char>(extra_bytes == 0 ? length : extra_bytes == 2 ? 126 : 127);
  for (int byte = extra_bytes - 1; byte >= 0; --byte)
    out += static_cast<char>(length >> (8 * byte));
  for (const std::string_view piece : pieces) out += piece;
}

std::string CloseFrame(uint16_t code, std::string_view reason) {
  const std::array bytes{static_cast<char>(code >> 8), static_cast<char>(code)};
  std::string frame;
  AppendFrame(frame, Opcode::kClose, {{bytes.data(), bytes.size()}, reason});
  return frame;
}

void WebSocketEncoder::AppendEvent(std::string& out, const v1::Publication& publication,
                                   std::string_view topic) {
  const auto [first, second, third] = formatter_.Format(publication, topic);
  AppendFrame(out, publication.binary() ? Opcode::kBinary : Opcode::kText, {first, second, third});
}

void WebSocketEncoder::AppendMessage(std::string& out, std::string_view message) {
  AppendFrame(out, Opcode::kText, {message});
}

}  // namespace belfry

#include "gateway/fanout/frames.h"

#include <array>

#include "common/base/json.h"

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

void AppendMember(std::string& json, const v1::Member& member) {
  json += R"({"user":)";
  AppendQuoted(json, member.user());
  json += R"(,"connection":)";
  AppendQuoted(json, member.connection());
  json += '}';
}

void EventFramer::Append(std::string& out, const v1::Publication& publication,
                         std::string_view topic) {
  if (publication.binary()) {
    head_ = {static_cast<char>(publication.has_sender() ? kFromClientFlag : 0),
             static_cast<char>(topic.size())};
    return AppendFrame(out, Opcode::kBinary, {head_, topic, publication.body()});
  }
  head_ = R"({"jsonrpc":"2.0","method":"rt.event","params":{"topic":)";
  AppendQuoted(head_, topic);
  head_ += R"(,"event":)";
  AppendQuoted(head_, publication.event());
  head_ += R"(,"data":)";
  tail_.clear();
  if (!publication.id().empty()) {
    tail_ += R"(,"id":)";
    AppendQuoted(tail_, publication.id());
  }
  if (publication.has_sender()) {
    tail_ += R"(,"from":)";
    AppendMember(tail_, publication.sender());
  }
  tail_ += "}}";
  AppendFrame(out, Opcode::kText, {head_, publication.body(), tail_});
}

}  // namespace belfry

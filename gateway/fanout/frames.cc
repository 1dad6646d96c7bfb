#include "gateway/fanout/frames.h"

#include "common/json.h"

namespace belfry {

void AppendFrame(std::string& out, Opcode opcode, std::initializer_list<std::string_view> pieces) {
  uint64_t length = 0;
  for (const std::string_view piece : pieces) length += piece.size();
  // RFC 6455, section 5.2: the shortest of the three forms of length that fits.
  const int extra_bytes = length < 126 ? 0 : length <= 0xFFFF ? 2 : 8;
  out += FirstByte(opcode);
  out += static_cast<char>(extra_bytes == 0 ? length : extra_bytes == 2 ? 126 : 127);
  for (int byte = extra_bytes - 1; byte >= 0; --byte)
    out += static_cast<char>(length >> (8 * byte));
  for (const std::string_view piece : pieces) out += piece;
}

void EventFramer::Append(std::string& out, const v1::Publication& publication,
                         std::string_view topic) {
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
  tail_ += "}}";
  AppendFrame(out, Opcode::kText, {head_, publication.body(), tail_});
}

}  // namespace belfry

#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "belfry/v1/link.pb.h"

namespace belfry {

// A binary message consists of a byte of flags, a byte with the topic's length, the topic and the
// body. A client may set the first of these flags, and the gateway the second.
inline constexpr uint8_t kExcludeSenderFlag = 1;
inline constexpr uint8_t kFromClientFlag = 2;

// Appends the JSON object `{user, connection}`.
void AppendMember(std::string& json, const v1::Member& member);

// Writes the message in which a client gets a publication, without any transport's framing.
class EventFormatter {
 public:
  // Returns an rt.event notification, or a binary message if the publication is binary. The message
  // is the pieces end to end, so that the body is not copied. They are valid until the next call.
  std::array<std::string_view, 3> Format(const v1::Publication& publication,
                                         std::string_view topic);

 private:
  // The text before and after the body. These are members only so that their memory is reused.
  std::string head_;
  std::string tail_;
};

}  // namespace belfry

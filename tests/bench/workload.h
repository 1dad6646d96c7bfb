#pragma once

#include <fmt/format.h>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

namespace belfry::bench {

enum class Peer : uint8_t { kBelfry, kBun, kNats };

// What is sent, and who must get it. Event n goes to topic n modulo `topics`, and each socket holds
// one topic.
struct Workload {
  Peer peer;
  std::string subscribe_at;  // host:port
  std::string publish_at;
  std::string api_key;
  std::string jwt_secret;
  uint32_t topics;
  uint32_t sockets_per_topic;
  size_t body_bytes;

  static constexpr std::string_view kStampKey = R"("n":")";

  // An event's number as eight letters, which a reader can check with one comparison.
  static uint64_t Stamp(uint32_t number) {
    uint64_t bits = number;
    bits = (bits | bits << 16) & 0x0000FFFF0000FFFF;
    bits = (bits | bits << 8) & 0x00FF00FF00FF00FF;
    bits = (bits | bits << 4) & 0x0F0F0F0F0F0F0F0F;
    return bits + 0x6161616161616161;
  }

  static std::string TopicName(uint32_t index) { return fmt::format("job:t{:05}", index); }

  std::string Body(uint32_t number) const {
    const uint64_t stamp = Stamp(number);
    std::string body = fmt::format(R"({{{}{}","pad":")", kStampKey,
                                   std::string_view(reinterpret_cast<const char*>(&stamp), 8));
    body.resize(std::max(body.size(), body_bytes - 2), 'x');
    return body + "\"}";
  }

  // What Belfry's subscribers get. The peers are handed it ready-made.
  std::string Frame(uint32_t number) const {
    return fmt::format(
        R"({{"jsonrpc":"2.0","method":"rt.event","params":{{"topic":"{}","event":"tick","data":{}}}}})",
        TopicName(number % topics), Body(number));
  }
};

}  // namespace belfry::bench

#pragma once

#include <fmt/format.h>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <vector>

#include "belfry/v1/bus.pb.h"

namespace belfry::bench {

enum class SystemUnderTest : uint8_t { kBelfry, kBun, kNats };

enum class EventSource : uint8_t {
  kBackend,   // Event n goes to topic n modulo `topics`.
  kCalls,     // The same, by calls that are under way at once and so have no order.
  kMembers,   // Each socket publishes to the others that hold its topic.
  kPresence,  // The sockets enter one room, when told to.
};

// What is sent, and who must get it.
struct Workload {
  SystemUnderTest peer;
  std::string subscribe_at;  // host:port
  std::string publish_at;
  std::string api_key;
  std::string jwt_secret;
  std::string name;  // Keeps its topics and users apart from those of other workloads.
  uint32_t topics;
  uint32_t sockets_per_topic;
  uint32_t topics_per_socket;  // It divides `topics`.
  size_t body_bytes;
  EventSource source;
  bool binary;
  bool like_browsers;  // Sockets take a ticket, and understand gaps.

  // The low bits of a member's event number say which member of its room sent it.
  static constexpr uint32_t kMaxMembers = 256;

  static constexpr std::string_view kStampKey = R"("n":")";

  // An event's number as eight letters, which a reader can check with one comparison.
  static uint64_t Stamp(uint32_t number) {
    uint64_t bits = number;
    bits = (bits | bits << 16) & 0x0000FFFF0000FFFF;
    bits = (bits | bits << 8) & 0x00FF00FF00FF00FF;
    bits = (bits | bits << 4) & 0x0F0F0F0F0F0F0F0F;
    return bits + 0x6161616161616161;
  }

  uint32_t sockets() const { return topics * sockets_per_topic / topics_per_socket; }

  // Each socket's topics, in order. Where it has several they are drawn at random, so that no two
  // sockets are likely to hold the same ones.
  std::vector<std::vector<uint32_t>> Holdings() const;

  std::string TopicName(uint32_t index) const {
    const std::string_view kind = source == EventSource::kMembers    ? "chat"
                                  : source == EventSource::kPresence ? "room"
                                                                     : "job";
    return fmt::format("{}:{}{:06}", kind, name, index % topics);
  }

  // The header that signs a user in as an admin.
  std::string Authorization(uint32_t user) const;

  std::string SubscribeRequest(uint32_t topic) const {
    return fmt::format(
        R"({{"jsonrpc":"2.0","id":1,"method":"rt.subscribe","params":{{"topic":"{}"}}}})",
        TopicName(topic));
  }

  std::string Body(uint32_t number) const {
    const uint64_t stamp = Stamp(number);
    std::string body = fmt::format(R"({{{}{}","pad":")", kStampKey,
                                   std::string_view(reinterpret_cast<const char*>(&stamp), 8));
    body.resize(std::max(body.size(), body_bytes - 2), 'x');
    return body + "\"}";
  }

  void Fill(v1::PublishRequest& publication, uint32_t number) const {
    publication.add_topics(TopicName(number));
    publication.set_event("tick");
    *(binary ? publication.mutable_binary() : publication.mutable_json()) = Body(number);
  }

  // What Belfry's subscribers get. The peers are handed it ready-made.
  std::string Frame(uint32_t number) const {
    const std::string topic = TopicName(number);
    if (binary) return std::string{'\0', static_cast<char>(topic.size())} + topic + Body(number);
    return Envelope("rt.event", topic, "tick", number, "");
  }

  // What a member sends. Bun passes it on as it is, so it looks like what Belfry would make of it.
  std::string MemberMessage(uint32_t socket, uint32_t round) const {
    const uint32_t number = round * kMaxMembers + socket / topics;
    if (peer == SystemUnderTest::kBelfry) {
      return Envelope("rt.publish", TopicName(socket), "client-say", number,
                      R"(,"exclude_self":true)");
    }
    return Envelope("rt.event", TopicName(socket), "client-say", number,
                    fmt::format(R"(,"from":{{"user":"{0:036}","connection":"{0:021}"}})", socket));
  }

  std::string Envelope(std::string_view method, std::string_view topic, std::string_view event,
                       uint32_t number, std::string_view more) const {
    return fmt::format(
        R"({{"jsonrpc":"2.0","method":"{}","params":{{"topic":"{}","event":"{}","data":{}{}}}}})",
        method, topic, event, Body(number), more);
  }
};

}  // namespace belfry::bench

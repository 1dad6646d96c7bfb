#include "gateway/fanout/fanout.h"

#include <gmock/gmock.h>
#include <array>
#include <map>
#include <random>

#include "tests/support/fake_recipient.h"

namespace belfry {
namespace {

using testing::ElementsAre;

v1::Publication Event(const std::string& body) {
  v1::Publication publication;
  publication.set_event("e");
  publication.set_body(body);
  return publication;
}

std::string Frame(const std::string& topic, const std::string& body) {
  return R"({"jsonrpc":"2.0","method":"rt.event","params":{"topic":")" + topic +
         R"(","event":"e","data":)" + body + "}}";
}

// Sharing runs must be invisible: everybody gets what sending each frame at once would give.
TEST(Fanout, AgreesWithSendingEachFrameAtOnce) {
  constexpr size_t kSockets = 5;
  for (unsigned seed = 0; seed < 200; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    Fanout fanout(8192);
    std::array<FakeRecipient, kSockets> sockets;
    std::array<std::vector<std::string>, kSockets> expected;
    std::map<std::string, std::set<size_t>> members;
    for (int step = 0; step < 500; ++step) {
      const size_t who = random() % kSockets;
      const std::string topic = std::to_string(random() % 4);
      const std::string body = std::to_string(step);
      if (const auto roll = random() % 40; roll < 5) {
        fanout.Join(sockets.at(who), topic);
        members[topic].insert(who);
      } else if (roll < 10) {
        fanout.Leave(sockets.at(who), topic);
        members[topic].erase(who);
      } else if (roll < 13) {
        fanout.Send(sockets.at(who), body);
        expected.at(who).push_back(body);
      } else if (roll < 39) {
        const bool exclude = roll < 20;
        fanout.Publish(Event(body), topic, exclude ? &sockets.at(who) : nullptr);
        for (const size_t member : members[topic]) {
          if (!exclude || member != who) expected.at(member).push_back(Frame(topic, body));
        }
      } else {
        fanout.Flush();
      }
    }
    fanout.Flush();
    for (size_t i = 0; i < kSockets; ++i) ASSERT_EQ(sockets.at(i).payloads, expected.at(i));
  }
}

// A second protocol, whose frames hold only the body.
struct BodyEncoder final : FrameEncoder {
  void AppendEvent(std::string& out, const v1::Publication& publication,
                   std::string_view) override {
    ++events;
    AppendFrame(out, Opcode::kText, {publication.body()});
  }
  void AppendMessage(std::string& out, std::string_view message) override {
    AppendFrame(out, Opcode::kText, {"message ", message});
  }

  int events = 0;
};

TEST(Fanout, EachProtocolEncodesAPublicationOnce) {
  Fanout fanout(8192);
  BodyEncoder encoder;
  FakeRecipient socket;
  FakeRecipient first(encoder, /*guest=*/false);
  FakeRecipient second(encoder, /*guest=*/false);
  for (FakeRecipient* each : {&socket, &first, &second}) fanout.Join(*each, "a");
  v1::Receipt receipt;
  fanout.Publish(Event("1"), "a", nullptr, &receipt);
  fanout.Send(first, "x");
  fanout.Publish(Event("2"), "a", &second);
  fanout.Flush();
  EXPECT_THAT(socket.payloads, ElementsAre(Frame("a", "1"), Frame("a", "2")));
  EXPECT_THAT(first.payloads, ElementsAre("1", "message x", "2"));
  EXPECT_THAT(second.payloads, ElementsAre("1"));
  EXPECT_EQ(encoder.events, 2);
  EXPECT_EQ(receipt.sent(), 3);
}

TEST(Fanout, GuestGetsNoPresenceEvent) {
  Fanout fanout(8192);
  FakeRecipient guest(SharedWebSocketEncoder(), /*guest=*/true);
  FakeRecipient user;
  for (FakeRecipient* each : {&guest, &user}) fanout.Join(*each, "a");
  v1::Publication presence = Event("1");
  presence.set_presence(true);
  fanout.Publish(presence, "a", nullptr);
  fanout.Publish(Event("2"), "a", nullptr);
  fanout.Flush();
  EXPECT_THAT(user.payloads, ElementsAre(Frame("a", "1"), Frame("a", "2")));
  EXPECT_THAT(guest.payloads, ElementsAre(Frame("a", "2")));
  EXPECT_THAT(fanout.HoldersOf("a", /*with_guests=*/false), ElementsAre(&user));
}

TEST(Fanout, TurnIsOneWriteOfAtMostAQuarterMailbox) {
  constexpr size_t kMailbox = 64 << 10;
  Fanout fanout(kMailbox);
  FakeRecipient socket;
  for (int topic = 0; topic < 50; ++topic) fanout.Join(socket, std::to_string(topic));
  for (int i = 0; !fanout.full(); ++i) fanout.Publish(Event("1"), std::to_string(i % 50), nullptr);
  fanout.Flush();
  EXPECT_EQ(socket.writes, 1);
  EXPECT_LE(socket.largest_write, kMailbox / 4);
}

TEST(Fanout, OtherSocketsEventsDoNotShortenATurn) {
  Fanout fanout(64 << 10);
  std::array<FakeRecipient, 100> sockets;
  for (size_t i = 0; i < sockets.size(); ++i) fanout.Join(sockets.at(i), std::to_string(i));
  for (int i = 0; i < 5000; ++i) fanout.Publish(Event("1"), std::to_string(i % 100), nullptr);
  EXPECT_FALSE(fanout.full());
}

TEST(Fanout, FullMailboxLosesEventsButNoReply) {
  Fanout fanout(8192);
  FakeRecipient slow;
  FakeRecipient fast;
  slow.has_room = false;
  for (FakeRecipient* socket : {&slow, &fast}) fanout.Join(*socket, "busy");
  fanout.Join(slow, "quiet");
  fanout.Send(slow, "first");
  fanout.Publish(Event("1"), "busy", nullptr);
  fanout.Send(slow, "second");
  fanout.Flush();
  EXPECT_THAT(slow.payloads, ElementsAre("first", "second"));
  EXPECT_THAT(slow.dropped, ElementsAre("busy"));
  EXPECT_THAT(fast.payloads, ElementsAre(Frame("busy", "1")));
}

}  // namespace
}  // namespace belfry

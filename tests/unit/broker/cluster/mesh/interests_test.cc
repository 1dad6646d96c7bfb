#include "broker/cluster/mesh/interests.h"

#include <gmock/gmock.h>
#include <spdlog/spdlog.h>

#include <string>
#include <utility>
#include <vector>

#include "tests/support/fake_scheduler.h"
#include "tests/unit/broker/cluster/mesh/fake_transport.h"

namespace belfry {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

constexpr auto kBySocket = Routing::Subscriber::kSocket;
constexpr auto kByWatcher = Routing::Subscriber::kWatcher;

Topic PlainTopic(std::string name) { return {TopicKind::kNamespaced, std::move(name)}; }
Topic PresenceTopic(std::string name) {
  return {TopicKind::kNamespaced, std::move(name), {.presence = true}};
}

// One of the brokers 1 and 2. It records its peer's interests, and confirms none by itself.
struct InterestedNode final : MeshObserver {
  InterestedNode(BrokerId self, FakeScheduler& time)
      : peer(3 - self), mesh(self, transport, time), interests(mesh, time) {
    mesh.SetObserver(*this);
    mesh.SetLeased({1, 2});
    interests.OnMissed([this](const Topic& topic) { gaps.push_back(topic.name); });
    interests.OnRoomDropped([this](const std::string& topic) { dropped_rooms.push_back(topic); });
  }

  void OnOpened(BrokerId id) override { interests.OnOpened(id); }
  void OnClosed(BrokerId id) override { interests.OnClosed(id); }
  void OnEventsWaiting() override {}
  void OnMissed() override {}
  void OnItem(BrokerId id, v1::PeerItem& item) override {
    interests.OnWants(id, item.wants());
    received.push_back(item.wants());
  }

  bool PeerWants(const Topic& topic) const {
    return interests.peers().at(peer).Has(Interests::KeyOf(topic));
  }

  BrokerId peer;
  FakeTransport transport;
  Mesh mesh;
  Interests interests;
  std::vector<v1::Wants> received;
  std::vector<std::string> gaps;
  std::vector<std::string> dropped_rooms;
};

class InterestsTest : public testing::Test {
 protected:
  InterestsTest() {
    spdlog::set_level(spdlog::level::off);
    Exchange();
    b_.received.clear();
  }

  void Exchange() {
    for (int round = 0; round < 5; ++round) {
      for (auto [from, to] : {std::pair(&a_, &b_), std::pair(&b_, &a_)}) {
        time_.Pass();
        for (const std::string& envelope : std::exchange(from->transport.sent, {})) {
          to->mesh.Receive(envelope);
        }
      }
    }
  }

  void Run(int ticks, bool connected = true) {
    for (int tick = 0; tick < ticks; ++tick) {
      for (InterestedNode* node : {&a_, &b_}) {
        node->mesh.Tick();
        node->interests.Tick();
        if (!connected) node->transport.sent.clear();
      }
      if (connected) Exchange();
    }
  }

  // Subscribes at broker 1.
  void Subscribe(const Topic& topic) {
    a_.interests.Retain(topic, kBySocket);
    a_.interests.Await({topic}, kBySocket, [this] { ++ready_; });
    time_.Pass();
  }

  uint64_t LastRequest() {
    Exchange();
    return b_.received.back().id();
  }

  FakeScheduler time_;
  InterestedNode a_{1, time_};
  InterestedNode b_{2, time_};
  const Topic news_ = PlainTopic("chat:news");
  const Topic room_ = PresenceTopic("room:1");
  int ready_ = 0;
};

TEST_F(InterestsTest, AnInterestLastsUntilItsLastRelease) {
  Subscribe(news_);
  Subscribe(news_);
  a_.interests.Release(news_, kBySocket);
  Exchange();
  EXPECT_TRUE(b_.PeerWants(news_));
  a_.interests.Release(news_, kBySocket);
  Exchange();
  EXPECT_FALSE(b_.PeerWants(news_));
}

TEST_F(InterestsTest, TheChangesOfOneTurnGoTogether) {
  a_.interests.Retain(news_, kBySocket);
  a_.interests.Retain(room_, kBySocket);
  Exchange();
  ASSERT_EQ(b_.received.size(), 1);
  EXPECT_EQ(b_.received[0].added_size(), 2);
  EXPECT_THAT(b_.received[0].rooms(), ElementsAre("room:1"));
}

TEST_F(InterestsTest, AWatcherIsSentEventsButIsNoSocket) {
  a_.interests.Retain(news_, kByWatcher);
  Exchange();
  EXPECT_TRUE(b_.PeerWants(news_));
  EXPECT_FALSE(b_.interests.peers().at(1).HasSocket(Interests::KeyOf(news_)));
}

TEST_F(InterestsTest, OnlyANewInterestWaitsForThePeer) {
  Subscribe(news_);
  Subscribe(news_);
  EXPECT_EQ(ready_, 0);
  a_.interests.OnConfirmed(2, LastRequest());
  EXPECT_EQ(ready_, 2);
  Subscribe(news_);
  EXPECT_EQ(ready_, 3);
  EXPECT_THAT(a_.gaps, IsEmpty());
}

TEST_F(InterestsTest, ALateConfirmationIsFollowedByOneGap) {
  Subscribe(news_);
  Subscribe(news_);
  Run(kNatsTuning.confirmation_ticks - 1);
  EXPECT_EQ(ready_, 0);
  Run(1);
  EXPECT_EQ(ready_, 2);
  EXPECT_THAT(a_.gaps, IsEmpty());
  a_.interests.OnConfirmed(2, LastRequest());
  EXPECT_THAT(a_.gaps, ElementsAre("chat:news"));
}

TEST_F(InterestsTest, NobodyWaitsForAnUnresponsivePeer) {
  Run(kNatsTuning.unresponsive_ticks, /*connected=*/false);
  Subscribe(news_);
  EXPECT_EQ(ready_, 1);
  a_.interests.OnConfirmed(2, LastRequest());
  EXPECT_THAT(a_.gaps, ElementsAre("chat:news"));
}

TEST_F(InterestsTest, APresenceTopicAlsoWaitsForMembers) {
  Subscribe(room_);
  a_.interests.OnConfirmed(2, LastRequest());
  Run(kNatsTuning.members_ticks - 1);
  EXPECT_EQ(ready_, 0);
  a_.interests.OnRoomsSent(2, LastRequest());
  EXPECT_EQ(ready_, 1);
}

TEST_F(InterestsTest, LateMembersCauseNoGap) {
  Subscribe(room_);
  a_.interests.OnConfirmed(2, LastRequest());
  Run(kNatsTuning.members_ticks);
  EXPECT_EQ(ready_, 1);
  a_.interests.OnRoomsSent(2, LastRequest());
  EXPECT_THAT(a_.gaps, IsEmpty());
}

TEST_F(InterestsTest, ARoomIsDroppedUnlessItIsRetainedAgainInTheSameTurn) {
  Subscribe(room_);
  a_.interests.Release(room_, kBySocket);
  Subscribe(room_);
  EXPECT_THAT(a_.dropped_rooms, IsEmpty());
  a_.interests.Release(room_, kBySocket);
  time_.Pass();
  EXPECT_FALSE(a_.interests.HasRoom("room:1"));
  EXPECT_THAT(a_.dropped_rooms, ElementsAre("room:1"));
}

TEST_F(InterestsTest, ALostSessionVoidsInterestsAndTheNextOpensWithThemAll) {
  Subscribe(news_);
  Exchange();
  Run(kNatsTuning.session_timeout_ticks, /*connected=*/false);
  EXPECT_THAT(b_.interests.peers(), IsEmpty());
  Subscribe(room_);
  EXPECT_EQ(ready_, 2);
  Run(2);
  EXPECT_TRUE(b_.received.back().complete());
  EXPECT_TRUE(b_.PeerWants(news_));
  EXPECT_TRUE(b_.PeerWants(room_));
}

TEST_F(InterestsTest, ATopicIsCountedByTheLowestBrokerThatHasASocketForIt) {
  a_.interests.Retain(news_, kBySocket);
  a_.interests.Retain(room_, kByWatcher);
  b_.interests.Retain(news_, kBySocket);
  b_.interests.Retain(room_, kBySocket);
  Exchange();
  EXPECT_EQ(a_.interests.CountOwn().topics, 1);
  EXPECT_EQ(b_.interests.CountOwn().topics, 1);
}

}  // namespace
}  // namespace belfry

#include "broker/cluster/mesh/mesh.h"

#include <gmock/gmock.h>
#include <spdlog/spdlog.h>

#include <random>

#include "tests/support/fake_scheduler.h"
#include "tests/unit/broker/cluster/mesh/fake_transport.h"

namespace belfry {
namespace {

// A broker that publishes numbers, and confirms a session as MeshRouting does.
struct MeshNode final : MeshObserver {
  MeshNode(BrokerId self, FakeScheduler& time) : peer(3 - self), mesh(self, transport, time) {
    mesh.SetObserver(*this);
    mesh.SetLeased({1, 2});
  }

  void Publish(size_t bytes = 0) {
    v1::PeerItem item;
    item.set_call(++published);
    item.mutable_publication()->set_body(std::string(bytes, 'x'));
    mesh.Send(peer, PeerLane::kEvents, item);
  }

  void OnOpened(BrokerId) override {
    v1::PeerItem item;
    item.mutable_confirmed()->set_id(published);
    mesh.Send(peer, PeerLane::kControl, item);
  }
  void OnClosed(BrokerId) override {}
  void OnEventsWaiting() override {}
  void OnMissed() override { ++gaps; }
  void OnItem(BrokerId, v1::PeerItem& item) override {
    if (item.has_publication()) return received.push_back(item.call());
    excused = item.confirmed().id();
    mesh.MarkSynced(peer);
  }

  BrokerId peer;
  FakeTransport transport;
  uint64_t published = 0;
  std::vector<uint64_t> received;
  uint64_t excused = 0;  // A gap has followed the peer's events up to this one.
  int gaps = 0;
  Mesh mesh;
};

class MeshTest : public testing::Test {
 protected:
  MeshTest() {
    spdlog::set_level(spdlog::level::off);
    Run(1);
  }

  void Deliver(MeshNode& from, MeshNode& to, bool handle = true) {
    time_.Pass();
    for (const std::string& envelope : std::exchange(from.transport.sent, {}))
      to.mesh.Receive(envelope);
    while (handle && !to.mesh.HandleEvents([] { return true; })) {
    }
  }

  void Run(int ticks, bool a_is_heard = true) {
    for (int tick = 0; tick < ticks; ++tick) {
      a_.mesh.Tick();
      b_.mesh.Tick();
      for (int round = 0; round < 5; ++round) {
        time_.Pass();
        a_is_heard ? Deliver(a_, b_) : a_.transport.sent.clear();
        Deliver(b_, a_);
      }
    }
  }

  FakeScheduler time_;
  MeshNode a_{1, time_};
  MeshNode b_{2, time_};
};

TEST_F(MeshTest, ALostLastMessageIsFoundByTheHeartbeat) {
  a_.Publish();
  Run(1, /*a_is_heard=*/false);
  EXPECT_EQ(b_.excused, 0);
  Run(2);
  EXPECT_THAT(b_.received, testing::IsEmpty());
  EXPECT_EQ(b_.excused, 1);
}

TEST_F(MeshTest, LostHeartbeatsAreNoLoss) {
  Run(10, /*a_is_heard=*/false);
  Run(2);
  EXPECT_EQ(b_.mesh.losses(), 0);
}

TEST_F(MeshTest, PublishersWaitForAResponsivePeerOnly) {
  for (int i = 0; i < 40; ++i) a_.Publish(100'000);
  for (int tick = 0; tick < 100; ++tick) {
    a_.mesh.Tick();
    b_.mesh.Tick();
    Deliver(a_, b_, /*handle=*/false);
    Deliver(b_, a_);
    ASSERT_TRUE(a_.mesh.congested());
  }
  for (int tick = 0; tick < 10; ++tick) a_.mesh.Tick();
  EXPECT_FALSE(a_.mesh.congested());
  Run(2);
  EXPECT_EQ(b_.received.size(), 40);
}

TEST_F(MeshTest, APeerThatCannotHearHoldsNobodyBackAndIsToldOfTheLoss) {
  for (int i = 0; i < 40; ++i) a_.Publish(100'000);
  Run(25, /*a_is_heard=*/false);
  EXPECT_FALSE(a_.mesh.congested());
  Run(700, /*a_is_heard=*/false);
  EXPECT_EQ(b_.gaps, 2);
}

TEST_F(MeshTest, OnlyAPeerThatLeavesCausesNoGap) {
  a_.Publish();
  a_.mesh.Leave();
  Deliver(a_, b_);
  b_.mesh.SetLeased({2, 7});
  b_.mesh.SetLeased({2});
  for (int tick = 0; tick < 50; ++tick) b_.mesh.Tick();
  EXPECT_THAT(b_.received, testing::ElementsAre(1));
  EXPECT_EQ(b_.gaps, 1);  // For broker 7.
  EXPECT_TRUE(b_.mesh.synced());
}

TEST_F(MeshTest, WhateverTheNetworkDoesEachEventArrivesInOrderOrIsExcused) {
  std::mt19937 random(8);  // NOLINT(cert-msc51-cpp)
  a_.transport.max_bytes = 1000;
  for (int step = 0; step < 20'000; ++step) {
    const bool forward = random() % 2 == 0;
    MeshNode& from = forward ? a_ : b_;
    const size_t place = from.transport.sent.empty() ? 0 : random() % from.transport.sent.size();
    const uint32_t roll = random() % 200;
    if (roll < 80) {
      from.Publish(random() % 3000);
    } else if (roll < 160) {
      Deliver(from, forward ? b_ : a_, /*handle=*/roll % 2 == 0);
    } else if (roll < 194) {
      from.mesh.Tick();
    } else if (roll == 194) {
      for (int tick = 0; tick < 25; ++tick) from.mesh.Tick();
    } else if (roll < 198 && !from.transport.sent.empty()) {
      from.transport.sent.erase(from.transport.sent.begin() + static_cast<ptrdiff_t>(place));
    } else if (!from.transport.sent.empty()) {
      std::swap(from.transport.sent[place], from.transport.sent.back());
    }
    if (step % 100 != 99) continue;

    Run(3);
    for (auto [sender, receiver] : {std::pair(&a_, &b_), std::pair(&b_, &a_)}) {
      ASSERT_TRUE(receiver->mesh.synced()) << step;
      const std::vector<uint64_t>& got = receiver->received;
      ASSERT_EQ(std::ranges::adjacent_find(got, std::greater_equal()), got.end()) << step;
      ASSERT_EQ(got.end() - std::ranges::upper_bound(got, receiver->excused),
                sender->published - receiver->excused)
          << step;
    }
  }
  EXPECT_GT(b_.mesh.losses(), 50);
  EXPECT_GT(b_.received.size(), 2000);
}

}  // namespace
}  // namespace belfry

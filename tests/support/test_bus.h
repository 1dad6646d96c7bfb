#pragma once

#include <string>
#include <utility>
#include <vector>

#include "broker/wiring/bus.h"
#include "tests/support/fake_scheduler.h"

namespace belfry {

// A cluster whose other brokers apply a removal only when the test says so.
struct ManualCluster final : Cluster {
  struct Log final : RemovalLog {
    void AppendAndAwait(const std::vector<v1::Removal>& removals, const Done& done) override {
      if (alone) return done(absl::OkStatus());
      waiting.emplace_back(removals.size(), done);
    }
    // Ends the oldest wait, and returns how many removals it was for.
    size_t End(const absl::Status& status) {
      const auto [count, done] = waiting.at(0);
      waiting.erase(waiting.begin());
      done(status);
      return count;
    }

    bool alone = false;
    std::vector<std::pair<size_t, Done>> waiting;
  };

  struct Leader final : Leadership {
    bool is_leader() const override { return leads; }
    bool leads = true;
  };

  RemovalLog& removal_log() override { return log; }
  Leadership& leadership() override { return leader; }

  Log log;
  Leader leader;
};

// A bus in simulated time, with the user ada's socket subscribed to the topics job:a and job:b.
struct TestBus {
  static constexpr ConnectionId kSocket{1, 7};

  TestBus() {
    bus.downlinks.Add(kSocket.gateway, 1 << 20, [] {});
    AfterReply after_reply;
    bus.sockets.Open(kSocket, FromText<v1::Principal>("user: 'ada'"), false, after_reply);
    for (const char* topic : {"job:a", "job:b"}) {
      bus.sockets.Subscribe(kSocket, *bus.rules.topics.Parse(topic), {}, after_reply);
    }
  }

  // What has been queued for the gateway since the last call: each event's name, and "-topic" for a
  // revocation.
  std::vector<std::string> Delivered() {
    std::vector<std::string> items;
    while (const auto bytes = bus.downlinks.Take(kSocket.gateway)) {
      v1::ConnectResponse response;
      response.ParseFromString(*bytes);
      for (const v1::Down& item : response.items()) {
        items.push_back(item.has_revoked() ? "-" + item.revoked().topic()
                                           : item.publication().event());
      }
    }
    return items;
  }

  FakeScheduler time;
  SlowAuthorizer authorizer;
  ManualCluster cluster;
  Bus bus{{.rules = {.max_event_bytes = 1000}, .limits = {8, 8}}, {authorizer, cluster, time}};
};

}  // namespace belfry

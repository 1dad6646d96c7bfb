#pragma once

#include <gtest/gtest.h>
#include <spdlog/spdlog.h>

#include <chrono>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "broker/cluster/lease/leased_leadership.h"
#include "tests/support/fake_scheduler.h"

namespace belfry {

// Answers after `latency`, from the state that it has then.
struct FakeLeaseStore final : LeaseStore {
  explicit FakeLeaseStore(Scheduler& time) : scheduler(time) {}

  void MigrateSchema(Done done) override { Ping(std::move(done)); }
  void ProbeTimeline(Done done) override { Ping(std::move(done)); }
  void Ping(Done done) override {
    scheduler.After(latency, [this, done = std::move(done)] { done(status); });
  }
  void Take(const LeaseClaim& claim, OnAttempt done) override {
    claims.push_back(claim);
    scheduler.After(latency, [this, done = std::move(done)] {
      if (!status.ok()) return done(status);
      rewound = false;
      done(rival.value_or(LeaseAttempt{LeaseCheckpoint(), log_end}));
    });
  }
  void Renew(const LeaseCheckpoint& last, const LeaseReport& report, OnRenewal done) override {
    reports.push_back(report);
    scheduler.After(latency, [this, last, done = std::move(done)] {
      if (!status.ok()) return done(status);
      done(rewound ? std::nullopt : std::optional(last));
    });
  }

  Scheduler& scheduler;
  Duration latency{};
  absl::Status status;
  std::optional<LeaseAttempt> rival;
  bool rewound = false;
  uint64_t log_end = 0;

  std::vector<LeaseClaim> claims;
  std::vector<LeaseReport> reports;
};

// A reading takes its snapshot when it begins, and ends when the test says so.
struct FakeRemovalStore final : RemovalStore {
  LogRange Append(Transaction&, const std::vector<v1::Removal>&) const override { return {}; }
  void Commit(const std::vector<v1::Removal>&,
              std::function<void(const absl::StatusOr<LogRange>&)> done) override {
    const uint64_t number = Add({});
    done(LogRange{number, number});
  }
  void Read(const LeaseCheckpoint&, uint64_t after,
            std::function<void(const absl::StatusOr<LogReading>&)> done) override {
    LogReading reading = state;
    std::erase_if(reading.entries, [&](const auto& entry) { return entry.number <= after; });
    if (reading.entries.size() > page_size) reading.entries.resize(page_size);
    end_reading = std::bind_front(std::move(done),
                                  status.ok() ? absl::StatusOr<LogReading>(reading) : status);
  }
  void Prune() override { ++prunes; }

  uint64_t Add(std::vector<v1::Removal> removals) {
    state.entries.push_back({++last_number, state.log_end, std::move(removals)});
    return state.log_end = last_number;
  }
  void EndReading() { std::exchange(end_reading, nullptr)(); }

  absl::Status status;
  LogReading state;
  uint64_t last_number = 0;
  size_t page_size = 100;
  std::function<void()> end_reading;  // Set while a reading is under way.
  int prunes = 0;
};

struct FakePeers final : Peers {
  std::vector<BrokerId> List() const override { return known; }
  void NotifyAll(const v1::PeerItem& notice) override { sent.push_back(notice); }
  void OnNotice(v1::PeerItem::KindCase kind,
                const std::function<void(BrokerId, const v1::PeerItem&)>& handle) override {
    handlers[kind] = handle;
  }

  void Receive(BrokerId peer, const std::string& text) {
    const auto notice = FromText<v1::PeerItem>(text);
    handlers.at(notice.kind_case())(peer, notice);
  }

  std::vector<BrokerId> known;
  std::vector<v1::PeerItem> sent;
  std::map<v1::PeerItem::KindCase, std::function<void(BrokerId, const v1::PeerItem&)>> handlers;
};

struct FakeConnectivity final : Connectivity {
  absl::Status MayTakeLease() override { return may_take_lease; }
  bool transport_down() const override { return is_down; }
  bool joining() const override { return is_joining; }
  bool hears_peers() const override { return hears; }

  absl::Status may_take_lease;
  bool is_down = false;
  bool is_joining = false;
  bool hears = false;
};

// Broker 1, with its real lease, removal log and leadership over a fake database.
class LeasedBroker : public testing::Test {
 protected:
  static constexpr std::chrono::seconds kLeaseTime{5};
  // The broker counts on a lease for this long.
  static constexpr std::chrono::milliseconds kTrustedTime{4750};

  explicit LeasedBroker(std::optional<std::string> terms = "terms")
      : lease_({"holder", std::move(terms), kLeaseTime}, leases_, time_, metrics_) {
    spdlog::set_level(spdlog::level::off);
    removals_.state.holders = {{1}};
    log_.SetReader({[this](const v1::Removal&, std::function<void()> applied) {
                      applying_.push_back(std::move(applied));
                    },
                    [this](bool current) { trusts_permits_ = current; }});
    leadership_.Start([this](const absl::Status&) { ++times_unready_; },
                      [this](const absl::Status& why) { fatal_ = why; });
  }

  void EndReadings() {
    while (removals_.end_reading) removals_.EndReading();
    time_.Pass();
  }
  void ReadLog() {
    log_.ReadSoon();
    EndReadings();
  }
  // Takes the lease, and reads the log for the first time.
  void Serve() {
    time_.Pass(3 * leases_.latency);
    EndReadings();
    ASSERT_TRUE(ready());
  }
  bool ready() const { return leadership_.Readiness().ok(); }

  Metrics metrics_;
  FakeScheduler time_;
  FakeLeaseStore leases_{time_};
  FakeRemovalStore removals_;
  FakePeers peers_;
  FakeConnectivity connectivity_;
  Lease lease_;
  StoredRemovalLog log_{1, removals_, lease_, peers_, time_};
  LeasedLeadership leadership_{lease_, log_, connectivity_, metrics_};

  std::vector<std::function<void()>> applying_;  // One for each removal that the log handed over.
  bool trusts_permits_ = true;
  int times_unready_ = 0;
  absl::Status fatal_;
};

}  // namespace belfry

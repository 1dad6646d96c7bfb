#include "broker/cluster/lease/stored_removal_log.h"

#include <gmock/gmock.h>

#include <chrono>
#include <optional>
#include <vector>

#include "tests/unit/broker/cluster/lease/leased_broker.h"

namespace belfry {
namespace {

using namespace std::chrono_literals;

class RemovalLogTest : public LeasedBroker {
 protected:
  RemovalLogTest() { removals_.state.holders = {{1}, {2}}; }

  // Makes a removal at this broker.
  void Remove() {
    outcome_.reset();
    log_.AppendAndAwait({v1::Removal()}, [this](const absl::Status& status) { outcome_ = status; });
  }
  // Logs a removal of another broker's.
  void RemoveElsewhere() { removals_.Add({v1::Removal()}); }
  bool Failed() const { return outcome_ && absl::IsUnavailable(*outcome_); }

  std::optional<absl::Status> outcome_;
};

// Rules 1 and 2.

TEST_F(RemovalLogTest, OnlyOtherBrokersRemovalsAreAppliedAndEachOnce) {
  Serve();
  RemoveElsewhere();
  Remove();
  EXPECT_TRUE(peers_.sent.back().read_log());
  ReadLog();
  ReadLog();
  EXPECT_EQ(applying_.size(), 1);
}

TEST_F(RemovalLogTest, APeersNoticeStartsAReading) {
  Serve();
  RemoveElsewhere();
  peers_.Receive(2, "read_log: true");
  EndReadings();
  EXPECT_EQ(applying_.size(), 1);
}

TEST_F(RemovalLogTest, AnEntryIsReportedOnlyOnceAllOfItIsInForce) {
  Serve();
  removals_.Add({v1::Removal(), v1::Removal()});
  RemoveElsewhere();
  ReadLog();
  applying_.at(0)();
  applying_.at(2)();
  time_.Pass(1s);
  EXPECT_EQ(peers_.sent.back().progress().through(), 2);
  EXPECT_THAT(peers_.sent.back().progress().unfinished(), testing::ElementsAre(1));
  EXPECT_FALSE(leases_.reports.back().progress.Covers({1, 1}));
  applying_.at(1)();
  time_.Pass(1s);
  EXPECT_THAT(peers_.sent.back().progress().unfinished(), testing::IsEmpty());
  EXPECT_TRUE(leases_.reports.back().progress.Covers({1, 2}));
}

// Rule 3.

TEST_F(RemovalLogTest, ACallerWaitsUntilEveryHolderHasAppliedIt) {
  removals_.state.holders = {{1}, {2}, {3}};
  Serve();
  Remove();
  EndReadings();
  peers_.Receive(2, "progress { through: 1 }");
  peers_.Receive(3, "progress { through: 1 unfinished: 1 }");
  EXPECT_EQ(outcome_, std::nullopt);
  removals_.state.holders[2].progress = {1};
  ReadLog();
  EXPECT_EQ(outcome_, absl::OkStatus());
}

TEST_F(RemovalLogTest, ACallerStopsWaitingForALeaseThatHasExpired) {
  Serve();
  Remove();
  EndReadings();
  EXPECT_EQ(outcome_, std::nullopt);
  removals_.state.holders = {{1}};
  ReadLog();
  EXPECT_EQ(outcome_, absl::OkStatus());
}

TEST_F(RemovalLogTest, AReadingThatBeganBeforeTheCommitCannotExcuseANewBroker) {
  removals_.state.holders = {{1}};
  Serve();
  log_.ReadSoon();
  removals_.state.holders = {{1}, {2}};
  Remove();
  EndReadings();
  EXPECT_EQ(outcome_, std::nullopt);
}

TEST_F(RemovalLogTest, ACallerFailsIfAHolderNeverAppliesIt) {
  Serve();
  Remove();
  time_.Pass(kLeaseTime + 10s);
  EndReadings();
  EXPECT_TRUE(Failed());
}

// Rule 4.

TEST_F(RemovalLogTest, NoPermitIsTrustedUntilTheLogHasBeenReadToItsEnd) {
  RemoveElsewhere();
  RemoveElsewhere();
  removals_.page_size = 1;
  time_.Pass();
  removals_.EndReading();
  EXPECT_FALSE(trusts_permits_);
  removals_.EndReading();
  EXPECT_TRUE(trusts_permits_);
}

TEST_F(RemovalLogTest, OnlyAReadingBegunUnderARenewedLeaseEndsALapse) {
  Serve();
  leases_.status = absl::UnavailableError("down");
  time_.Pass(kTrustedTime - 1ms);
  EXPECT_TRUE(trusts_permits_);
  time_.Pass(1ms);
  ReadLog();
  EXPECT_FALSE(trusts_permits_);

  log_.ReadSoon();
  RemoveElsewhere();
  leases_.status = absl::OkStatus();
  time_.Pass(200ms);
  removals_.EndReading();
  EXPECT_FALSE(trusts_permits_);
  removals_.EndReading();
  EXPECT_TRUE(trusts_permits_);
  EXPECT_EQ(applying_.size(), 1);
}

// Rule 5.

TEST_F(RemovalLogTest, ANewBrokerStartsWhereTheLogEndedWhenItTookItsLease) {
  RemoveElsewhere();
  leases_.log_end = 1;
  RemoveElsewhere();
  Serve();
  EXPECT_EQ(applying_.size(), 1);
}

// Rule 6.

TEST_F(RemovalLogTest, ADatabaseBehindTheCheckpointLosesTheLeaseAndFailsCallers) {
  Serve();
  removals_.state.behind_checkpoint = true;
  Remove();
  removals_.EndReading();
  EXPECT_TRUE(Failed());
  EXPECT_FALSE(trusts_permits_);
  EXPECT_EQ(times_unready_, 1);
  Remove();
  EXPECT_TRUE(Failed());
}

TEST_F(RemovalLogTest, ALogThatHasShrunkLosesTheLease) {
  Serve();
  RemoveElsewhere();
  ReadLog();
  removals_.state = {};
  ReadLog();
  EXPECT_EQ(lease_.losses(), 1);
}

TEST_F(RemovalLogTest, ALogThatHasLostAnEntryAndGrownAgainLosesTheLease) {
  Serve();
  RemoveElsewhere();
  ReadLog();
  removals_.state = {};
  RemoveElsewhere();
  ReadLog();
  EXPECT_EQ(lease_.losses(), 1);
}

TEST_F(RemovalLogTest, MissingTablesLoseTheLeaseButAnOutageDoesNot) {
  Serve();
  removals_.status = absl::UnavailableError("down");
  ReadLog();
  EXPECT_TRUE(ready());
  removals_.status = absl::InternalError("no such table");
  ReadLog();
  EXPECT_EQ(lease_.losses(), 1);
}

TEST_F(RemovalLogTest, ACommitThatCannotBeReadBackDoesNotSucceed) {
  removals_.state.holders = {{1}};
  Serve();
  log_.AwaitApplied({1, 1}, [this](const absl::Status& status) { outcome_ = status; });
  EndReadings();
  EXPECT_EQ(outcome_, std::nullopt);
}

TEST_F(RemovalLogTest, AReadingFromBeforeALossIsIgnored) {
  Serve();
  RemoveElsewhere();
  log_.ReadSoon();
  lease_.Lose();
  time_.Pass();
  removals_.EndReading();
  EXPECT_THAT(applying_, testing::IsEmpty());
  EXPECT_FALSE(trusts_permits_);
}

TEST_F(RemovalLogTest, AfterARewindCallersWaitALeaseForTheBrokersThatWereKnown) {
  Serve();
  removals_.state.holders = {{1}};
  leases_.rewound = true;
  time_.Pass(1s);
  EndReadings();
  Remove();
  time_.Pass(kLeaseTime - 1ms);
  ReadLog();
  EXPECT_EQ(outcome_, std::nullopt);
  time_.Pass(1ms);
  ReadLog();
  EXPECT_EQ(outcome_, absl::OkStatus());
}

TEST_F(RemovalLogTest, AfterARewindCallersAlsoWaitForAPeerThatNoReadingHasShown) {
  removals_.state.holders = {{1}};
  Serve();
  peers_.known = {2};
  leases_.rewound = true;
  time_.Pass(1s);
  EndReadings();
  Remove();
  EndReadings();
  EXPECT_EQ(outcome_, std::nullopt);
  peers_.Receive(2, "progress { through: 1 }");
  EXPECT_EQ(outcome_, absl::OkStatus());
}

class LoneRemovalLogTest : public LeasedBroker {
 protected:
  LoneRemovalLogTest() : LeasedBroker(/*terms=*/std::nullopt) {}
};

TEST_F(LoneRemovalLogTest, ABrokerThatAdmitsNoOtherWritesNothing) {
  Serve();
  absl::Status outcome = absl::UnknownError("not called");
  log_.AppendAndAwait({v1::Removal()}, [&](const absl::Status& status) { outcome = status; });
  EXPECT_TRUE(outcome.ok());
  EXPECT_THAT(removals_.state.entries, testing::IsEmpty());
}

TEST(DecodeRemoval, WhatThisReleaseCannotFullyReadHasEveryPermitCheckedAgain) {
  using testing::ElementsAre;
  const auto kinds = [](const char* json) {
    std::vector<v1::Removal::KindCase> found;
    for (const v1::Removal& removal : DecodeRemoval(json)) found.push_back(removal.kind_case());
    return found;
  };
  constexpr auto kEverything = v1::Removal::KIND_NOT_SET;
  EXPECT_THAT(kinds(R"({"cutOff": {"user": "u"}})"), ElementsAre(v1::Removal::kCutOff));
  EXPECT_THAT(kinds(R"({"cutOff": {"user": "u", "new": 1}})"),
              ElementsAre(v1::Removal::kCutOff, kEverything));
  EXPECT_THAT(kinds(R"({"changed": {"key": "1", "new": 1}})"), ElementsAre(kEverything));
  EXPECT_THAT(kinds(R"({"new": {}})"), ElementsAre(kEverything));
  EXPECT_THAT(kinds("not JSON"), ElementsAre(kEverything));
}

}  // namespace
}  // namespace belfry

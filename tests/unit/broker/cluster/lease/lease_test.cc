#include "broker/cluster/lease/lease.h"

#include <gmock/gmock.h>

#include <chrono>

#include "broker/db/connection.h"
#include "tests/unit/broker/cluster/lease/leased_broker.h"

namespace belfry {
namespace {

using namespace std::chrono_literals;

class LeaseTest : public LeasedBroker {
 protected:
  void AddRival(bool rewound = false) {
    leases_.rival =
        LeaseAttempt{.obstacle = "a rival", .rivals_expiry = absl::UnixEpoch(), .rewound = rewound};
  }
};

TEST_F(LeaseTest, ABrokerWaitsForARivalsLeaseToEnd) {
  AddRival();
  time_.Pass(10s);
  EXPECT_EQ(leadership_.Readiness(), absl::UnavailableError("a rival"));
  EXPECT_EQ(leases_.claims.back().rivals_expiry, absl::UnixEpoch());
  leases_.rival.reset();
  time_.Pass(200ms);
  EXPECT_FALSE(ready());  // The log has yet to be read.
  EndReadings();
  EXPECT_TRUE(ready());
}

TEST_F(LeaseTest, NoLeaseIsTakenUntilTheTransportAllowsIt) {
  connectivity_.may_take_lease = absl::UnavailableError("connecting");
  time_.Pass(1s);
  EXPECT_THAT(leases_.claims, testing::IsEmpty());
  connectivity_.may_take_lease = absl::OkStatus();
  time_.Pass(200ms);
  EXPECT_TRUE(lease_.checkpoint());
}

TEST_F(LeaseTest, AnOutageAtTheStartIsWaitedOutAndARefusalIsFatal) {
  leases_.status = DatabaseUnavailable("down");
  time_.Pass(60s);
  EXPECT_TRUE(fatal_.ok());
  leases_.status = DatabaseUnavailable("wrong password", DbFault::kRefused);
  time_.Pass(200ms);
  EXPECT_FALSE(fatal_.ok());
}

TEST_F(LeaseTest, ItIsRenewedEverySecond) {
  Serve();
  time_.Pass(60s);
  EXPECT_EQ(leases_.reports.size(), 60);
  EXPECT_EQ(times_unready_, 0);
}

TEST_F(LeaseTest, ItCountsFromWhenItWasAskedFor) {
  leases_.latency = 500ms;
  Serve();
  leases_.status = DatabaseUnavailable("down");
  time_.Pass(kTrustedTime - leases_.latency - 1ms);
  EXPECT_TRUE(ready());
  time_.Pass(1ms);
  EXPECT_FALSE(ready());
}

TEST_F(LeaseTest, AnOutageDoesNotLoseIt) {
  Serve();
  leases_.status = DatabaseUnavailable("down");
  time_.Pass(60s);
  EXPECT_EQ(times_unready_, 1);
  leases_.status = absl::OkStatus();
  time_.Pass(200ms);
  EndReadings();
  EXPECT_TRUE(ready());
  EXPECT_EQ(lease_.losses(), 0);
}

TEST_F(LeaseTest, ARewindCutsEverybodyOffAndTheLeaseIsTakenAgain) {
  connectivity_.hears = true;
  Serve();
  leases_.rewound = true;
  time_.Pass(1s);
  EXPECT_EQ(times_unready_, 1);
  EXPECT_FALSE(ready());
  EXPECT_FALSE(trusts_permits_);
  EXPECT_TRUE(leases_.claims.back().retaking);
  EndReadings();
  EXPECT_TRUE(ready());
}

TEST_F(LeaseTest, ARenewalFromBeforeALossIsIgnored) {
  leases_.latency = 100ms;
  Serve();
  time_.Pass(950ms);
  ASSERT_EQ(leases_.reports.size(), 1);
  lease_.Lose();
  time_.Pass(50ms);
  EXPECT_FALSE(lease_.checkpoint());
}

TEST_F(LeaseTest, ARestoreThatIsUnderWayIsWaitedOut) {
  Serve();
  leases_.status = absl::InternalError("no such table");
  time_.Pass(60s);
  EXPECT_EQ(lease_.losses(), 1);
  EXPECT_TRUE(fatal_.ok());
}

TEST_F(LeaseTest, ABrokerThatHasBeenTakenOverStops) {
  Serve();
  leases_.rewound = true;
  AddRival();
  time_.Pass(1s);
  EXPECT_EQ(fatal_, absl::AbortedError(kLeaseTakenOver));
  EXPECT_FALSE(ready());
}

TEST_F(LeaseTest, ARivalWhoseLeaseWasRewoundGetsAWholeLeaseToNotice) {
  AddRival(/*rewound=*/true);
  time_.Pass();
  leases_.rival.reset();
  time_.Pass(kLeaseTime - 1ms);
  EXPECT_FALSE(lease_.checkpoint());
  time_.Pass(1ms);
  EXPECT_TRUE(lease_.checkpoint());
}

TEST_F(LeaseTest, AfterAnOutageARivalGetsAWholeLeaseToRenew) {
  AddRival();
  time_.Pass();
  leases_.status = DatabaseUnavailable("down");
  time_.Pass(60s);
  leases_.status = absl::OkStatus();
  leases_.rival.reset();
  time_.Pass(kLeaseTime);
  EXPECT_FALSE(lease_.checkpoint());
  time_.Pass(200ms);
  EXPECT_TRUE(lease_.checkpoint());
}

using LeadershipTest = LeasedBroker;

TEST_F(LeadershipTest, ABrokerServesOnlyOnceItHasJoined) {
  connectivity_.is_joining = true;
  time_.Pass();
  EndReadings();
  EXPECT_FALSE(ready());
  EXPECT_FALSE(leadership_.is_leader());
  connectivity_.is_joining = false;
  leadership_.ReviewReadiness();
  EXPECT_TRUE(ready());
}

TEST_F(LeadershipTest, WithoutItsLeaseABrokerServesOnlyWhileItHearsAPeer) {
  connectivity_.hears = true;
  Serve();
  leases_.status = DatabaseUnavailable("down");
  time_.Pass(kLeaseTime);
  EXPECT_TRUE(ready());
  EXPECT_FALSE(leadership_.is_leader());
  EXPECT_EQ(leadership_.health(), BrokerHealth::kLeaseLapsed);
  connectivity_.hears = false;
  connectivity_.is_down = true;
  leadership_.ReviewReadiness();
  EXPECT_EQ(times_unready_, 1);
  EXPECT_EQ(leadership_.health(), BrokerHealth::kLeaseLapsedAndTransportDown);
}

TEST_F(LeadershipTest, OnlyTheFirstHolderLeadsAndPrunes) {
  removals_.state.holders = {{2}, {1}};
  Serve();
  log_.Prune();
  EXPECT_FALSE(leadership_.is_leader());
  removals_.state.holders = {{1}};
  ReadLog();
  log_.Prune();
  EXPECT_TRUE(leadership_.is_leader());
  EXPECT_EQ(removals_.prunes, 1);
}

}  // namespace
}  // namespace belfry

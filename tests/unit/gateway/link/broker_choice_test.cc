#include "gateway/link/broker_choice.h"

#include <gmock/gmock.h>
#include <set>
#include <string>

#include "absl/random/random.h"

namespace belfry {
namespace {

using Next = ProbeRound::NextStep;

BrokerCandidate Candidate(const std::string& target, uint32_t gateways, uint32_t trouble = 0) {
  BrokerCandidate broker{target};
  broker.load.set_gateways(gateways);
  broker.load.set_trouble(trouble);
  return broker;
}

std::string BestTarget(ProbeRound& round) {
  absl::BitGen random;
  const absl::StatusOr<BrokerCandidate> best = round.Best(random);
  return best.ok() ? best->target : std::string(best.status().message());
}

TEST(BrokerChoice, HealthOutweighsLoad) {
  EXPECT_TRUE(IsBetterBroker(Candidate("a", 100).load, Candidate("b", 0, 1).load));
  EXPECT_TRUE(IsBetterBroker(Candidate("a", 100, 1).load, Candidate("b", 0, 2).load));
  EXPECT_FALSE(IsBetterBroker(Candidate("a", 0, 1).load, Candidate("b", 100).load));
}

// A probe's count leaves out the gateway that asks.
TEST(BrokerChoice, GatewayMovesOnlyIfThatEvensTheLoad) {
  const auto moves = [](uint32_t here, uint32_t there) {
    return IsBetterBroker(Candidate("there", there).load, Candidate("here", here - 1).load);
  };
  EXPECT_TRUE(moves(3, 1));
  EXPECT_FALSE(moves(2, 2));
  EXPECT_FALSE(moves(2, 1)) << "it would only have to move back";
}

TEST(ProbeRound, PicksTheLeastBusyOfTheHealthiest) {
  ProbeRound round(3);
  EXPECT_EQ(round.OnAnswer(Candidate("busy", 5)), Next::kDecideSoon);
  EXPECT_EQ(round.OnAnswer(Candidate("sick", 0, 1)), Next::kWait);
  EXPECT_EQ(round.OnAnswer(Candidate("quiet", 2)), Next::kDecideNow);
  EXPECT_EQ(BestTarget(round), "quiet");
}

TEST(ProbeRound, WaitsPastAFailureButNotForASilentBroker) {
  ProbeRound round(3);
  EXPECT_EQ(round.OnFailure("down", absl::UnavailableError("refused")), Next::kWait);
  EXPECT_EQ(round.OnAnswer(Candidate("up", 9)), Next::kDecideSoon);
  EXPECT_EQ(BestTarget(round), "up");
}

TEST(ProbeRound, ListsEachDistinctFailureInAFixedOrder) {
  ProbeRound round(3);
  round.OnFailure("b", absl::UnavailableError("refused"));
  round.OnFailure("b", absl::UnavailableError("refused"));
  EXPECT_EQ(round.OnFailure("a", absl::UnauthenticatedError("wrong key")), Next::kDecideNow);
  EXPECT_EQ(BestTarget(round), "a: wrong key; b: refused");
}

TEST(ProbeRound, SpreadsGatewaysOverEqualBrokers) {
  std::set<std::string> chosen;
  for (int gateway = 0; gateway < 200; ++gateway) {
    ProbeRound round(3);
    for (const char* target : {"a", "b", "c"}) round.OnAnswer(Candidate(target, 1));
    chosen.insert(BestTarget(round));
  }
  EXPECT_THAT(chosen, testing::ElementsAre("a", "b", "c"));
}

}  // namespace
}  // namespace belfry

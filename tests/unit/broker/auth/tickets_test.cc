#include "broker/auth/tickets.h"

#include <gmock/gmock.h>

#include "tests/support/protos.h"

namespace belfry {
namespace {

using namespace std::chrono_literals;

v1::Principal User(const std::string& name, int expiry = 1000) {
  return FromText<v1::Principal>("user: '" + name +
                                 "' expires_at { seconds: " + std::to_string(expiry) + " }");
}

TEST(Tickets, LastThirtySecondsAndWorkOnce) {
  Tickets tickets({});
  const std::string ticket = tickets.Mint(User("a"), At(0s))->ticket();
  EXPECT_EQ(tickets.Find(ticket, At(29s))->user(), "a");
  EXPECT_EQ(tickets.Find(ticket, At(30s)), nullptr);
  tickets.Spend(ticket);
  EXPECT_EQ(tickets.Find(ticket, At(1s)), nullptr);
}

TEST(Tickets, DoNotOutliveTheirToken) {
  Tickets tickets({});
  EXPECT_EQ(tickets.Find(tickets.Mint(User("a", 5), At(0s))->ticket(), At(5s)), nullptr);
}

TEST(Tickets, AreBoundedForEachUserAndInAll) {
  Tickets tickets({.per_user = 2, .total = 3});
  const std::string first = tickets.Mint(User("a"), At(0s))->ticket();
  ASSERT_TRUE(tickets.Mint(User("a"), At(0s)).ok());
  EXPECT_TRUE(absl::IsResourceExhausted(tickets.Mint(User("a"), At(0s)).status()));
  ASSERT_TRUE(tickets.Mint(User("b"), At(0s)).ok());
  EXPECT_TRUE(absl::IsUnavailable(tickets.Mint(User("c"), At(0s)).status()));
  tickets.Spend(first);
  EXPECT_TRUE(tickets.Mint(User("a"), At(1s)).ok());
  EXPECT_TRUE(tickets.Mint(User("c"), At(30s)).ok());
}

}  // namespace
}  // namespace belfry

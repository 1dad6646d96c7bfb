#include "broker/access/permits.h"

#include <gmock/gmock.h>
#include <array>
#include <random>

#include "tests/support/fake_scheduler.h"

namespace belfry {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::IsEmpty;
using testing::SizeIs;

Fact GrantFact(int number) { return Fact::Grant("doc", std::to_string(number)); }

Permission Through(Fact fact, absl::Time until = absl::InfiniteFuture()) {
  return {.read_until = until, .basis = {fact}};
}

class PermitsTest : public testing::Test {
 protected:
  PermitsTest() {
    permits_.OnLost([this](const Permit& permit) {
      lost_.push_back(permit.user() + " " + std::string(permit.reason()));
    });
  }

  Permits::Handle Ask(const std::string& user, const std::string& resource = "doc") {
    Permits::Handle permit = permits_.For(user, resource);
    permits_.Ask(permit, Permit::Need::kRead,
                 [this](const absl::Status& status) { answers_.push_back(status.ok()); });
    return permit;
  }

  Permits::Handle Live(const std::string& user, const Permission& permission) {
    Permits::Handle permit = Ask(user);
    Answer(permission);
    return permit;
  }

  void Answer(const absl::StatusOr<Permission>& permission, int index = 0) {
    time_.Pass();
    authorizer_.Answer(permission, index);
    time_.Pass();
  }

  void Change(Fact fact) {
    permits_.Recheck({fact}, [this] { ++returned_; });
    time_.Pass();
  }

  FakeScheduler time_;
  SlowAuthorizer authorizer_;
  std::vector<bool> answers_;
  std::vector<std::string> lost_;
  int returned_ = 0;
  Permits permits_{authorizer_, time_};
};

TEST_F(PermitsTest, ChecksAreBatchedSharedAndBounded) {
  for (int i = 0; i < 2000; ++i) Ask(std::to_string(i % 1000));
  time_.Pass();
  ASSERT_THAT(authorizer_.calls, SizeIs(Authorizer::kMaxCalls));
  size_t asked = 0;
  for (; !authorizer_.calls.empty(); Answer(Permission())) {
    asked += authorizer_.calls.front().questions.size();
    EXPECT_THAT(authorizer_.calls.front().questions, SizeIs(Authorizer::kMaxBatch));
  }
  EXPECT_EQ(asked, 1000);
  EXPECT_THAT(answers_, SizeIs(2000));
}

TEST_F(PermitsTest, OneUsersFloodDoesNotDelayAnother) {
  for (int i = 0; i < 5000; ++i) Ask("flood", std::to_string(i));
  Ask("ada");
  time_.Pass();
  EXPECT_EQ(authorizer_.calls[0].questions[1].user, "ada");
}

TEST_F(PermitsTest, LateAskerSharesAYesButNotANo) {
  const auto permit = Ask("ada");
  time_.Pass();
  Ask("ada");
  Answer(Permission());
  EXPECT_THAT(answers_, SizeIs(1));
  Ask("ada");
  Answer(Through(GrantFact(1)));
  EXPECT_THAT(answers_, SizeIs(3));
  EXPECT_THAT(authorizer_.calls, IsEmpty());
}

TEST_F(PermitsTest, ChangeChecksOnlyWhatRestsOnIt) {
  const auto ada = Live("ada", Through(GrantFact(1)));
  const auto bob = Live("bob", Through(Fact::Resource("doc", "parent", "bob")));
  Change(Fact::Resource("doc", "parent", "bob"));
  EXPECT_EQ(returned_, 1);
  Change(GrantFact(1).Gone());
  ASSERT_THAT(authorizer_.calls[0].questions, SizeIs(1));
  EXPECT_EQ(returned_, 1);
  Answer(Permission());
  EXPECT_THAT(lost_, ElementsAre("ada no_read"));
  EXPECT_EQ(returned_, 2);
}

TEST_F(PermitsTest, OvertakenAnswerLetsNobodyIn) {
  const auto permit = Ask("ada");
  time_.Pass();
  Change(GrantFact(1).Gone());
  EXPECT_EQ(returned_, 1);
  Answer(Through(GrantFact(1)));
  EXPECT_FALSE(permit->read());
  EXPECT_THAT(answers_, IsEmpty());
  Answer(Permission());
  EXPECT_THAT(answers_, ElementsAre(true));
}

TEST_F(PermitsTest, FailureSuspendsOnlyWhatAChangeHasPutInDoubt) {
  const auto permit = Live("ada", Through(GrantFact(1)));
  Ask("ada");
  Answer(absl::UnavailableError(""));
  EXPECT_TRUE(permit->read());
  Change(GrantFact(1).Gone());
  Answer(absl::UnavailableError(""));
  EXPECT_THAT(lost_, ElementsAre("ada unavailable"));
  EXPECT_EQ(returned_, 1);
}

TEST_F(PermitsTest, StreamOfChangesDoesNotStarveTheFirst) {
  const auto permit = Live("ada", Through(GrantFact(1)));
  Change(Fact::Scope("", "").Gone());
  for (int i = 1; i < 10; ++i) {
    Change(Fact::Scope("", "").Gone());
    Answer(Through(GrantFact(1)));
    EXPECT_EQ(returned_, i);
  }
}

TEST_F(PermitsTest, StreamOfChangesDoesNotStarveASubscribe) {
  const auto permit = Ask("ada");
  time_.Pass();
  for (int i = 0; i < 2; ++i) {
    Change(Fact::Scope("", "").Gone());
    Answer(Through(GrantFact(1)));
  }
  EXPECT_THAT(answers_, ElementsAre(true));
  EXPECT_TRUE(permit->read());
  EXPECT_EQ(returned_, 1);
  Answer(Permission());
  EXPECT_THAT(lost_, ElementsAre("ada no_read"));
  EXPECT_EQ(returned_, 2);
}

TEST_F(PermitsTest, RevokeDoesNotWaitForARecheckOfEverything) {
  std::vector<Permits::Handle> crowd;
  crowd.reserve(2000);
  for (int i = 0; i < 2000; ++i) crowd.push_back(Live(std::to_string(i), Through(GrantFact(i))));
  permits_.Recheck({Fact::Scope("", "").Gone()});
  time_.Pass();
  int calls = 0;
  for (Change(GrantFact(1234).Gone()); returned_ == 0; ++calls) Answer(Permission());
  EXPECT_FALSE(crowd[1234]->read());
  EXPECT_LE(calls, Authorizer::kMaxCalls + 1);
}

TEST_F(PermitsTest, SlowQuestionsAreAskedAgainApartFromTheRest) {
  std::vector<Permits::Handle> deep;
  deep.reserve(50);
  for (int i = 0; i < 50; ++i) deep.push_back(Ask("deep", std::to_string(i)));
  Answer(Permission{.needs_slow_check = true});
  ASSERT_THAT(authorizer_.calls, SizeIs(1));
  EXPECT_THAT(authorizer_.calls[0].questions, SizeIs(Authorizer::kMaxSlowBatch));
  EXPECT_TRUE(authorizer_.calls[0].questions[0].slow);
  EXPECT_THAT(answers_, IsEmpty());

  const auto ada = Ask("ada");
  Answer(Through(GrantFact(1)), 1);
  EXPECT_TRUE(ada->read());
  while (!authorizer_.calls.empty()) Answer(Through(GrantFact(2)));
  EXPECT_THAT(answers_, SizeIs(51));
  EXPECT_TRUE(deep.back()->read());
}

TEST_F(PermitsTest, GrantExpiresOnTimeUnlessAnotherPathAppears) {
  const Permission brief = Through(GrantFact(1), At(60s).wall);
  const auto ada = Live("ada", brief);
  time_.Pass(59500ms);
  Answer(brief);
  const auto bob = Live("bob", brief);
  Change(Fact::Member("group:g", "user:bob"));
  const SlowAuthorizer::Call call = std::exchange(authorizer_.calls, {}).front();
  std::vector<Permission> permissions(2, brief);
  permissions.at(call.questions[0].user == "bob" ? 0 : 1) = Through(GrantFact(2));
  call.done(permissions);
  time_.Pass(490ms);
  EXPECT_THAT(lost_, IsEmpty());
  time_.Pass(10ms);
  EXPECT_THAT(lost_, ElementsAre("ada grant_expired"));
}

TEST_F(PermitsTest, GrantThatCannotBeCheckedStillEndsOnTime) {
  const auto permit = Live("ada", Through(GrantFact(1), At(60s).wall));
  time_.Pass(60s);
  EXPECT_FALSE(permit->read());
}

// Grants come and go while checks read snapshots and end in any order. Once a removal has returned,
// a user who has had no grant since it was made must not be able to read.
TEST(PermitsModelTest, ReturnedRemovalIsNeverUndone) {
  constexpr int kUsers = 3;
  for (int seed = 0; seed < 300; ++seed) {
    std::mt19937 random(seed);
    FakeScheduler time;
    SlowAuthorizer authorizer;
    Permits permits(authorizer, time);
    std::array<Permits::Handle, kUsers> held;
    std::array<std::array<bool, 2>, kUsers> granted{};
    std::array<int, kUsers> epoch{};  // Counts the grants made.
    std::array<bool, kUsers> must_be_out{};
    std::vector<std::function<void()>> in_transit;  // Answers, and the news of commits.
    int unreturned = 0;
    const auto read_snapshots = [&] {
      time.Pass();
      for (const auto& [questions, done] : std::exchange(authorizer.calls, {})) {
        std::vector<Permission> answers;
        for (const Question& question : questions) {
          const int user = std::stoi(question.user);
          const int path = granted.at(user)[0] ? 0 : 1;
          answers.push_back(granted.at(user).at(path) ? Through(GrantFact(2 * user + path))
                                                      : Permission());
        }
        const bool fails = random() % 10 == 0;
        in_transit.emplace_back([answers, fails, finish = done] {
          fails ? finish(absl::UnavailableError("")) : finish(answers);
        });
      }
    };
    for (int step = 0; step < 200 || !in_transit.empty(); ++step) {
      const int user = static_cast<int>(random() % kUsers);
      const int path = static_cast<int>(random() % 2);
      const int action = step < 200 ? static_cast<int>(random() % 8) : 7;
      if (action == 0) {
        held.at(user) = permits.For(std::to_string(user), "doc");
        permits.Ask(held.at(user), Permit::Need::kRead, [](const absl::Status&) {});
      } else if (action == 1) {
        granted.at(user).at(path) = true;
        ++epoch.at(user);
        must_be_out.at(user) = false;
      } else if (action <= 3 && std::exchange(granted.at(user).at(path), false)) {
        ++unreturned;
        const bool last = !granted.at(user).at(1 - path);
        const auto on_return = [&, user, last, then = epoch.at(user)] {
          if (--unreturned == 0 && last && epoch.at(user) == then) must_be_out.at(user) = true;
        };
        in_transit.emplace_back([&permits, on_return, fact = GrantFact(2 * user + path)] {
          permits.Recheck({fact.Gone()}, on_return);
        });
      } else if (!in_transit.empty()) {
        std::swap(in_transit[random() % in_transit.size()], in_transit.back());
        const std::function<void()> arrive = std::move(in_transit.back());
        in_transit.pop_back();
        arrive();
      }
      read_snapshots();
      for (int i = 0; i < kUsers; ++i) {
        ASSERT_FALSE(must_be_out.at(i) && held.at(i) && held.at(i)->read()) << seed;
      }
    }
    ASSERT_EQ(unreturned, 0) << seed;
  }
}

}  // namespace
}  // namespace belfry

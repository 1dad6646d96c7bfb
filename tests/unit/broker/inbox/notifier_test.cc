#include "broker/inbox/notifier.h"

#include <gmock/gmock.h>

namespace belfry {
namespace {

using testing::ElementsAre;

class NotifierTest : public testing::Test {
 protected:
  struct OpenCommit {
    Notifier::CommitLane lane;
    std::string kinds;  // One letter for each draft.
    Notifier::Committed done;
  };

  // One call, with a draft for each letter of `kinds`.
  void Notify(const std::string& kinds, const NotificationDraft& like = {.users = {"ada"}}) {
    std::vector<NotificationDraft> drafts(kinds.size(), like);
    for (size_t i = 0; i < kinds.size(); ++i) drafts[i].kind = kinds[i];
    notifier_.Notify(std::move(drafts), [this, kinds](const Notifier::Results& results) {
      std::string& codes = answers_.emplace_back(kinds + ":");
      for (const auto& result : results)
        codes += " " + absl::StatusCodeToString(result.status().code());
    });
  }

  // Ends the oldest commit, and returns what was in it. The database refuses the kind x.
  std::string EndCommit(absl::Status status = absl::OkStatus()) {
    const OpenCommit commit = std::move(commits_.front());
    commits_.pop_front();
    if (commit.kinds.find('x') != std::string::npos) status.Update(absl::InternalError("refused"));
    status.ok() ? commit.done(std::vector<uint32_t>(commit.kinds.size(), 1)) : commit.done(status);
    return commit.kinds;
  }

  std::deque<OpenCommit> commits_;
  std::vector<std::string> answers_;
  Notifier notifier_{
      [this](Notifier::CommitLane lane, std::span<const NotificationDraft> drafts, auto done) {
        OpenCommit& commit = commits_.emplace_back(OpenCommit{lane, "", std::move(done)});
        for (const NotificationDraft& draft : drafts) commit.kinds += draft.kind;
      }};
};

TEST_F(NotifierTest, WhatArrivesDuringACommitSharesTheNext) {
  Notify("a");
  Notify("bc");
  Notify("d");
  EXPECT_EQ(commits_.size(), 1);
  EXPECT_EQ(EndCommit(), "a");
  EXPECT_THAT(answers_, ElementsAre("a: OK"));
  EXPECT_EQ(EndCommit(), "bcd");
  EXPECT_THAT(answers_, ElementsAre("a: OK", "bc: OK OK", "d: OK"));
  EXPECT_TRUE(commits_.empty());
}

TEST_F(NotifierTest, RefusedDraftFailsAloneAndTheOthersKeepTheirOrder) {
  Notify("axbc");
  Notify("d");
  std::vector<std::string> tried;
  while (!commits_.empty()) tried.push_back(EndCommit());
  EXPECT_THAT(tried, ElementsAre("axbc", "ax", "a", "x", "bc", "d"));
  EXPECT_THAT(answers_, ElementsAre("axbc: OK INTERNAL OK OK", "d: OK"));
}

TEST_F(NotifierTest, OutageFailsEverythingThatWaitsAndNothingThatIsStored) {
  Notify("abxc");
  Notify("d");
  EndCommit();
  EXPECT_EQ(EndCommit(), "ab");
  EndCommit(absl::UnavailableError("down"));
  EXPECT_THAT(answers_, ElementsAre("abxc: OK OK UNAVAILABLE UNAVAILABLE", "d: UNAVAILABLE"));
  EXPECT_TRUE(commits_.empty());
  Notify("e");
  EXPECT_EQ(EndCommit(), "e");
}

TEST_F(NotifierTest, DraftForAGroupHoldsUpNoOther) {
  Notify("g", {.groups = {"group:all"}});
  Notify("a");
  ASSERT_EQ(commits_.size(), 2);
  EXPECT_EQ(commits_[0].lane, Notifier::CommitLane::kCrowd);
  EXPECT_EQ(commits_[1].lane, Notifier::CommitLane::kFewRecipients);
}

TEST_F(NotifierTest, PastTheLimitCallsAreRefusedUntilTheDatabaseCatchesUp) {
  Notify("a", {.users = {"ada"}, .payload = std::string(Notifier::kMaxWaitingBytes, '1')});
  Notify("b");
  EndCommit();
  Notify("c");
  EndCommit();
  EXPECT_THAT(answers_, ElementsAre("b: RESOURCE_EXHAUSTED", "a: OK", "c: OK"));
}

}  // namespace

}  // namespace belfry

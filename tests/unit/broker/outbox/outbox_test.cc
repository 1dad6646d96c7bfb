#include "broker/outbox/outbox.h"

#include <gmock/gmock.h>
#include <map>

#include "broker/access/removal_kinds.h"
#include "tests/support/test_bus.h"

namespace belfry {
namespace {

using std::chrono::milliseconds;
using testing::ElementsAre;
using testing::IsEmpty;

// Each row is an event's name. "recheck" is a recheck, and the database refuses a batch with "bad".
struct FakeOutboxTable final : OutboxTable {
  explicit FakeOutboxTable(Scheduler& scheduler) : time(scheduler) {}

  void Take(const std::vector<OutboxRow>& finished, size_t limit,
            std::function<void(Taken)> done) override {
    ++takes;
    std::map<int64_t, std::string> after = rows;
    for (const OutboxRow& row : finished) after.erase(row.id);
    Taken taken{status};
    for (const auto& [id, name] : after) {
      if (!status.ok() || taken.items.size() == limit) break;
      if (taken.first_id == 0) taken.first_id = id;
      if (name == "bad") taken.status = absl::InternalError("refused");
      Draft draft = Draft::Own({TopicKind::kJob, "job:a"}, name, "{}");
      if (name == "recheck") draft = {.removal = ChangeRemoval(Fact::Scope({}, {}).Gone())};
      taken.items.push_back({{id, 0}, std::move(draft), 1});
    }
    if (taken.status.ok()) rows = after;
    time.After({}, [done, taken] { done(taken); });
  }

  void Delete(const std::vector<OutboxRow>& finished, Done done) override {
    for (const OutboxRow& row : finished) rows.erase(row.id);
    time.After({}, std::bind_front(done, absl::OkStatus()));
  }

  void SetAside(int64_t id, const std::string&, Done done) override {
    set_aside.push_back(rows.extract(id).mapped());
    time.After({}, std::bind_front(done, absl::OkStatus()));
  }

  Scheduler& time;
  absl::Status status;
  std::map<int64_t, std::string> rows;
  std::vector<std::string> set_aside;
  int takes = 0;
};

class OutboxTest : public testing::Test, protected TestBus {
 protected:
  void Commit(const std::vector<std::string>& names) {
    for (const std::string& name : names) table_.rows[++last_id_] = name;
  }

  int64_t last_id_ = 0;
  FakeOutboxTable table_{time};
  Outbox outbox_{table_, bus.pipeline, cluster.leader, time};
};

TEST_F(OutboxTest, PublishesInOrderOnceAndThenDeletes) {
  outbox_.Start(/*backlog=*/false);
  Commit({"one", "two"});
  time.Pass(milliseconds(30));
  EXPECT_THAT(Delivered(), ElementsAre("one", "two"));
  EXPECT_THAT(table_.rows, IsEmpty());
  time.Pass(milliseconds(300));
  EXPECT_THAT(Delivered(), IsEmpty());
}

TEST_F(OutboxTest, BacklogWaitsForGatewaysToReturn) {
  Commit({"one"});
  outbox_.Start(/*backlog=*/true);
  time.Pass(milliseconds(1400));
  EXPECT_THAT(Delivered(), IsEmpty());
  time.Pass(milliseconds(200));
  EXPECT_THAT(Delivered(), ElementsAre("one"));
}

TEST_F(OutboxTest, OnlyTheLeaderTakesRows) {
  cluster.leader.leads = false;
  Commit({"one"});
  outbox_.Start(/*backlog=*/false);
  time.Pass(milliseconds(300));
  EXPECT_EQ(table_.takes, 0);
  cluster.leader.leads = true;
  time.Pass(milliseconds(30));
  EXPECT_THAT(Delivered(), ElementsAre("one"));
}

TEST_F(OutboxTest, RefusedRowIsSetAsideAndTheOthersKeepTheirOrder) {
  Commit({"one", "two", "bad", "three", "bad", "four"});
  outbox_.Start(/*backlog=*/false);
  time.Pass(milliseconds(300));
  EXPECT_THAT(Delivered(), ElementsAre("one", "two", "three", "four"));
  EXPECT_THAT(table_.set_aside, ElementsAre("bad", "bad"));
  EXPECT_THAT(table_.rows, IsEmpty());
}

TEST_F(OutboxTest, OutageBlamesNoRow) {
  table_.status = absl::UnavailableError("down");
  Commit({"one"});
  outbox_.Start(/*backlog=*/false);
  time.Pass(std::chrono::seconds(10));
  table_.status = absl::OkStatus();
  time.Pass(milliseconds(200));
  EXPECT_THAT(Delivered(), ElementsAre("one"));
  EXPECT_THAT(table_.set_aside, IsEmpty());
}

TEST_F(OutboxTest, RecheckIsTriedAgainUntilItIsInForceAndLaterEventsWaitForIt) {
  Commit({"before", "recheck", "after"});
  outbox_.Start(/*backlog=*/false);
  time.Pass(milliseconds(30));
  cluster.log.End(absl::UnavailableError("down"));
  time.Pass(milliseconds(200));
  EXPECT_THAT(Delivered(), ElementsAre("before"));
  cluster.log.End(absl::OkStatus());
  time.Pass();
  EXPECT_THAT(Delivered(), ElementsAre("after"));
  EXPECT_THAT(table_.rows, IsEmpty());
}

TEST_F(OutboxTest, DrainDeletesWhatHasGoneOutAndTakesNoMore) {
  Commit({"one", "recheck"});
  outbox_.Start(/*backlog=*/false);
  time.Pass(milliseconds(30));
  const Busy busy;
  outbox_.Drain(busy.Hold());
  Commit({"late"});
  time.Pass(milliseconds(300));
  EXPECT_FALSE(busy.idle());
  cluster.log.End(absl::OkStatus());
  time.Pass(milliseconds(300));
  EXPECT_TRUE(busy.idle());
  EXPECT_THAT(table_.rows, ElementsAre(testing::Pair(3, "late")));
}

}  // namespace

}  // namespace belfry

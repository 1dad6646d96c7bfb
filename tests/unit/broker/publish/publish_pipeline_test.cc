#include "broker/publish/publish_pipeline.h"

#include <gmock/gmock.h>

#include "tests/support/test_bus.h"

namespace belfry {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

std::string Request(const std::string& name, const std::string& topic = "job:a") {
  return "topics: '" + topic + "' event: '" + name + "'";
}

std::string Eviction(const std::string& topic) {
  return Request("authz_changed", "user:ada:authz") + R"( json: '{"affected_resources":[")" +
         topic + R"("]}')";
}

class ListedSource final : public PublishSource {
 public:
  ListedSource(const PublicationRules& rules, std::vector<std::string> requests,
               std::string& answers)
      : rules_(rules), requests_(std::move(requests)), answers_(answers) {}

  bool abandoned() const override { return false; }
  bool has_next() const override { return next_ < requests_.size(); }
  Validated TakeNext(Draft& draft) override {
    return {rules_.Check(FromText<v1::PublishRequest>(requests_[next_++]), draft), 1};
  }
  void OnPublished(const Draft&, uint32_t) override { answers_ += "ok "; }
  void OnInvalid(const absl::Status&) override { answers_ += "invalid "; }
  void OnEnd(const absl::Status& status) override { answers_ += status.ok() ? "end" : "failed"; }

 private:
  const PublicationRules& rules_;
  std::vector<std::string> requests_;
  std::string& answers_;
  size_t next_ = 0;
};

class PublishPipelineTest : public testing::Test, protected TestBus {
 protected:
  void Submit(std::vector<std::string> requests, std::string& answers) {
    auto source = std::make_unique<ListedSource>(bus.rules, std::move(requests), answers);
    EXPECT_TRUE(bus.pipeline.Submit(std::move(source), 0).ok());
    time.Pass();
  }

  std::string answers_;
};

TEST_F(PublishPipelineTest, AnswersEachItemInOrderAndAnInvalidOneStopsNothing) {
  Submit({Request("one"), Request(""), Request("two")}, answers_);
  EXPECT_EQ(answers_, "ok invalid ok end");
  EXPECT_THAT(Delivered(), ElementsAre("one", "two"));
}

TEST_F(PublishPipelineTest, WhatFollowsAnEvictionWaitsForEveryBrokerWhileOtherSourcesGoOn) {
  Submit({Request("before"), Eviction("job:b"), Eviction("job:c"), Request(""), Request("after")},
         answers_);
  std::string other_answers;
  Submit({Request("other")}, other_answers);
  EXPECT_THAT(Delivered(), ElementsAre("before", "-job:b", "-job:c", "other"));
  EXPECT_EQ(answers_, "ok ");

  EXPECT_EQ(cluster.log.End(absl::OkStatus()), 2);
  EXPECT_THAT(Delivered(), ElementsAre("after"));
  EXPECT_EQ(answers_, "ok ok ok invalid ok end");
}

TEST_F(PublishPipelineTest, NothingFollowsAnEvictionThatMayNotBeInForce) {
  Submit({Eviction("job:b") + " topics: 'job:a'", Request("after")}, answers_);
  cluster.log.End(absl::UnavailableError("down"));
  EXPECT_THAT(Delivered(), ElementsAre("-job:b"));
  EXPECT_EQ(answers_, "failed");
}

// Outside the scheduler's turn, a long batch would hold the loop without ever yielding.
TEST_F(PublishPipelineTest, EvictionsThatNeedNoWaitStayInsideTheSchedulersTurn) {
  cluster.log.alone = true;
  const std::vector requests{Eviction("job:b"), Request("one"), Eviction("job:c"), Request("two")};
  EXPECT_TRUE(
      bus.pipeline.Submit(std::make_unique<ListedSource>(bus.rules, requests, answers_), 0).ok());
  EXPECT_EQ(answers_, "ok ok ok ok end");
}

TEST_F(PublishPipelineTest, WaitsWhileAGatewayIsAtCapacity) {
  bus.downlinks.Send(kSocket.gateway, std::string(1 << 20, '\0'), 0);
  Submit({Request("one")}, answers_);
  EXPECT_THAT(answers_, IsEmpty());
  bus.dispatcher.DropGateway(kSocket.gateway);
  EXPECT_EQ(answers_, "ok end");
}

}  // namespace

}  // namespace belfry

#include "gateway/session/session.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "tests/support/fake_recipient.h"
#include "tests/support/protos.h"

namespace belfry {
namespace {

using namespace std::chrono_literals;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::UnorderedElementsAre;

std::string Request(int id, std::string_view method, std::string_view topic) {
  return fmt::format(R"({{"jsonrpc":"2.0","id":{},"method":"rt.{}","params":{{"topic":"{}"}}}})",
                     id, method, topic);
}

auto Gap(const std::string& topic) { return AllOf(HasSubstr("rt.gap"), HasSubstr(topic)); }

// One session, with the test as its client, its broker and its clock.
class SessionRig {
 public:
  explicit SessionRig(bool gaps)
      : session(host_, socket_, 7,
                FromText<v1::Principal>("user: 'ada' expires_at { seconds: 900 }"), gaps, At(0s)) {
    host_.linked = true;
  }

  void Client(const std::string& text) { session.OnText(text, At(elapsed_)); }
  void Broker(const std::string& item) { session.OnBroker(FromText<v1::Down>(item), At(elapsed_)); }
  void Result(int group, const std::string& topic, const std::string& fields) {
    Broker(fmt::format("results {{ id: {} results {{ topic: '{}' {} }} }}", group, topic, fields));
  }
  void Publish(const std::string& topic) {
    host_.fanout.Publish(FromText<v1::Publication>("event: 'e' body: '1'"), topic, nullptr);
  }

  // The first group, acknowledged.
  void Subscribe(const std::string& topic) {
    Client(Request(0, "subscribe", topic));
    Result(1, topic, "held: true");
    Frames();
    Items();
  }

  void Pass(Duration time) {
    elapsed_ += time;
    if (session.deadline() <= At(elapsed_).steady) session.OnTime(At(elapsed_));
  }
  void LoseLink() {
    host_.linked = false;
    session.OnLinkLost(At(elapsed_));
  }
  void Relink() {
    host_.linked = true;
    session.OnLinked();
  }

  // These return what was sent since they were last called.
  std::vector<std::string> Frames() {
    host_.fanout.Flush();
    return std::exchange(socket_.payloads, {});
  }
  std::vector<std::string> Items() {
    std::vector<std::string> items;
    v1::ConnectRequest request;
    EXPECT_TRUE(host_.outgoing.empty() || request.ParseFromString(host_.outgoing.Pop().bytes));
    for (const v1::Up& item : request.items()) items.push_back(item.ShortDebugString());
    return items;
  }

 private:
  SessionHost host_{{.boot_id = 1, .mailbox_bytes = 1 << 20, .requests_per_second = 100}};
  FakeRecipient socket_;
  Duration elapsed_{};

 public:
  Session session;
};

TEST(Session, EventsLieBetweenTheTwoReplies) {
  SessionRig rig(false);
  rig.Client(Request(1, "subscribe", "job:a"));
  rig.Client(Request(2, "unsubscribe", "job:a"));
  rig.Publish("job:a");
  rig.Result(1, "job:a", "held: true");
  rig.Publish("job:a");
  rig.Result(2, "job:a", "held: false");
  rig.Publish("job:a");
  EXPECT_THAT(rig.Frames(), ElementsAre(HasSubstr("\"subscribed"), HasSubstr("rt.event"),
                                        HasSubstr("unsubscribed")));
}

TEST(Session, LateAnswerToATimedOutSubscribeIsUndone) {
  SessionRig rig(true);
  rig.Client(Request(1, "subscribe", "job:a"));
  rig.Items();
  rig.Pass(5s);
  EXPECT_THAT(rig.Frames(), ElementsAre(HasSubstr("unavailable")));
  rig.Result(1, "job:a", "held: true");
  rig.Publish("job:a");
  EXPECT_THAT(rig.Frames(), IsEmpty());
  EXPECT_THAT(rig.Items(), ElementsAre(HasSubstr("unsubscribe")));
}

TEST(Session, LateAnswerDoesNotUndoARetry) {
  SessionRig rig(true);
  rig.Client(Request(1, "subscribe", "job:a"));
  rig.Pass(5s);
  rig.Client(Request(2, "subscribe", "job:a"));
  rig.Items();
  rig.Result(1, "job:a", "held: true");
  rig.Result(2, "job:a", "held: true");
  rig.Publish("job:a");
  EXPECT_THAT(rig.Items(), IsEmpty());
  EXPECT_THAT(rig.Frames(), ElementsAre(HasSubstr("unavailable"), HasSubstr("subscribed"),
                                        HasSubstr("rt.event")));
}

TEST(Session, SocketWithoutGapsIsClosedInsteadOfUnavailable) {
  SessionRig rig(false);
  rig.Client(Request(1, "subscribe", "job:a"));
  rig.Result(1, "job:a", "refusal: REFUSAL_UNAVAILABLE held: false");
  EXPECT_EQ(rig.session.ended(), CloseReason::kBrokerUnavailable);
  EXPECT_THAT(rig.Frames(), IsEmpty());
}

TEST(Session, SocketWithoutGapsGetsNothingMoreOnceTheLinkIsLost) {
  SessionRig rig(false);
  rig.Subscribe("job:a");
  rig.LoseLink();
  rig.Relink();
  rig.Publish("job:a");
  EXPECT_THAT(rig.Items(), IsEmpty());
  EXPECT_THAT(rig.Frames(), IsEmpty());
  rig.Pass(3s);
  EXPECT_EQ(rig.session.ended(), CloseReason::kBrokerLost);
}

TEST(Session, RestoreEndsInAGapForEachTopic) {
  SessionRig rig(true);
  rig.Subscribe("job:a");
  rig.LoseLink();
  rig.Relink();
  EXPECT_THAT(rig.Items(), ElementsAre(HasSubstr("restored { user"), HasSubstr("job:a")));
  rig.Broker("opened { user: 'ada' expires_at { seconds: 900 } }");
  rig.Publish("job:a");
  rig.Result(0, "job:a", "held: true");
  EXPECT_THAT(rig.Frames(),
              UnorderedElementsAre(Gap("user:ada:notifications"),
                                   Gap("connection:0000000000000001-7"), Gap("job:a")));
  rig.Pass(61s);
  EXPECT_EQ(rig.session.ended(), std::nullopt);
}

TEST(Session, RestoreIsRetriedUntilTheGateAnswers) {
  SessionRig rig(true);
  rig.Subscribe("job:a");
  rig.LoseLink();
  rig.Relink();
  rig.Items();
  rig.Result(0, "job:a", "refusal: REFUSAL_UNAVAILABLE held: false");
  rig.Publish("job:a");
  rig.Pass(1s);
  EXPECT_THAT(rig.Items(), ElementsAre(HasSubstr("job:a")));
  rig.Result(
      0, "job:a",
      "refusal: REFUSAL_NO_READ held: false revoked { topic: 'job:a' reason: 'grant_revoked' }");
  rig.Publish("job:a");
  EXPECT_THAT(rig.Frames(),
              ElementsAre(AllOf(HasSubstr("rt.revoked"), HasSubstr("grant_revoked"))));
}

TEST(Session, UnsubscribeNeedsNoBroker) {
  SessionRig rig(true);
  rig.Subscribe("job:a");
  rig.LoseLink();
  rig.Client(Request(1, "unsubscribe", "job:a"));
  EXPECT_THAT(rig.Frames(), ElementsAre(HasSubstr("unsubscribed")));
  rig.Relink();
  EXPECT_THAT(rig.Items(), ElementsAre(HasSubstr("open")));
}

TEST(Session, SixtySecondsWithoutABrokerCloseEverySocket) {
  SessionRig rig(true);
  rig.LoseLink();
  rig.Pass(30s);
  rig.Relink();
  rig.LoseLink();
  rig.Pass(29s);
  EXPECT_EQ(rig.session.ended(), std::nullopt);
  rig.Pass(1s);
  EXPECT_EQ(rig.session.ended(), CloseReason::kBrokerUnavailable);
}

}  // namespace
}  // namespace belfry

#include "gateway/fanout/mailbox.h"

#include <gmock/gmock.h>
#include <string>

#include "gateway/fanout/pacer.h"

namespace belfry {
namespace {

struct Kernel final : Mailbox::ByteSink {
  size_t Send(std::span<const std::string_view> pieces) override {
    const size_t before = room;
    for (const std::string_view piece : pieces) {
      sent += piece.substr(0, room);
      room -= std::min(room, piece.size());
    }
    return before - room;
  }

  size_t room = 0;
  std::string sent;
};

class MailboxTest : public testing::Test {
 protected:
  void TearDown() override { EXPECT_EQ(total_, mailbox_.size()); }

  Kernel kernel_;
  size_t total_ = 0;
  Mailbox mailbox_{kernel_, 10, total_};
};

TEST_F(MailboxTest, PartialSendsKeepOrder) {
  kernel_.room = 3;
  mailbox_.WriteAdmitted("abcde");
  EXPECT_EQ(kernel_.sent, "abc");
  kernel_.room = 100;
  mailbox_.WriteReserved("fg");
  mailbox_.Flush();
  EXPECT_EQ(kernel_.sent, "abcdefg");
  EXPECT_TRUE(mailbox_.empty());
}

TEST_F(MailboxTest, OverflowLastsUntilResume) {
  mailbox_.WriteAdmitted("123456");
  EXPECT_TRUE(mailbox_.Admit(4));
  EXPECT_FALSE(mailbox_.Admit(5));
  kernel_.room = 100;
  mailbox_.Flush();
  EXPECT_FALSE(mailbox_.Admit(1)) << "no event may pass its gap";
  mailbox_.Resume();
  EXPECT_TRUE(mailbox_.Admit(1000)) << "an empty mailbox takes any event";
}

TEST_F(MailboxTest, RepliesUseAReserve) {
  mailbox_.WriteAdmitted("1234567890");
  mailbox_.WriteReserved(std::string(Mailbox::kReserveBytes, 'x'));
  EXPECT_FALSE(mailbox_.exhausted());
  mailbox_.WriteReserved("x");
  EXPECT_TRUE(mailbox_.exhausted());
}

TEST(Pacer, HoldsOnlyWhileSomebodyIsBehind) {
  Pacer pacer;
  const Time start = Time() + std::chrono::hours(1);
  pacer.StartTurn(start);
  pacer.FellBehind(1, Pacer::kBytesPerSecond / 64);
  pacer.FellBehind(2, 200);
  EXPECT_EQ(pacer.next_turn(), start + std::chrono::microseconds(15'625));
  pacer.CaughtUp(1);
  pacer.CaughtUp(2);
  EXPECT_LT(pacer.next_turn(), start);
}

}  // namespace
}  // namespace belfry

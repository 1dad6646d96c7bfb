#include "broker/inbox/verbs.h"

#include <gmock/gmock.h>

#include "belfry/v1/inbox.pb.h"

namespace belfry {
namespace {

// The relay relies on this, and the compiler cannot check it.
TEST(InboxVerbsTest, EachRowAgreesWithTheProtosAndEachRelayedCallHasARow) {
  const auto& service = *v1::ListRequest::descriptor()->file()->FindServiceByName("Inbox");
  const auto& answer = *v1::InboxAnswer::descriptor();
  for (const InboxVerb& verb : InboxVerbs()) {
    SCOPED_TRACE(verb.method);
    const auto* method = service.FindMethodByName(std::string(verb.method));
    ASSERT_NE(method, nullptr);
    EXPECT_EQ(v1::InboxCall::descriptor()->FindFieldByNumber(verb.relayed_as)->message_type(),
              method->input_type());
    EXPECT_NE(method->input_type()->FindFieldByName("user"), nullptr);
    int answer_fields = 0;
    for (int i = 0; i < answer.field_count(); ++i) {
      answer_fields += answer.field(i)->message_type() == method->output_type() ? 1 : 0;
    }
    EXPECT_EQ(answer_fields, 1);
  }
  EXPECT_EQ(InboxVerbs().size(), v1::InboxCall::descriptor()->oneof_decl(0)->field_count());
}

}  // namespace

}  // namespace belfry

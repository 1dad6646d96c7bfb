#include "broker/services/inbox_relay.h"

#include <algorithm>
#include <functional>
#include <memory>
#include <utility>

#include "broker/access/gates.h"
#include "broker/inbox/verbs.h"
#include "broker/services/no_database.h"
#include "common/base/user_limiter.h"

namespace belfry {
namespace {

namespace pb = google::protobuf;

// InboxAnswer has one field for each type of response.
v1::InboxAnswer ToInboxAnswer(std::unique_ptr<pb::Message> response) {
  v1::InboxAnswer answer;
  const pb::Descriptor& type = *v1::InboxAnswer::descriptor();
  for (int i = 0; i < type.field_count(); ++i) {
    if (type.field(i)->message_type() != response->GetDescriptor()) continue;
    v1::InboxAnswer::GetReflection()->SetAllocatedMessage(&answer, response.release(),
                                                          type.field(i));
    break;
  }
  return answer;
}

// Runs the verb that `call` names, on the inbox of its caller and no other.
Future<absl::StatusOr<v1::InboxAnswer>> RunVerb(Inboxes& inboxes, const v1::InboxCall& call) {
  const auto verb = std::ranges::find(InboxVerbs(), call.kind_case(), &InboxVerb::relayed_as);
  if (verb == InboxVerbs().end()) {
    co_return absl::UnimplementedError("the gateway is newer than this broker");
  }
  const pb::Message& sent = v1::InboxCall::GetReflection()->GetMessage(
      call, v1::InboxCall::descriptor()->FindFieldByNumber(call.kind_case()));
  const std::unique_ptr<pb::Message> request(sent.New());
  request->CopyFrom(sent);
  request->GetReflection()->SetString(request.get(), sent.GetDescriptor()->FindFieldByName("user"),
                                      call.caller().who().user());
  absl::StatusOr<std::unique_ptr<pb::Message>> response = co_await verb->run(inboxes, *request);
  if (!response.ok()) co_return response.status();
  co_return ToInboxAnswer(*std::move(response));
}

// Runs browsers' calls, two at a time for each user, so that no user can take the whole pool.
class InboxRelay {
 public:
  using RelayedCall = UnaryCall<v1::InboxCall, v1::InboxAnswer>;

  InboxRelay(Admission& admission, Inboxes* inboxes) : admission_(admission), inboxes_(inboxes) {}

  void Receive(const RelayedCall& call) {
    if (inboxes_ == nullptr) return call.Answer(NoDatabase());
    const v1::Caller& caller = call.request().caller();
    admission_.Admit(caller.who(), caller.proof(),
                     std::bind_front(&InboxRelay::OnAdmitted, this, call));
  }

 private:
  void OnAdmitted(const RelayedCall& call, v1::Refusal refusal) {
    if (refusal == kAllowed &&
        limiter_.Submit(call.request().caller().who().user(), [this, call] { Run(call); })) {
      return;
    }
    v1::InboxAnswer answer;
    answer.set_refused(refusal == kAllowed ? v1::REFUSAL_RATE_LIMITED : refusal);
    call.Answer(answer);
  }

  void Run(const RelayedCall& call) {
    if (call.abandoned()) return Finish(call, absl::CancelledError());
    RunVerb(*inboxes_, call.request()).Then(std::bind_front(&InboxRelay::Finish, this, call));
  }

  void Finish(const RelayedCall& call, const absl::StatusOr<v1::InboxAnswer>& answer) {
    call.Answer(answer);
    limiter_.Finish(call.request().caller().who().user());
  }

  Admission& admission_;
  Inboxes* inboxes_;
  UserLimiter limiter_;
};

}  // namespace

void AddInboxRelay(MethodTable& table, Admission& admission, Inboxes* inboxes) {
  table.AddUnary<v1::InboxCall, v1::InboxAnswer>(
      "belfry.v1.Link.CallInbox", CallPolicy::ForGateways(),
      std::bind_front(&InboxRelay::Receive, std::make_shared<InboxRelay>(admission, inboxes)));
}

}  // namespace belfry

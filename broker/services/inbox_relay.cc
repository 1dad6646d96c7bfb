#include "broker/services/inbox_service.h"
#include "common/base/user_limiter.h"

namespace belfry {
namespace {

// Runs browsers' calls, two at a time for each user, so that no user can take the whole pool.
class InboxRelay {
 public:
  using RelayedCall = Unary<v1::InboxCall, v1::InboxAnswer>;

  InboxRelay(Bus& bus, Storage* storage) : bus_(bus), storage_(storage) {}

  void Receive(const RelayedCall& call) {
    if (storage_ == nullptr) return call.Answer(NoStorage());
    const v1::Caller& caller = call.request().caller();
    bus_.entrance.Admit(caller.who(), caller.proof(),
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
    const v1::InboxCall& asked = call.request();
    if (call.abandoned()) return Finish(call, absl::CancelledError());
    switch (asked.kind_case()) {
      case v1::InboxCall::kList:
        return Pass(call, &Inbox::List, asked.list(), &v1::InboxAnswer::mutable_page);
      case v1::InboxCall::kCountUnread:
        return Pass(call, &Inbox::CountUnread, asked.count_unread(),
                    &v1::InboxAnswer::mutable_count);
      case v1::InboxCall::kMarkRead:
        return Pass(call, &Inbox::MarkRead, asked.mark_read(), &v1::InboxAnswer::mutable_done);
      case v1::InboxCall::kRemove:
        return Pass(call, &Inbox::Delete, asked.remove(), &v1::InboxAnswer::mutable_done);
      case v1::InboxCall::kMarkAllRead:
        return Pass(call, &Inbox::MarkAllRead, asked.mark_all_read(),
                    &v1::InboxAnswer::mutable_marked);
      case v1::InboxCall::KIND_NOT_SET:
        return Finish(call, absl::UnimplementedError("the gateway is newer than this broker"));
    }
  }

  template <typename Request, typename Response>
  void Pass(const RelayedCall& call,
            void (Inbox::*method)(const Request&, const Inbox::Done<Response>&), Request request,
            Response* (v1::InboxAnswer::*slot)()) {
    request.set_user(call.request().caller().who().user());
    (storage_->inbox.*method)(request,
                              [this, call, slot](const absl::StatusOr<Response>& response) {
                                if (!response.ok()) return Finish(call, response.status());
                                v1::InboxAnswer answer;
                                *(answer.*slot)() = *response;
                                Finish(call, std::move(answer));
                              });
  }

  void Finish(const RelayedCall& call, const absl::StatusOr<v1::InboxAnswer>& answer) {
    call.Answer(answer);
    limiter_.Finish(call.request().caller().who().user());
  }

  Bus& bus_;
  Storage* storage_;
  UserLimiter limiter_;
};

}  // namespace

void AddInboxRelay(Api& api, const Keyring& gateway_keys, Bus& bus, Storage* storage) {
  api.AddUnary<v1::InboxCall, v1::InboxAnswer>(
      "belfry.v1.Link.CallInbox", &gateway_keys,
      std::bind_front(&InboxRelay::Receive, std::make_shared<InboxRelay>(bus, storage)));
}

}  // namespace belfry

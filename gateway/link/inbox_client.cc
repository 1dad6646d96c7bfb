#include "gateway/link/inbox_client.h"

#include <memory>

namespace belfry {

void InboxClient::Send(const v1::InboxCall& call, Duration timeout, const Done& done) {
  if (limiter_.Submit(call.caller().who().user(),
                      std::bind_front(&InboxClient::Start, this, call, timeout, done))) {
    return;
  }
  const auto refusal = std::make_shared<v1::InboxAnswer>();
  refusal->set_refused(v1::REFUSAL_RATE_LIMITED);
  done(refusal);
}

void InboxClient::Start(const v1::InboxCall& call, Duration timeout, const Done& done) {
  const auto finish = [this, user = call.caller().who().user()] {
    loop_.Post([this, user] { limiter_.Finish(user); });
  };
  const Done on_answer = [finish, done](const auto& answer) {
    if (!answer.ok()) {
      finish();
      return done(answer);
    }
    done(std::shared_ptr<const v1::InboxAnswer>(answer->get(),
                                                [finish, owner = *answer](auto*) { finish(); }));
  };
  GrpcClient* client = broker_();
  if (client == nullptr) return on_answer(absl::UnavailableError("no link to the broker"));
  client->Call<v1::InboxAnswer>("/belfry.v1.Link/CallInbox", call, timeout, on_answer);
}

}  // namespace belfry

#pragma once

#include <google/protobuf/message.h>
#include <memory>
#include <span>
#include <string_view>

#include "absl/status/statusor.h"
#include "belfry/v1/link.pb.h"
#include "broker/inbox/inboxes.h"
#include "common/base/future.h"

namespace belfry {

// One thing that can be done to a user's inbox, both by a backend and by the user's browser. Its
// request has a field `user`, which for a browser the broker fills in.
//
// A new verb needs its method in inbox.proto, its field and HTTP route in InboxCall (link.proto),
// and a function and a row in verbs.cc. InboxAnswer needs a field only for a new type of response.
struct InboxVerb {
  using Message = google::protobuf::Message;
  using Answer = Future<absl::StatusOr<std::unique_ptr<Message>>>;

  std::string_view method;  // In belfry.v1.Inbox.
  v1::InboxCall::KindCase relayed_as;
  // The request must be of the method's type, and must last until the answer.
  Answer (*run)(Inboxes& inboxes, const Message& request);
};

std::span<const InboxVerb> InboxVerbs();

}  // namespace belfry

#pragma once

#include <functional>
#include <utility>

#include "absl/container/inlined_vector.h"

namespace belfry {

// A scope for making a reply to a socket. The events that the change causes are added to it, and go
// out when it ends, so that they follow the reply on the link:
//
//   AfterReply after_reply;
//   sockets.Subscribe(id, topic, how, after_reply);  // Adds a member_joined.
//   downlinks.Send(id, reply);
class AfterReply {
 public:
  AfterReply() = default;
  ~AfterReply() {
    for (const std::function<void()>& send : sends_) send();
  }
  AfterReply(const AfterReply&) = delete;
  AfterReply& operator=(const AfterReply&) = delete;

  void Add(std::function<void()> send) { sends_.push_back(std::move(send)); }

 private:
  absl::InlinedVector<std::function<void()>, 2> sends_;
};

}  // namespace belfry

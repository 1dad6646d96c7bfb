#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "broker/db/transaction.h"
#include "broker/publish/publisher.h"

namespace belfry {

// Tells a user's sockets that their inbox has changed, with an empty event on their notifications
// topic. The page then fetches what is new.
//
// Both methods are for a transaction's thread. The events go out after its commit, also if the
// answer to the commit was lost.
class Pokes {
 public:
  explicit Pokes(Publisher& publisher) : publisher_(publisher) {}

  // One notification_received for each entry of `users`.
  void Received(Transaction& tx, std::vector<std::string> users);
  void Changed(Transaction& tx, const std::string& user);

 private:
  void Send(std::string_view user, std::string_view event);

  Publisher& publisher_;
};

}  // namespace belfry

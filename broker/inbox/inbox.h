#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "belfry/v1/inbox.pb.h"
#include "broker/wiring/bus.h"
#include "broker/db/database.h"

namespace belfry {

// What can be done to one user's notifications, whether a backend or a browser asks. Every
// statement is scoped to that user. A change pokes their sockets.
class Inbox {
 public:
  template <typename Response>
  using Done = std::function<void(const absl::StatusOr<Response>&)>;

  Inbox(ConnectionPool& pool, Bus& bus)
      : bus_(bus), reads_(pool, WorkClass::kShort, 3), edits_(pool, WorkClass::kShort, 3) {}

  void List(const v1::ListRequest& request, const Done<v1::ListResponse>& done);
  void CountUnread(const v1::UserRequest& request, const Done<v1::CountUnreadResponse>& done);
  void MarkRead(const v1::NotificationRequest& request, const Done<v1::NotificationResponse>& done);
  void Delete(const v1::NotificationRequest& request, const Done<v1::NotificationResponse>& done);
  void MarkAllRead(const v1::UserRequest& request, const Done<v1::MarkAllReadResponse>& done);

  // Deletes all that a user has. `user` must be canonical.
  void Erase(const std::string& user, const Done<uint32_t>& done);

 private:
  struct Sweep;

  // `sql` takes the user, the time and the id. It returns, for a row that it changed, whether that
  // was unread.
  void EditOne(const char* sql, const v1::NotificationRequest& request,
               const Done<v1::NotificationResponse>& done);
  // Works through an inbox in short transactions, so that its lock delays no commit for long.
  void Continue(const Sweep& sweep, const Done<uint32_t>& done);
  void NoteChange(Transaction& tx, const std::string& user, int64_t fewer_unread);

  Bus& bus_;
  Database reads_;
  Database edits_;
};

}  // namespace belfry

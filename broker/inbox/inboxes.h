#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "broker/db/connection_pool.h"
#include "broker/db/transaction.h"
#include "broker/db/transaction_queue.h"
#include "broker/inbox/pokes.h"
#include "common/base/future.h"

namespace belfry {

// Runs the transactions that read or change one user's inbox. A change holds the inbox's lock,
// keeps its unread count exact, and pokes the user's sockets, so a verb has only its own SQL to
// write. Users must be in their canonical spelling.
class Inboxes {
 public:
  // What a statement has done to an inbox.
  struct Change {
    int64_t rows = 0;
    int64_t unread_delta = 0;  // Negative if fewer are unread.
  };

  Inboxes(ConnectionPool& pool, Pokes& pokes)
      : pokes_(pokes), reads_(pool, WorkClass::kShort, 3), edits_(pool, WorkClass::kShort, 3) {}

  // Runs `read(Transaction&)` on one snapshot, and gives what it returns.
  template <typename Work>
  auto Read(Work read) {
    return reads_.Transact(TransactionKind::kRead, std::move(read));
  }

  // For a change of a few rows.
  Future<absl::Status> Edit(const std::string& user,
                            const std::function<Change(Transaction&)>& edit);

  // For a change of any number of rows. It works through them, oldest first, in short transactions,
  // so that the inbox's lock delays no other commit for long. Rows that arrive meanwhile are left
  // alone. Gives the number of rows changed.
  //
  // `sql` takes the user, the created_at to start after, the last one to take, and a limit. It
  // returns one row: the two members of Change, and the newest created_at that it has changed.
  Future<absl::StatusOr<uint32_t>> Sweep(const std::string& user, const char* sql) {
    return Sweep(user, sql, /*drops_inbox=*/false);
  }

  // Deletes all of a user's notifications, and gives their number.
  Future<absl::StatusOr<uint32_t>> Erase(const std::string& user);

 private:
  Future<absl::StatusOr<uint32_t>> Sweep(std::string user, const char* sql, bool drops_inbox);
  void Record(Transaction& tx, const std::string& user, const Change& change);

  Pokes& pokes_;
  TransactionQueue reads_;
  TransactionQueue edits_;
};

}  // namespace belfry

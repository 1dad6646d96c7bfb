#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "broker/publish/draft.h"

namespace belfry {

// Names a row of belfry.outbox. After a restore or a failover an id may be given out again, so the
// id of the transaction that wrote the row goes with it.
struct OutboxRow {
  int64_t id;
  int64_t xmin;

  bool operator==(const OutboxRow&) const = default;
};

// One lane of the table belfry.outbox, as Outbox uses it. Each call is one transaction, and calls
// `done` later.
class OutboxTable {
 public:
  // An event or a recheck that has been read and validated.
  struct Item {
    OutboxRow row;
    Draft draft;
    size_t bytes;
  };

  struct Taken {
    // An Internal error means that the database refused something, perhaps one of the rows.
    absl::Status status;
    int64_t first_id = 0;    // Of the rows that were read, or 0. It is set after an error too.
    std::deque<Item> items;  // Those that remain to be published.
  };

  using Done = std::function<void(const absl::Status&)>;

  virtual ~OutboxTable() = default;

  // Deletes the `finished` rows, and reads up to `limit` of the oldest others. It stores and
  // deletes those that are notifications, and sets aside those that are not valid.
  virtual void Take(const std::vector<OutboxRow>& finished, size_t limit,
                    std::function<void(Taken)> done) = 0;
  virtual void Delete(const std::vector<OutboxRow>& finished, Done done) = 0;
  // Writes `error` into the row, which is then never read again.
  virtual void SetAside(int64_t id, const std::string& error, Done done) = 0;
};

}  // namespace belfry

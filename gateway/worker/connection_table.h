#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "belfry/v1/link.pb.h"
#include "gateway/worker/connection.h"
#include "gateway/worker/metrics.h"

namespace belfry {

// Owns one worker's connections, and limits the memory that their mailboxes take together.
class ConnectionTable {
 public:
  // The table sets `context.on_backlog` itself.
  ConnectionTable(ConnectionContext context, size_t max_mailbox_total, SocketMetrics& metrics);
  ConnectionTable(const ConnectionTable&) = delete;
  ConnectionTable& operator=(const ConnectionTable&) = delete;

  // Creates and starts the connection of the socket that the broker has recorded in `opened`.
  Connection& Add(const v1::Down& opened, bool gaps, std::shared_ptr<ClientTransport> transport,
                  FrameEncoder& encoder);

  // Returns the connection with `number`, or null.
  Connection* Find(uint64_t number) const {
    const auto found = connections_.find(number);
    return found == connections_.end() ? nullptr : found->second.get();
  }
  // Calls `change` with every session, and marks every connection for review.
  void ForEachSession(absl::FunctionRef<void(Session&)> change);

  // Destroys the connections that closed in the last turn, and reviews those that have changed in
  // this one. Call it right after each Fanout::Flush.
  void EndTurn();

  bool empty() const { return connections_.empty(); }
  // Returns whether EndTurn has anything to do.
  bool has_work() const { return !context_.to_review.empty() || !closed_.empty(); }
  // Returns the budget with which a new transport must be constructed.
  MailboxBudget mailbox_budget() {
    return {context_.sessions.options.mailbox_bytes, mailbox_total_};
  }

 private:
  // Sheds the connections that are furthest behind, if all mailboxes together hold too much.
  void LimitMailboxes();

  ConnectionContext context_;
  size_t max_mailbox_total_;
  SocketMetrics& metrics_;
  absl::flat_hash_map<uint64_t, std::unique_ptr<Connection>> connections_;
  std::vector<uint64_t> closed_;  // The connections to destroy after the next flush.
  size_t mailbox_total_ = 0;
  size_t reported_mailbox_total_ = 0;
};

}  // namespace belfry

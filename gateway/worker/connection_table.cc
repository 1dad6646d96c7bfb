#include "gateway/worker/connection_table.h"

#include <algorithm>
#include <functional>
#include <utility>

namespace belfry {

ConnectionTable::ConnectionTable(ConnectionContext context, size_t max_mailbox_total,
                                 SocketMetrics& metrics)
    : context_(std::move(context)), max_mailbox_total_(max_mailbox_total), metrics_(metrics) {
  context_.on_backlog = [this] { LimitMailboxes(); };
}

Connection& ConnectionTable::Add(const v1::Down& opened, bool gaps,
                                 std::shared_ptr<ClientTransport> transport,
                                 FrameEncoder& encoder) {
  std::unique_ptr<Connection>& connection = connections_[opened.connection()];
  connection = std::make_unique<Connection>(context_, std::move(transport), encoder,
                                            opened.connection(), opened.opened(), gaps);
  connection->Start();
  metrics_.connections.Increment();
  return *connection;
}

void ConnectionTable::ForEachSession(absl::FunctionRef<void(Session&)> change) {
  for (const auto& [number, connection] : connections_) change(connection->MutableSession());
}

void ConnectionTable::EndTurn() {
  LimitMailboxes();
  if (!closed_.empty()) metrics_.connections.Decrement(static_cast<double>(closed_.size()));
  for (const uint64_t number : std::exchange(closed_, {})) connections_.erase(number);
  for (Connection* connection : std::exchange(context_.to_review, {})) {
    if (connection->Review()) continue;
    metrics_.closes.at(static_cast<size_t>(connection->close_reason()))->Increment();
    closed_.push_back(connection->number());
  }
  if (mailbox_total_ != reported_mailbox_total_) {
    metrics_.mailbox_bytes.Increment(
        static_cast<double>(mailbox_total_) -
        static_cast<double>(std::exchange(reported_mailbox_total_, mailbox_total_)));
  }
}

void ConnectionTable::LimitMailboxes() {
  if (mailbox_total_ <= max_mailbox_total_) return;
  std::vector<Connection*> behind;
  for (const auto& [number, connection] : connections_) {
    if (connection->unsent_bytes() > 0) behind.push_back(connection.get());
  }
  std::ranges::sort(behind, std::greater(), &Connection::unsent_bytes);
  // Going well below the limit keeps this search rare.
  for (Connection* connection : behind) {
    if (mailbox_total_ > max_mailbox_total_ - max_mailbox_total_ / 8) connection->Shed();
  }
}

}  // namespace belfry

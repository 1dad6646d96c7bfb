#include "broker/server/read_scheduler.h"

#include <algorithm>
#include <utility>

#include "broker/server/requests/encoded_request.h"

namespace belfry {

size_t ReadScheduler::Backlog::UnreadBytes() const {
  return unread.size() *
         (EncodedRequest::kBytesPerCall + std::min(last_request_bytes, kWindowBytes));
}

void ReadScheduler::Update(Backlog& connection, auto change) {
  unread_bytes_ -= connection.UnreadBytes();
  change();
  unread_bytes_ += connection.UnreadBytes();
}

void ReadScheduler::Submit(const std::string& connection, UnreadRequest reader) {
  Backlog& from = connections_[connection];
  from.name = connection;
  Update(from, [&] { from.unread.push_back(std::move(reader)); });
  Place(from);
  StartReads();
  Shed();
}

void ReadScheduler::Tick() {
  const bool crowded = reads_.size() == kMaxReads && !line_.empty();
  for (ActiveRead& read : reads_) {
    if (++read.ticks == kSlowTicks) --prompt_reads_;
    if (read.ticks >= kStuckTicks && (crowded || !read.connection->unread.empty())) {
      read.refuse(absl::UnavailableError(
          "the request took over 10 s to arrive, and other calls wait behind it; call again"));
    }
  }
  for (auto& entry : connections_) {
    Update(entry.second, [&] {
      std::erase_if(entry.second.unread,
                    [](const UnreadRequest& reader) { return reader.abandoned(); });
    });
  }
  StartReads();
}

void ReadScheduler::Finish(std::list<ActiveRead>::iterator read, size_t bytes) {
  Backlog& connection = *read->connection;
  if (read->ticks < kSlowTicks) --prompt_reads_;
  reads_.erase(read);
  --connection.reads;
  if (bytes > 0) Update(connection, [&] { connection.last_request_bytes = bytes; });
  Place(connection);
  StartReads();
  Shed();
}

void ReadScheduler::Place(Backlog& connection) {
  if (connection.in_line) return;
  if (connection.unread.empty()) {
    if (connection.reads == 0) connections_.erase(connections_.find(connection.name));
  } else if (connection.reads < kMaxReadsPerConnection) {
    connection.in_line = true;
    line_.push_back(&connection);
  }
}

void ReadScheduler::StartReads() {
  while (prompt_reads_ < kMaxPromptReads && reads_.size() < kMaxReads && !line_.empty()) {
    Backlog& connection = *line_.front();
    line_.pop_front();
    connection.in_line = false;
    // Its calls may have been refused or abandoned while it was in line.
    if (!connection.unread.empty()) {
      UnreadRequest reader = std::move(connection.unread.front());
      Update(connection, [&] { connection.unread.pop_front(); });
      ++connection.reads;
      ++prompt_reads_;
      const auto read = reads_.insert(reads_.end(), {&connection, std::move(reader.refuse)});
      reader.read([this, read](size_t bytes) { Finish(read, bytes); });
    }
    Place(connection);
  }
}

void ReadScheduler::Shed() {
  const auto held = [](const auto& entry) { return entry.second.UnreadBytes(); };
  while (unread_bytes_ > kMaxUnreadBytes) {
    Backlog& largest = std::ranges::max_element(connections_, {}, held)->second;
    largest.unread.back().refuse(absl::ResourceExhaustedError(
        "the broker is at capacity and 64 MiB of calls wait to be read; nothing was done"));
    Update(largest, [&] { largest.unread.pop_back(); });
  }
}

}  // namespace belfry

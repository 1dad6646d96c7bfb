#pragma once

#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "common/net/stream.h"
#include "gateway/fanout/mailbox.h"

namespace belfry {

// The bytes under a WebSocket: TCP or TLS, with sends and reads that never block.
class Transport final : public Mailbox::Sink {
 public:
  // Reads yield `unread` first.
  Transport(Stream stream, std::string unread)
      : stream_(std::move(stream)), unread_(std::move(unread)) {}

  Executor executor() { return stream_.get_executor(); }

  // On a broken connection it swallows everything, and the next read reports the fault.
  size_t Send(std::span<const std::string_view> pieces) override;

  // Since when bytes have been waiting and none was taken; kNever if none is waiting.
  Time blocked_since() const { return blocked_since_; }

  Stream::Step Receive(asio::mutable_buffer space);
  // Whether Receive would find input even though the socket has none.
  bool has_input() const { return !unread_.empty() || stream_.has_input(); }

  template <typename Handler>
  void Await(TcpSocket::wait_type wait, Handler&& handler) {
    stream_.socket().async_wait(wait, std::forward<Handler>(handler));
  }

  void ShutdownSend() { stream_.ShutdownSend(); }
  // The kernel goes on sending what it has, unless `reset`.
  void Close(bool reset);

 private:
  Stream stream_;
  std::string unread_;
  Time blocked_since_ = kNever;
};

}  // namespace belfry

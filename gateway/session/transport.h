#pragma once

#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "common/stream.h"
#include "gateway/fanout/mailbox.h"

#include <boost/asio/append.hpp>
#include <boost/asio/post.hpp>

namespace belfry {

// The bytes under a WebSocket: TCP or TLS, with sends that never block.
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

  template <typename Buffers, typename Handler>
  void AsyncReadSome(const Buffers& buffers, Handler&& handler) {
    if (unread_.empty()) return stream_.async_read_some(buffers, std::forward<Handler>(handler));
    const size_t copied = asio::buffer_copy(buffers, asio::buffer(unread_));
    unread_.erase(0, copied);
    if (unread_.empty()) unread_.shrink_to_fit();
    asio::post(executor(), asio::append(std::forward<Handler>(handler), ErrorCode(), copied));
  }

  template <typename Handler>
  void AwaitWritable(Handler&& handler) {
    stream_.socket().async_wait(TcpSocket::wait_write, std::forward<Handler>(handler));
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

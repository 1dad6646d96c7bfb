#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "common/net/net.h"

#include <boost/asio/append.hpp>
#include <boost/asio/post.hpp>

struct ssl_st;

namespace belfry {

class Certificate;

// An accepted TCP connection, with or without TLS. It replaces Asio's TLS stream, which keeps
// record-sized buffers for every connection and has no non-blocking send.
class TcpStream {
 public:
  using executor_type = Executor;

  // The outcome of one non-blocking read or write.
  struct IoResult {
    ErrorCode error;
    size_t bytes = 0;
    // If this is set, nothing was transferred. Try again once the socket is ready in this way.
    std::optional<TcpSocket::wait_type> wait;
  };

  // The stream is plain TCP if `certificate` is null. With TLS, the first read does the handshake.
  TcpStream(TcpSocket socket, Certificate* certificate);

  Executor get_executor() { return socket_.get_executor(); }
  TcpSocket& socket() { return socket_; }

  // Sends `pieces`, which must not be empty, without blocking. Returns how many bytes were taken,
  // or nothing if the connection is broken. The next call must start with the bytes that were left.
  std::optional<size_t> Send(std::span<const std::string_view> pieces);

  // Reads into `space` without blocking. The end of the input is reported as an error.
  IoResult Receive(asio::mutable_buffer space);

  // Returns whether TLS has buffered input, which waiting on the socket would not reveal.
  bool has_input() const;
  void ShutdownSend();

  template <typename Buffers, typename Handler>
  void async_read_some(const Buffers& buffers, Handler&& handler) {
    if (!tls_) return socket_.async_read_some(buffers, std::forward<Handler>(handler));
    RetryUntilDone(asio::mutable_buffer(*asio::buffer_sequence_begin(buffers)),
                   std::forward<Handler>(handler));
  }

  template <typename Buffers, typename Handler>
  void async_write_some(const Buffers& buffers, Handler&& handler) {
    if (!tls_) return socket_.async_write_some(buffers, std::forward<Handler>(handler));
    std::string record(std::min(kRecordBytes, asio::buffer_size(buffers)), '\0');
    asio::buffer_copy(asio::buffer(record), buffers);
    RetryUntilDone(std::move(record), std::forward<Handler>(handler));
  }

 private:
  static constexpr size_t kRecordBytes = 16 << 10;

  struct SslDeleter {
    void operator()(ssl_st* tls) const;
  };

  // The first reads through TLS, and the second writes. Both fail on a closed socket, because
  // OpenSSL still has its descriptor, which may by now belong to another connection.
  IoResult Try(asio::mutable_buffer space);
  IoResult Try(std::string_view record);
  IoResult ToIoResult(int result, size_t bytes);
  std::optional<size_t> SendRecords(std::span<const std::string_view> pieces);

  template <typename Data, typename Handler>
  void RetryUntilDone(Data data, Handler handler) {
    const IoResult attempt = Try(data);
    if (!attempt.wait) {
      return asio::post(get_executor(),
                        asio::append(std::move(handler), attempt.error, attempt.bytes));
    }
    socket_.async_wait(*attempt.wait, [this, data = std::move(data),
                                       handler = std::move(handler)](ErrorCode error) mutable {
      error ? void(handler(error, 0)) : RetryUntilDone(std::move(data), std::move(handler));
    });
  }

  TcpSocket socket_;
  std::unique_ptr<ssl_st, SslDeleter> tls_;
};

}  // namespace belfry

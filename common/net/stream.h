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

// An accepted TCP connection, with or without TLS. Asio's own TLS stream would keep record-sized
// buffers for each, and has no send that cannot block.
class Stream {
 public:
  using executor_type = Executor;

  struct Step {
    ErrorCode error;
    size_t bytes = 0;
    std::optional<TcpSocket::wait_type> wait;  // If set, try again after that.
  };

  // Plain if `certificate` is null. The first read does the handshake.
  Stream(TcpSocket socket, Certificate* certificate);

  Executor get_executor() { return socket_.get_executor(); }
  TcpSocket& socket() { return socket_; }

  // Never blocks. `pieces` is not empty. Returns how many bytes it took; the next call must start
  // with the rest. Nothing if the connection is broken.
  std::optional<size_t> Send(std::span<const std::string_view> pieces);

  // Never blocks either. The end of input is an error.
  Step Receive(asio::mutable_buffer space);

  // Whether a read would find input even though the socket has none.
  bool has_input() const;
  void ShutdownSend();

  template <typename Buffers, typename Handler>
  void async_read_some(const Buffers& buffers, Handler&& handler) {
    if (!tls_) return socket_.async_read_some(buffers, std::forward<Handler>(handler));
    Drive(asio::mutable_buffer(*asio::buffer_sequence_begin(buffers)),
          std::forward<Handler>(handler));
  }

  template <typename Buffers, typename Handler>
  void async_write_some(const Buffers& buffers, Handler&& handler) {
    if (!tls_) return socket_.async_write_some(buffers, std::forward<Handler>(handler));
    std::string record(std::min(kRecordBytes, asio::buffer_size(buffers)), '\0');
    asio::buffer_copy(asio::buffer(record), buffers);
    Drive(std::move(record), std::forward<Handler>(handler));
  }

 private:
  static constexpr size_t kRecordBytes = 16 << 10;

  struct Free {
    void operator()(ssl_st* tls) const;
  };

  // One reads, and the other writes. Both refuse a closed socket, whose descriptor OpenSSL still
  // has and may by now be another's.
  Step Try(asio::mutable_buffer space);
  Step Try(std::string_view record);
  Step Outcome(int result, size_t bytes);
  std::optional<size_t> SendRecords(std::span<const std::string_view> pieces);

  template <typename Data, typename Handler>
  void Drive(Data data, Handler handler) {
    const Step step = Try(data);
    if (!step.wait) {
      return asio::post(get_executor(), asio::append(std::move(handler), step.error, step.bytes));
    }
    socket_.async_wait(*step.wait, [this, data = std::move(data),
                                    handler = std::move(handler)](ErrorCode error) mutable {
      error ? void(handler(error, 0)) : Drive(std::move(data), std::move(handler));
    });
  }

  TcpSocket socket_;
  std::unique_ptr<ssl_st, Free> tls_;
};

}  // namespace belfry

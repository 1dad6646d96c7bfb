#include "gateway/session/message_reader.h"

#include <simdjson.h>
#include <boost/asio/append.hpp>
#include <boost/asio/post.hpp>
#include <boost/beast/core/buffers_to_string.hpp>
#include <boost/beast/websocket/stream.hpp>

#include "absl/functional/any_invocable.h"
#include "gateway/fanout/frames.h"

namespace belfry {
namespace {

namespace beast = boost::beast;
namespace websocket = beast::websocket;

constexpr size_t kMaxSpares = 16;
constexpr size_t kUsualMessageBytes = 1024;

CloseReason ReasonFor(ErrorCode error) {
  if (error == websocket::error::closed) return CloseReason::kClientClosed;
  if (error == websocket::error::message_too_big) return CloseReason::kMessageTooBig;
  return CloseReason::kProtocolError;
}

// Beast's next layer. A read waits here for Fill. A write is taken whole and at once, so each is a
// whole frame and Beast never waits for a slow peer.
// NOLINTBEGIN(readability-identifier-naming): Asio and Beast choose these names.
struct Hatch {
  using executor_type = Executor;

  explicit Hatch(const Executor& own) : executor(own) {}

  Executor get_executor() const { return executor; }

  template <typename Buffers, typename Handler>
  void async_read_some(const Buffers& buffers, Handler&& handler) {
    space = *asio::buffer_sequence_begin(buffers);
    resume = std::forward<Handler>(handler);
    if (borrower != nullptr) borrower->OnHungry();
  }

  template <typename Buffers, typename Handler>
  void async_write_some(const Buffers& buffers, Handler&& handler) {
    const std::string frame = beast::buffers_to_string(buffers);
    borrower->OnReply(frame);
    asio::post(executor, asio::append(std::forward<Handler>(handler), ErrorCode(), frame.size()));
  }

  // The handshake is not asynchronous. It reads nothing, though Beast wants the means to.
  template <typename Buffers>
  size_t write_some(const Buffers& buffers, ErrorCode& error) {
    error = {};
    return write_some(buffers);
  }
  template <typename Buffers>
  size_t write_some(const Buffers& buffers) {
    handshake += beast::buffers_to_string(buffers);
    return asio::buffer_size(buffers);
  }
  template <typename... Arguments>
  size_t read_some(Arguments&&...);

  // The borrower closes its own socket.
  template <typename Handler>
  friend void async_teardown(beast::role_type, Hatch& hatch, Handler&& handler) {
    asio::post(hatch.executor, asio::append(std::forward<Handler>(handler), ErrorCode()));
  }
  friend void beast_close_socket(Hatch&) {}

  Executor executor;
  MessageReader::Borrower* borrower = nullptr;
  std::string handshake;
  asio::mutable_buffer space;
  absl::AnyInvocable<void(ErrorCode, size_t)> resume;
};
// NOLINTEND(readability-identifier-naming)

using Protocol = websocket::stream<Hatch, /*deflateSupported=*/false>;

// Beast reads frames only after a handshake.
HttpRequest AnyUpgrade() {
  HttpRequest request(http::verb::get, "/", 11);
  request.set(http::field::host, "belfry");
  request.set(http::field::connection, "upgrade");
  request.set(http::field::upgrade, "websocket");
  request.set(http::field::sec_websocket_version, "13");
  request.set(http::field::sec_websocket_key, "AAAAAAAAAAAAAAAAAAAAAA==");
  return request;
}

}  // namespace

class ReaderPool::Reader final : public MessageReader, public std::enable_shared_from_this<Reader> {
 public:
  explicit Reader(const Executor& executor) : protocol_(executor) {
    protocol_.accept(AnyUpgrade());
  }

  void Assign(Borrower& borrower, size_t max_message_bytes) {
    protocol_.next_layer().borrower = &borrower;
    protocol_.read_message_max(max_message_bytes);
  }

  void Next() override {
    // The buffer grows with what has arrived, not with what a header promises.
    if (size_ == message_.size()) message_.resize(2 * size_ + kUsualMessageBytes);
    protocol_.async_read_some(asio::buffer(message_) + size_,
                              [weak = weak_from_this()](ErrorCode error, size_t bytes) {
                                if (const auto self = weak.lock()) self->OnPiece(error, bytes);
                              });
  }

  asio::mutable_buffer space() const override { return protocol_.next_layer().space; }

  void Fill(size_t bytes) override {
    std::exchange(protocol_.next_layer().resume, nullptr)(ErrorCode(), bytes);
  }

 private:
  void OnPiece(ErrorCode error, size_t bytes) {
    Borrower& borrower = *protocol_.next_layer().borrower;
    if (error) return borrower.OnEnd(ReasonFor(error));
    size_ += bytes;
    if (!protocol_.is_message_done()) return Next();
    const std::string_view payload(message_.data(), std::exchange(size_, 0));
    // Beast misses a character that an empty fragment cuts short, and would blame the next message.
    if (protocol_.got_text() && !simdjson::validate_utf8(payload.data(), payload.size())) {
      borrower.OnReply(CloseFrame(websocket::close_code::bad_payload, ""));
      return borrower.OnEnd(CloseReason::kProtocolError);
    }
    // A spare keeps no large buffer.
    std::string large;
    if (message_.size() > kUsualMessageBytes) large.swap(message_);
    borrower.OnMessage(payload, protocol_.got_binary());
  }

  Protocol protocol_;
  std::string message_;
  size_t size_ = 0;
};

std::string ReaderPool::Answer(const HttpRequest& request, std::string_view subprotocol) const {
  Protocol protocol(executor_);
  protocol.set_option(websocket::stream_base::decorator([&](websocket::response_type& response) {
    response.set(http::field::server, "belfry");
    if (!subprotocol.empty()) response.set(http::field::sec_websocket_protocol, subprotocol);
  }));
  ErrorCode ignored;
  protocol.accept(request, ignored);
  return std::move(protocol.next_layer().handshake);
}

std::shared_ptr<MessageReader> ReaderPool::Lend(MessageReader::Borrower& borrower) {
  if (spares_.empty()) spares_.emplace_back(std::make_shared<Reader>(executor_))->Next();
  std::shared_ptr<Reader> reader = std::move(spares_.back());
  spares_.pop_back();
  reader->Assign(borrower, max_message_bytes_);
  return reader;
}

void ReaderPool::TakeBack(std::shared_ptr<MessageReader> reader) {
  // This one may be in the middle of a call, so another goes.
  if (spares_.size() == kMaxSpares) spares_.pop_back();
  spares_.push_back(std::static_pointer_cast<Reader>(std::move(reader)));
}

}  // namespace belfry

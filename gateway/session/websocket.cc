#include "gateway/session/websocket.h"

#include <boost/beast/core/buffers_to_string.hpp>
#include <boost/beast/websocket/stream.hpp>

#include "gateway/fanout/frames.h"

namespace belfry {

namespace beast = boost::beast;
namespace websocket = beast::websocket;

// Beast's next layer. Each write is taken whole and at once, so every write is a whole frame and
// Beast never waits for a slow peer.
// NOLINTBEGIN(readability-identifier-naming): Asio and Beast choose these names.
class WebSocket::Outbox {
 public:
  using executor_type = Executor;

  explicit Outbox(WebSocket* owner) : owner_(owner) {}

  Executor get_executor() { return owner_->executor(); }

  template <typename Buffers, typename Handler>
  void async_read_some(const Buffers& buffers, Handler&& handler) {
    Transport& transport = owner_->transport_;
    const Duration pause = owner_->PauseBeforeRead();
    if (pause <= Duration())
      return transport.AsyncReadSome(buffers, std::forward<Handler>(handler));
    const auto timer = std::make_shared<Timer>(get_executor(), pause);
    timer->async_wait(
        [timer, &transport, buffers, next = std::forward<Handler>(handler)](ErrorCode) mutable {
          transport.AsyncReadSome(buffers, std::move(next));
        });
  }

  template <typename Buffers, typename Handler>
  void async_write_some(const Buffers& buffers, Handler&& handler) {
    const std::string bytes = beast::buffers_to_string(buffers);
    owner_->WriteForBeast(bytes);
    asio::post(get_executor(),
               asio::append(std::forward<Handler>(handler), ErrorCode(), bytes.size()));
  }

  // Finish does the tearing down, once Beast's operation has returned.
  template <typename Handler>
  friend void async_teardown(beast::role_type, Outbox& outbox, Handler&& handler) {
    asio::post(outbox.get_executor(), asio::append(std::forward<Handler>(handler), ErrorCode()));
  }

  friend void beast_close_socket(Outbox& outbox) { outbox.Drop(); }

 private:
  void Drop() { owner_->Drop(); }

  WebSocket* owner_;
};
// NOLINTEND(readability-identifier-naming)

struct WebSocket::Protocol : websocket::stream<Outbox, /*deflateSupported=*/false> {
  using stream::stream;
};

namespace {

// Each is far more than the work takes, so that a flood gets a few percent of a worker.
constexpr std::chrono::microseconds kCostOfFrame{200};
constexpr std::chrono::microseconds kCostOfRead{1000};
constexpr std::chrono::seconds kFreeCost{1};
constexpr uint8_t kFreeReads = 2;  // For a header, and for its payload.
constexpr size_t kSmallPiece = 64;

constexpr std::string_view kProtocolErrorFrame = "\x88\x02\x03\xEA";  // A Close with 1002.

// Beast echoes any code from 3000 up, though none above 4999 exists.
bool HasUndefinedCode(std::string_view close_frame) {
  const auto byte = [&](size_t at) { return static_cast<uint8_t>(close_frame[at]); };
  return close_frame.size() >= 4 && (byte(2) << 8 | byte(3)) > 4999;
}

CloseReason ReasonFor(ErrorCode error) {
  if (error == websocket::error::closed) return CloseReason::kClientClosed;
  if (error == websocket::error::message_too_big) return CloseReason::kMessageTooBig;
  if (error == websocket::condition::protocol_violation) return CloseReason::kProtocolError;
  return CloseReason::kConnectionLost;
}

}  // namespace

WebSocket::WebSocket(Stream stream, std::string unread, size_t mailbox_bytes, size_t& all_mailboxes)
    : transport_(std::move(stream), std::move(unread)),
      mailbox_(transport_, mailbox_bytes, all_mailboxes),
      protocol_(std::make_unique<Protocol>(this)) {}

WebSocket::~WebSocket() = default;

void WebSocket::Accept(const HttpRequest& request, std::string_view subprotocol,
                       size_t max_message_bytes) {
  protocol_->read_message_max(max_message_bytes);
  protocol_->control_callback([this](auto, auto) {
    last_heard_ = Clock::now();
    Charge(kCostOfFrame);
  });
  protocol_->set_option(websocket::stream_base::decorator(
      [subprotocol = std::string(subprotocol)](websocket::response_type& response) {
        response.set(http::field::server, "belfry");
        if (!subprotocol.empty()) response.set(http::field::sec_websocket_protocol, subprotocol);
      }));
  protocol_->async_accept(request, [this, self = shared_from_this()](ErrorCode error) {
    if (state_ != State::kOpening) return;
    protocol_->set_option(websocket::stream_base::decorator([](websocket::response_type&) {}));
    if (error) mailbox_.Discard();
    mailbox_.Open(std::exchange(message_, {}));
    message_.shrink_to_fit();
    if (error) return Finish(CloseReason::kProtocolError);
    state_ = State::kOpen;
    AfterWrite();
    OnChange();
    ReadMessage();
  });
}

void WebSocket::ReadMessage() {
  if (state_ != State::kOpen) return;
  asio::mutable_buffer space = asio::buffer(first_bytes_);
  if (message_size_ > 0) {
    // It grows with what has arrived, not with what a header promises.
    if (message_size_ == message_.size()) message_.resize(2 * message_size_ + 1024);
    space = asio::buffer(message_) + message_size_;
  }
  protocol_->async_read_some(space, [self = shared_from_this()](ErrorCode error, size_t bytes) {
    self->OnRead(error, bytes);
  });
}

void WebSocket::OnRead(ErrorCode error, size_t bytes) {
  if (error) return Finish(ReasonFor(error));
  last_heard_ = Clock::now();
  const bool whole = protocol_->is_message_done();
  if (!whole && bytes < kSmallPiece) Charge(kCostOfFrame);
  if (whole || bytes > 0) fruitless_reads_ = 0;
  if (message_size_ == 0) {
    if (whole) return OnMessage({first_bytes_.data(), bytes}, protocol_->got_binary());
    message_.assign(first_bytes_.data(), bytes);
  }
  message_size_ += bytes;
  if (!whole) return ReadMessage();
  std::string message;
  message.swap(message_);
  message.resize(std::exchange(message_size_, 0));
  OnMessage(message, protocol_->got_binary());
}

void WebSocket::Charge(Duration cost) {
  paid_until_ = std::max(paid_until_, Clock::now() - kFreeCost) + cost;
}

Duration WebSocket::PauseBeforeRead() {
  fruitless_reads_ < kFreeReads ? void(++fruitless_reads_) : Charge(kCostOfRead);
  return paid_until_ - Clock::now();
}

void WebSocket::WriteAdmitted(std::string_view frames) {
  if (state_ > State::kOpen) return;
  mailbox_.WriteAdmitted(frames);
  AfterWrite();
}

void WebSocket::WriteReserved(std::string_view frames) {
  if (state_ > State::kOpen) return;
  mailbox_.WriteReserved(frames);
  AfterWrite();
}

void WebSocket::WriteForBeast(std::string_view bytes) {
  if (state_ == State::kOpening) {
    message_ += bytes;
    return;
  }
  const bool closes = bytes.starts_with(FirstByte(Opcode::kClose));
  WriteReserved(closes && HasUndefinedCode(bytes) ? kProtocolErrorFrame : bytes);
  if (state_ == State::kOpen && closes) state_ = State::kClosing;
}

void WebSocket::Flush() {
  mailbox_.Flush();
  AfterWrite();
}

void WebSocket::AfterWrite() {
  if (mailbox_.empty()) {
    if (state_ != State::kFlushing) return;
    state_ = State::kLingering;
    transport_.ShutdownSend();
    return Linger();
  }
  OnChange();
  if (state_ == State::kOpening || std::exchange(awaiting_writable_, true)) return;
  transport_.AwaitWritable([this, self = shared_from_this()](ErrorCode error) {
    awaiting_writable_ = false;
    if (error) return Drop();
    Flush();
    OnChange();
  });
}

void WebSocket::Close(uint16_t code, std::string_view reason) {
  protocol_->async_close(
      websocket::close_reason(static_cast<websocket::close_code>(code), reason),
      [self = shared_from_this()](ErrorCode error) { self->Finish(ReasonFor(error)); });
}

void WebSocket::Finish(CloseReason reason) {
  if (state_ >= State::kFlushing) return;
  state_ = State::kFlushing;
  peer_ended_ = reason;
  AfterWrite();
  OnChange();
}

// Closing with input unread would reset the connection, and the peer might miss the last frames.
void WebSocket::Linger() {
  transport_.AsyncReadSome(asio::buffer(first_bytes_),
                           [self = shared_from_this()](ErrorCode error, size_t) {
                             error ? self->Drop() : self->Linger();
                           });
}

void WebSocket::Drop() {
  if (std::exchange(state_, State::kClosed) == State::kClosed) return;
  // A reset frees the kernel's buffer, which a peer that does not read would keep full.
  transport_.Close(/*reset=*/!mailbox_.empty());
  mailbox_.Discard();
  OnChange();
}

}  // namespace belfry

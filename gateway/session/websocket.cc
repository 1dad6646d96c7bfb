#include "gateway/session/websocket.h"

#include <array>
#include <boost/asio/post.hpp>

#include "gateway/fanout/frames.h"

namespace belfry {
namespace {

// Far more than the work takes, so that a flood gets a few percent of a worker.
constexpr std::chrono::microseconds kCostOfFrame{200};
constexpr std::chrono::seconds kFreeCost{1};
constexpr size_t kTinyReadBytes = 64;

constexpr uint16_t kProtocolError = 1002;

// Beast echoes any code from 3000 up, though none above 4999 exists.
bool HasUndefinedCode(std::string_view close_frame) {
  const auto byte = [&](size_t at) { return static_cast<uint8_t>(close_frame[at]); };
  return close_frame.size() >= 4 && (byte(2) << 8 | byte(3)) > 4999;
}

}  // namespace

void WebSocket::Accept(const HttpRequest& request, std::string_view subprotocol) {
  WriteReserved(readers_.Answer(request, subprotocol));
  OnChange();
  OnHungry();
}

// Reading.

void WebSocket::ReadMessage() {
  if (state_ == State::kClosing) Charge(1);
  if (state_ <= State::kClosing) reader_->Next();
}

void WebSocket::OnHungry() {
  if (paid_until_ <= Clock::now() && !transport_.has_input()) {
    return AwaitInput(TcpSocket::wait_read);
  }
  const auto pause = std::make_shared<Timer>(executor(), paid_until_);
  pause->async_wait([pause, self = shared_from_this()](ErrorCode) { self->Receive(); });
}

void WebSocket::AwaitInput(TcpSocket::wait_type wait) {
  if (reader_ && bounds_.between_messages()) readers_.TakeBack(std::move(reader_));
  transport_.Await(wait, [self = shared_from_this()](ErrorCode) { self->Receive(); });
}

void WebSocket::Receive() {
  if (state_ > State::kClosing) return;
  if (!reader_) reader_ = readers_.Lend(*this);
  const asio::mutable_buffer space = reader_->space();
  const auto [error, bytes, wait] = transport_.Receive(space);
  if (error) return OnEnd(CloseReason::kConnectionLost);
  if (wait) return AwaitInput(*wait);
  last_heard_ = Clock::now();
  Charge(bounds_.Pass({static_cast<const char*>(space.data()), bytes}));
  if (bytes < kTinyReadBytes && !bounds_.between_messages()) Charge(1);
  reader_->Fill(bytes);
}

void WebSocket::Charge(uint32_t frames) {
  paid_until_ = std::max(paid_until_, last_heard_ - kFreeCost) + frames * kCostOfFrame;
}

// Writing.

void WebSocket::WriteAdmitted(std::string_view frames) {
  if (state_ != State::kOpen) return;
  mailbox_.WriteAdmitted(frames);
  AfterWrite();
}

void WebSocket::WriteReserved(std::string_view frames) {
  if (state_ != State::kOpen) return;
  mailbox_.WriteReserved(frames);
  AfterWrite();
}

void WebSocket::OnReply(std::string_view frame) {
  const bool closes = frame.starts_with(FirstByte(Opcode::kClose));
  if (closes && HasUndefinedCode(frame)) return Close(kProtocolError, "");
  WriteReserved(frame);
  if (closes) state_ = std::max(state_, State::kClosing);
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
  if (std::exchange(awaiting_writable_, true)) return;
  transport_.Await(TcpSocket::wait_write, [this, self = shared_from_this()](ErrorCode error) {
    awaiting_writable_ = false;
    if (error) return Drop();
    Flush();
    OnChange();
  });
}

// The end.

void WebSocket::Close(uint16_t code, std::string_view reason) {
  WriteReserved(CloseFrame(code, reason));
  state_ = std::max(state_, State::kClosing);
}

void WebSocket::OnEnd(CloseReason reason) {
  if (state_ >= State::kFlushing) return;
  state_ = State::kFlushing;
  peer_ended_ = reason;
  AfterWrite();
  OnChange();
}

// Closing with input unread would reset the connection, and the peer might miss the last frames.
void WebSocket::Linger() {
  std::array<char, 4096> dropped{};
  const auto [error, bytes, wait] = transport_.Receive(asio::buffer(dropped));
  if (error) return Drop();
  const auto again = [self = shared_from_this()](auto...) { self->Linger(); };
  wait ? transport_.Await(*wait, again) : asio::post(executor(), again);
}

void WebSocket::Drop() {
  if (std::exchange(state_, State::kClosed) == State::kClosed) return;
  // A reset frees the kernel's buffer, which a peer that does not read would keep full.
  transport_.Close(/*reset=*/!mailbox_.empty());
  mailbox_.Discard();
  OnChange();
}

}  // namespace belfry

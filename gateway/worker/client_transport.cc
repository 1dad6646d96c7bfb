#include "gateway/worker/client_transport.h"

#include <algorithm>
#include <array>
#include <boost/asio/post.hpp>
#include <tuple>

namespace belfry {

ClientTransport::ClientTransport(TcpStream stream, std::string unread, MailboxBudget budget)
    : stream_(std::move(stream)),
      mailbox_(*this, budget.limit, budget.total),
      unread_(unread.empty() ? nullptr : std::make_unique<std::string>(std::move(unread))) {}

void ClientTransport::Start(TransportObserver& observer) {
  observer_ = &observer;
  NotifyChange();
  StartReading();
}

void ClientTransport::NotifyChange() {
  if (observer_ != nullptr) observer_->OnChange();
}

// Reading.

TcpStream::IoResult ClientTransport::Receive(asio::mutable_buffer space) {
  if (!unread_) return stream_.Receive(space);
  const size_t copied = asio::buffer_copy(space, asio::buffer(*unread_));
  unread_->erase(0, copied);
  if (unread_->empty()) unread_ = nullptr;
  return {.bytes = copied};
}

void ClientTransport::PassOn(std::string_view payload, bool binary) {
  if (observer_ != nullptr) observer_->OnMessage(payload, binary);
}

// Writing.

void ClientTransport::WriteAdmitted(std::string_view frames) {
  if (state_ != TransportState::kOpen) return;
  mailbox_.WriteAdmitted(frames);
  AfterWrite();
}

void ClientTransport::WriteReserved(std::string_view frames) {
  if (state_ != TransportState::kOpen) return;
  mailbox_.WriteReserved(frames);
  AfterWrite();
}

void ClientTransport::Flush() {
  mailbox_.Flush();
  AfterWrite();
}

size_t ClientTransport::Send(std::span<const std::string_view> pieces) {
  size_t offered = 0;
  for (const std::string_view piece : pieces) offered += piece.size();
  const std::optional<size_t> sent = stream_.Send(pieces);
  const size_t taken = sent.value_or(offered);
  if (!sent) {
    // Nothing may follow bytes that were lost, whatever the fault was.
    ErrorCode ignored;
    std::ignore = stream_.socket().shutdown(TcpSocket::shutdown_both, ignored);
  }
  if (taken == offered) {
    blocked_since_ = kNever;
  } else if (taken > 0 || blocked_since_ == kNever) {
    blocked_since_ = Clock::now();
  }
  return taken;
}

void ClientTransport::AfterWrite() {
  if (mailbox_.empty()) {
    if (state_ != TransportState::kFlushing) return;
    state_ = TransportState::kLingering;
    stream_.ShutdownSend();
    return Linger();
  }
  NotifyChange();
  if (std::exchange(awaiting_writable_, true)) return;
  Await(TcpSocket::wait_write, [this, self = shared_from_this()](ErrorCode error) {
    awaiting_writable_ = false;
    if (error) return Drop();
    Flush();
    NotifyChange();
  });
}

// Closing.

void ClientTransport::WriteLast(std::string_view frame) {
  WriteReserved(frame);
  state_ = std::max(state_, TransportState::kClosing);
}

void ClientTransport::OnPeerEnded(CloseReason reason) {
  if (state_ >= TransportState::kFlushing) return;
  state_ = TransportState::kFlushing;
  peer_ended_ = reason;
  AfterWrite();
  NotifyChange();
}

// Closing with input unread would reset the connection, and the peer might miss the last frames.
void ClientTransport::Linger() {
  std::array<char, 4096> dropped{};
  const auto [error, bytes, wait] = Receive(asio::buffer(dropped));
  if (error) return Drop();
  const auto again = [self = shared_from_this()](auto...) { self->Linger(); };
  wait ? Await(*wait, again) : asio::post(executor(), again);
}

void ClientTransport::Drop() {
  if (std::exchange(state_, TransportState::kClosed) == TransportState::kClosed) return;
  ErrorCode ignored;
  // A reset frees the kernel's buffer, which a peer that does not read would keep full.
  if (!mailbox_.empty()) {
    std::ignore = stream_.socket().set_option(TcpSocket::linger(true, 0), ignored);
  }
  std::ignore = stream_.socket().close(ignored);
  mailbox_.Discard();
  NotifyChange();
  observer_ = nullptr;
}

}  // namespace belfry

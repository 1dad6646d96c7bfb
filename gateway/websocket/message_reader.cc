#include "gateway/websocket/message_reader.h"

#include <algorithm>
#include <bit>
#include <boost/asio/append.hpp>
#include <boost/asio/post.hpp>
#include <boost/beast/core/buffers_to_string.hpp>
#include <boost/beast/websocket/stream.hpp>
#include <string>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "common/net/http_server.h"
#include "gateway/websocket/frames.h"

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

// Returns whether `text`, which is a prefix of valid UTF-8, ends with an incomplete character.
bool EndsInsideCharacter(std::string_view text) {
  for (size_t present = 1; present <= std::min<size_t>(3, text.size()); ++present) {
    // The leading ones of a byte are 0 in ASCII, 1 in a continuation, and else a character's size.
    const size_t ones = std::countl_one(static_cast<uint8_t>(text[text.size() - present]));
    if (ones != 1) return ones > present;
  }
  return false;
}

// The layer under Beast's stream, in place of a socket. A read waits here for Fill. A write is
// taken whole and at once, so each is a whole frame and Beast never waits for a slow peer.
// NOLINTBEGIN(readability-identifier-naming): Asio and Beast choose these names.
struct MemoryStream {
  using executor_type = Executor;

  explicit MemoryStream(const Executor& own) : executor(own) {}

  Executor get_executor() const { return executor; }

  template <typename Buffers, typename Handler>
  void async_read_some(const Buffers& buffers, Handler&& handler) {
    space = *asio::buffer_sequence_begin(buffers);
    resume = std::forward<Handler>(handler);
    if (borrower != nullptr) borrower->OnNeedsInput();
  }

  template <typename Buffers, typename Handler>
  void async_write_some(const Buffers& buffers, Handler&& handler) {
    const std::string frame = beast::buffers_to_string(buffers);
    borrower->OnReply(frame);
    asio::post(executor, asio::append(std::forward<Handler>(handler), ErrorCode(), frame.size()));
  }

  // Only the dummy handshake is synchronous. Its response is discarded, and it reads nothing.
  template <typename Buffers>
  size_t write_some(const Buffers& buffers, ErrorCode& error) {
    error = {};
    return write_some(buffers);
  }
  template <typename Buffers>
  size_t write_some(const Buffers& buffers) {
    return asio::buffer_size(buffers);
  }
  template <typename... Arguments>
  size_t read_some(Arguments&&...);

  // The borrower closes its own socket.
  template <typename Handler>
  friend void async_teardown(beast::role_type, MemoryStream& stream, Handler&& handler) {
    asio::post(stream.executor, asio::append(std::forward<Handler>(handler), ErrorCode()));
  }
  friend void beast_close_socket(MemoryStream&) {}

  Executor executor;
  MessageReader::Borrower* borrower = nullptr;
  asio::mutable_buffer space;
  absl::AnyInvocable<void(ErrorCode, size_t)> resume;
};
// NOLINTEND(readability-identifier-naming)

using BeastStream = websocket::stream<MemoryStream, /*deflateSupported=*/false>;

// Beast reads frames only after a handshake.
HttpRequest DummyUpgrade() {
  HttpRequest request(http::verb::get, "/", 11);
  request.set(http::field::host, "belfry");
  request.set(http::field::connection, "upgrade");
  request.set(http::field::upgrade, "websocket");
  request.set(http::field::sec_websocket_version, "13");
  request.set(http::field::sec_websocket_key, "AAAAAAAAAAAAAAAAAAAAAA==");
  return request;
}

}  // namespace

class ReaderPool::BeastReader final : public MessageReader,
                                      public std::enable_shared_from_this<BeastReader> {
 public:
  explicit BeastReader(const Executor& executor) : protocol_(executor) {
    protocol_.accept(DummyUpgrade());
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
    // Beast has validated the text, except that it does not look at the end if the last fragment is
    // empty. It would then keep the unfinished character, and fail the next borrower's message.
    if (protocol_.got_text() && EndsInsideCharacter(payload)) {
      borrower.OnReply(CloseFrame(websocket::close_code::bad_payload, ""));
      return borrower.OnEnd(CloseReason::kProtocolError);
    }
    // A spare keeps no large buffer.
    std::vector<char> large;
    if (message_.size() > kUsualMessageBytes) large.swap(message_);
    borrower.OnMessage(payload, protocol_.got_binary());
  }

  BeastStream protocol_;
  std::vector<char> message_;
  size_t size_ = 0;
};

std::shared_ptr<MessageReader> ReaderPool::Lend(MessageReader::Borrower& borrower) {
  if (spares_.empty()) spares_.emplace_back(std::make_shared<BeastReader>(executor_))->Next();
  std::shared_ptr<BeastReader> reader = std::move(spares_.back());
  spares_.pop_back();
  reader->Assign(borrower, max_message_bytes_());
  return reader;
}

void ReaderPool::TakeBack(std::shared_ptr<MessageReader> reader) {
  // The returned reader may be in the middle of a call, so a full pool drops another one.
  if (spares_.size() == kMaxSpares) spares_.pop_back();
  spares_.push_back(std::static_pointer_cast<BeastReader>(std::move(reader)));
}

}  // namespace belfry

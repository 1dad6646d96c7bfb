#pragma once

#include <functional>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "common/net/net.h"
#include "gateway/session/close_reason.h"

#include <boost/asio/buffer.hpp>

namespace belfry {

// Decodes a client's WebSocket frames, using Beast's stream with no socket under it. The caller
// supplies bytes, and gets back messages and the replies that the protocol demands.
//
// A reader would be most of a socket's memory, and between messages it holds nothing of its peer's.
// So a socket borrows one when bytes arrive, and returns it once they add up to whole messages.
class MessageReader {
 public:
  // The socket that is using a reader. Each call of Next ends in OnMessage or OnEnd, after any
  // number of calls of the other two methods.
  class Borrower {
   public:
    // The reader has consumed all its input, and waits for Fill.
    virtual void OnNeedsInput() = 0;
    // The borrower must send `frame`, which is a whole Pong or Close frame.
    virtual void OnReply(std::string_view frame) = 0;
    // A whole message has arrived. A text message is valid UTF-8.
    virtual void OnMessage(std::string_view payload, bool binary) = 0;
    // The peer has closed or broken the protocol. The reader must not be used again.
    virtual void OnEnd(CloseReason reason) = 0;

   protected:
    ~Borrower() = default;
  };

  virtual ~MessageReader() = default;

  // Starts reading the next message.
  virtual void Next() = 0;

  // When the reader needs input, write some into space(), and then call Fill with its size.
  virtual asio::mutable_buffer space() const = 0;
  virtual void Fill(size_t bytes) = 0;
};

// One worker's spare readers.
class ReaderPool {
 public:
  // `max_message_bytes` is asked each time that a reader is lent, since a new broker may change it.
  ReaderPool(const Executor& executor, std::function<size_t()> max_message_bytes)
      : executor_(executor), max_message_bytes_(std::move(max_message_bytes)) {}

  // Returns a reader that needs input. `borrower` must stay alive while it holds the reader.
  std::shared_ptr<MessageReader> Lend(MessageReader::Borrower& borrower);
  // Takes back a reader that needs input, and whose input so far has made whole messages.
  void TakeBack(std::shared_ptr<MessageReader> reader);

 private:
  class BeastReader;

  Executor executor_;
  std::function<size_t()> max_message_bytes_;
  std::vector<std::shared_ptr<BeastReader>> spares_;
};

}  // namespace belfry

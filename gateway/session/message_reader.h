#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "common/net/http_server.h"
#include "gateway/session/close_reason.h"

namespace belfry {

// Beast's WebSocket stream, with no socket under it. Bytes are put in, and messages and the
// protocol's own replies come out.
//
// It is most of what a socket would cost in memory, and between messages it knows nothing of its
// peer. So a socket borrows one when bytes arrive, and gives it back once they make whole messages.
class MessageReader {
 public:
  // Each Next leads to OnMessage or OnEnd, after any number of the other two.
  class Borrower {
   public:
    // It has used all that it was given, and waits for Fill.
    virtual void OnHungry() = 0;
    // A pong or a Close, as a whole frame.
    virtual void OnReply(std::string_view frame) = 0;
    virtual void OnMessage(std::string_view payload, bool binary) = 0;
    virtual void OnEnd(CloseReason reason) = 0;

   protected:
    ~Borrower() = default;
  };

  virtual ~MessageReader() = default;

  virtual void Next() = 0;

  // These two are for a hungry reader. Fill says how much has been put into the space.
  virtual asio::mutable_buffer space() const = 0;
  virtual void Fill(size_t bytes) = 0;
};

// One worker's spare readers.
class ReaderPool {
 public:
  explicit ReaderPool(const Executor& executor) : executor_(executor) {}

  void set_max_message_bytes(size_t bytes) { max_message_bytes_ = bytes; }

  // The HTTP response to `request`, which must be a valid upgrade.
  std::string Answer(const HttpRequest& request, std::string_view subprotocol) const;

  // The reader is hungry. `borrower` must outlive its hold on it.
  std::shared_ptr<MessageReader> Lend(MessageReader::Borrower& borrower);
  // The reader must be hungry, and all that it was given must have made whole messages.
  void TakeBack(std::shared_ptr<MessageReader> reader);

 private:
  class Reader;

  Executor executor_;
  size_t max_message_bytes_ = 0;
  std::vector<std::shared_ptr<Reader>> spares_;
};

}  // namespace belfry

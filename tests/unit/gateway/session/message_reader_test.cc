#include "gateway/session/message_reader.h"

#include <gmock/gmock.h>
#include <list>
#include <random>

#include "gateway/session/frame_bounds.h"

namespace belfry {
namespace {

constexpr uint8_t kFinal = 0x80;
constexpr uint8_t kText = 0x1;
constexpr uint8_t kPing = 0x9;

std::string ClientFrame(uint8_t first_byte, std::string_view payload) {
  const size_t size = payload.size();
  const int extra = size < 126 ? 0 : size <= 0xFFFF ? 2 : 8;
  const size_t length = extra == 0 ? size : extra == 2 ? 126 : 127;
  std::string frame{static_cast<char>(first_byte), static_cast<char>(0x80 | length)};
  for (int byte = extra - 1; byte >= 0; --byte) frame += static_cast<char>(size >> (8 * byte));
  constexpr std::string_view kMask = "\x81\x7E\x01\xFF";
  frame += kMask;
  for (size_t i = 0; i < size; ++i) frame += static_cast<char>(payload[i] ^ kMask[i % 4]);
  return frame;
}

// Borrows as a WebSocket does.
struct Peer final : MessageReader::Borrower {
  explicit Peer(ReaderPool& shared) : pool(shared) {}

  // A text of two-byte letters, cut into fragments anywhere, with pings among them.
  void Write(std::mt19937& random) {
    std::string text = std::to_string(random());
    const size_t letters = std::to_array({0, 40, 200, 3000, 40'000}).at(random() % 5);
    for (size_t left = random() % (letters + 1); left > 0; --left) text += "é";
    written.push_back(text);
    std::string_view rest = text;
    for (uint8_t opcode = kText;; opcode = 0) {
      if (random() % 4 == 0) {
        unsent += ClientFrame(kFinal | kPing, std::string(random() % 126, 'p'));
        ++pongs_due;
      }
      const bool last = random() % 2 == 0;
      const size_t size = last ? rest.size() : random() % 2 * (random() % (rest.size() + 1));
      unsent += ClientFrame(opcode | (last ? kFinal : 0), rest.substr(0, size));
      rest.remove_prefix(size);
      if (last) return;
    }
  }

  void Send(size_t most) {
    if (!hungry || unsent.empty()) return;
    if (!reader) reader = pool.Lend(*this);
    const size_t bytes = asio::buffer_copy(reader->space(), asio::buffer(unsent), most);
    bounds.Pass(std::string_view(unsent).substr(0, bytes));
    unsent.erase(0, bytes);
    hungry = false;
    reader->Fill(bytes);
  }

  void OnHungry() override {
    hungry = true;
    if (bounds.between_messages()) pool.TakeBack(std::move(reader));
  }
  void OnReply(std::string_view) override { --pongs_due; }
  void OnMessage(std::string_view payload, bool) override {
    read.emplace_back(payload);
    reader->Next();
  }
  void OnEnd(CloseReason reason) override { ADD_FAILURE() << Describe(reason).name; }

  ReaderPool& pool;
  std::shared_ptr<MessageReader> reader;
  FrameBounds bounds;
  std::string unsent;
  std::vector<std::string> written;
  std::vector<std::string> read;
  int pongs_due = 0;
  bool hungry = true;
};

TEST(ReaderPool, SharingReadersIsInvisibleHoweverBytesAreCut) {
  for (unsigned seed = 0; seed < 30; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    asio::io_context io;
    ReaderPool pool(io.get_executor());
    pool.set_max_message_bytes(100'000);
    std::list<Peer> peers;
    while (peers.size() <= seed) peers.emplace_back(pool);
    for (Peer& peer : peers) {
      while (peer.written.size() < 10) peer.Write(random);
    }
    const auto busy = [](const Peer& peer) { return !peer.hungry || !peer.unsent.empty(); };
    while (!HasFailure() && std::ranges::any_of(peers, busy)) {
      for (Peer& peer : peers) peer.Send(1 + random() % (random() % 4 == 0 ? 3000 : 8));
      io.restart();
      io.poll();
    }
    for (const Peer& peer : peers) {
      EXPECT_EQ(peer.read, peer.written);
      EXPECT_EQ(peer.pongs_due, 0);
      EXPECT_EQ(peer.reader, nullptr) << "an idle socket holds no reader";
    }
  }
}

TEST(FrameBounds, AnEmptyFirstFragmentBeginsAMessage) {
  FrameBounds bounds;
  EXPECT_EQ(bounds.Pass(ClientFrame(kText, "") + ClientFrame(kFinal | kPing, "")), 2);
  EXPECT_FALSE(bounds.between_messages());
  EXPECT_EQ(bounds.Pass(ClientFrame(kFinal, "")), 0);
  EXPECT_TRUE(bounds.between_messages());
}

}  // namespace
}  // namespace belfry

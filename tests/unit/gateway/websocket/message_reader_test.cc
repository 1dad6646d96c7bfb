#include "gateway/websocket/message_reader.h"

#include <gmock/gmock.h>
#include <algorithm>
#include <array>
#include <list>
#include <optional>
#include <random>

#include "common/rpc/wire.h"
#include "gateway/websocket/frame_bounds.h"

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
struct BorrowingPeer final : MessageReader::Borrower {
  explicit BorrowingPeer(ReaderPool& shared) : pool(shared) {}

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

  bool busy() const { return !ended && (!hungry || !unsent.empty()); }

  void OnNeedsInput() override {
    hungry = true;
    if (bounds.between_messages()) pool.TakeBack(std::move(reader));
  }
  void OnReply(std::string_view) override { --pongs_due; }
  void OnMessage(std::string_view payload, bool) override {
    read.emplace_back(payload);
    reader->Next();
  }
  void OnEnd(CloseReason reason) override { ended = reason; }

  ReaderPool& pool;
  std::shared_ptr<MessageReader> reader;
  FrameBounds bounds;
  std::string unsent;
  std::vector<std::string> written;
  std::vector<std::string> read;
  std::optional<CloseReason> ended;
  int pongs_due = 0;
  bool hungry = true;
};

TEST(ReaderPool, SharingReadersIsInvisibleHoweverBytesAreCut) {
  for (unsigned seed = 0; seed < 30; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    asio::io_context io;
    ReaderPool pool(io.get_executor(), [] { return 100'000; });
    std::list<BorrowingPeer> peers;
    while (peers.size() <= seed) peers.emplace_back(pool);
    for (BorrowingPeer& peer : peers) {
      while (peer.written.size() < 10) peer.Write(random);
    }
    const auto busy = [](const BorrowingPeer& peer) { return peer.busy(); };
    while (!HasFailure() && std::ranges::any_of(peers, busy)) {
      for (BorrowingPeer& peer : peers) peer.Send(1 + random() % (random() % 4 == 0 ? 3000 : 8));
      io.restart();
      io.poll();
    }
    for (const BorrowingPeer& peer : peers) {
      EXPECT_EQ(peer.ended, std::nullopt);
      EXPECT_EQ(peer.read, peer.written);
      EXPECT_EQ(peer.pongs_due, 0);
      EXPECT_EQ(peer.reader, nullptr) << "an idle socket holds no reader";
    }
  }
}

// All the peers take turns with one reader, so a fault that it kept would show in the next peer.
TEST(ReaderPool, AcceptsExactlyTheTextsThatAreUtf8) {
  constexpr auto kPieces = std::to_array<std::string_view>({"a", "plain text", "é", "€", "😀"});
  constexpr std::string_view kOddBytes = "\x80\x8F\x90\xA0\xBF\xC0\xC2\xE0\xED\xF0\xF4\xF5\xFF";
  std::mt19937 random(1);
  asio::io_context io;
  ReaderPool pool(io.get_executor(), [] { return 1000; });
  for (int round = 0; round < 20'000 && !HasFailure(); ++round) {
    std::string text;
    for (size_t left = 1 + random() % 8; left > 0; --left) text += kPieces.at(random() % 5);
    if (random() % 3 == 0) text.resize(1 + random() % text.size());
    if (random() % 3 == 0) text[random() % text.size()] = kOddBytes[random() % kOddBytes.size()];
    const size_t cut = random() % 2 == 0 ? text.size() : random() % text.size();
    BorrowingPeer peer(pool);
    peer.unsent = ClientFrame(kText, text.substr(0, cut)) + ClientFrame(kFinal, text.substr(cut));
    while (peer.busy()) {
      peer.Send(1 + random() % 40);
      io.restart();
      io.poll();
    }
    EXPECT_EQ(peer.read.size(), IsUtf8(text) ? 1 : 0) << testing::PrintToString(text);
    EXPECT_EQ(peer.ended.has_value(), !IsUtf8(text)) << testing::PrintToString(text);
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

#include "common/runtime/log_writer.h"

#include <poll.h>
#include <spdlog/spdlog.h>
#include <unistd.h>
#include <cerrno>
#include <chrono>
#include <string_view>
#include <thread>
#include <utility>

namespace belfry {
namespace {

constexpr size_t kMaxUnwrittenBytes = size_t{1} << 20;
constexpr std::chrono::seconds kFlushTime{2};

// False if stderr is broken, as when its reader has gone or its disk is full.
bool WriteToStderr(std::string_view text) {
  while (!text.empty()) {
    const ssize_t written = write(STDERR_FILENO, text.data(), text.size());
    if (written >= 0) {
      text.remove_prefix(written);
    } else if (errno == EAGAIN) {
      // Another process that shares the pipe has made it non-blocking.
      pollfd file{.fd = STDERR_FILENO, .events = POLLOUT};
      poll(&file, 1, -1);
    } else if (errno != EINTR) {
      return false;
    }
  }
  return true;
}

}  // namespace

LogWriter& LogWriter::Get() {
  static LogWriter* const writer = [] {
    auto* made = new LogWriter;
    std::thread(&LogWriter::Run, made).detach();
    return made;
  }();
  return *writer;
}

void LogWriter::Write(std::string line) { Push(std::move(line), kMaxUnwrittenBytes); }

void LogWriter::WriteLast(std::string line) { Push(std::move(line), SIZE_MAX); }

bool LogWriter::Flush() const {
  const auto end = std::chrono::steady_clock::now() + kFlushTime;
  while (unwritten_bytes_ > 0 && std::chrono::steady_clock::now() < end) poll(nullptr, 0, 1);
  return unwritten_bytes_ == 0;
}

void LogWriter::Push(std::string line, size_t max_unwritten_bytes) {
  const std::scoped_lock lock(mutex_);
  if (unwritten_bytes_ + line.size() > max_unwritten_bytes) {
    ++dropped_lines_;
    return;
  }
  unwritten_bytes_ += line.size();
  lines_.push_back(std::move(line));
  wake_.notify_one();
}

// Each line is one write, so that lines do not mix on a pipe that several programs share.
void LogWriter::Run() {
  for (uint64_t reported = 0;;) {
    const std::string line = Take();
    if (!WriteToStderr(line)) {
      ++dropped_lines_;
    } else if (const uint64_t dropped = dropped_lines_;
               dropped > reported && unwritten_bytes_ - line.size() < kMaxUnwrittenBytes / 2) {
      // At the level error, which no LOG_LEVEL hides.
      spdlog::error("dropped {} log lines, which stderr did not take", dropped - reported);
      reported = dropped;
    }
    unwritten_bytes_ -= line.size();
  }
}

std::string LogWriter::Take() {
  std::unique_lock lock(mutex_);
  wake_.wait(lock, [this] { return !lines_.empty(); });
  std::string line = std::move(lines_.front());
  lines_.pop_front();
  return line;
}

}  // namespace belfry

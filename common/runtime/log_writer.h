#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <mutex>
#include <string>

namespace belfry {

// Writes lines to stderr from a thread of its own, so that no caller blocks when stderr's reader
// has stopped. Up to 1 MiB of lines are queued. Further lines are dropped and counted, and the log
// reports their number once stderr takes lines again. Thread-safe.
class LogWriter {
 public:
  // Returns the process's one writer. The first call starts its thread, which is never joined,
  // because it may be blocked in a write at exit.
  static LogWriter& Get();

  // Queues `line`, which must end with a newline.
  void Write(std::string line);
  // Queues `line` even past the limit. Use it for the line that says why the program ends.
  void WriteLast(std::string line);

  // Waits until every line has been written, for 2 s at most, and returns whether it has. Safe in a
  // signal handler.
  bool Flush() const;

  uint64_t dropped_lines() const { return dropped_lines_; }

 private:
  LogWriter() = default;

  void Push(std::string line, size_t max_unwritten_bytes);
  [[noreturn]] void Run();
  std::string Take();

  std::mutex mutex_;  // Guards `lines_`.
  std::deque<std::string> lines_;
  std::condition_variable wake_;
  std::atomic<size_t> unwritten_bytes_ = 0;  // Includes the line that is being written.
  std::atomic<uint64_t> dropped_lines_ = 0;
};

}  // namespace belfry

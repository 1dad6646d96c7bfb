#pragma once

#include <string>
#include <string_view>

struct ssl_st;

namespace belfry::bench {

size_t Count(std::string_view text, std::string_view marker);

// A blocking client socket. Every failure throws.
class Tcp {
 public:
  // `address` is host:port, and the host must be a loopback address. After `tls://` it is TLS,
  // with no check of the certificate.
  explicit Tcp(std::string address);
  Tcp(const Tcp&) = delete;
  Tcp& operator=(const Tcp&) = delete;
  ~Tcp();

  void Write(std::string_view bytes) const;
  // Waits for some bytes, and returns how many came. It is 0 at the end.
  size_t Read(char* space, size_t size) const;
  // Everything up to the end of the read in which `marker` has come so many times.
  std::string ReadUntil(std::string_view marker, size_t times = 1) const;

  // `headers` are whole lines.
  void RequestUpgrade(std::string_view path, std::string_view headers = "") const;
  void AwaitUpgrade() const;
  void WriteMessage(std::string_view payload, bool binary = false) const;

  int fd() const { return fd_; }

 private:
  int fd_;
  ssl_st* tls_ = nullptr;
};

}  // namespace belfry::bench

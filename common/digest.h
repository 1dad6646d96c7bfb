#pragma once

#include <openssl/sha.h>
#include <string>
#include <string_view>

namespace belfry {

// The 32 bytes of SHA-256. Comparing these, rather than two secrets, leaks nothing through timing.
inline std::string Sha256(std::string_view bytes) {
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  SHA256(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(),
         reinterpret_cast<unsigned char*>(digest.data()));
  return digest;
}

}  // namespace belfry

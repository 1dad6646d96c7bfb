#pragma once

#include <openssl/evp.h>
#include <openssl/sha.h>
#include <new>
#include <string>
#include <string_view>

namespace belfry {

// The 32 bytes of SHA-256. Comparing these, rather than two secrets, leaks nothing through timing.
inline std::string Sha256(std::string_view bytes) {
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  // SHA256() would look the algorithm up each time, which takes longer than a key's digest.
  static const EVP_MD* const algorithm = EVP_MD_fetch(nullptr, "SHA256", nullptr);
  if (EVP_Digest(bytes.data(), bytes.size(), reinterpret_cast<unsigned char*>(digest.data()),
                 nullptr, algorithm, nullptr) != 1) {
    throw std::bad_alloc();
  }
  return digest;
}

}  // namespace belfry

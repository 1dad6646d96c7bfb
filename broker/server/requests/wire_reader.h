#pragma once

#include <cstdint>
#include <string_view>

#include "google/protobuf/io/coded_stream.h"

namespace belfry {

// The low three bits of a tag in Protobuf's encoding. Groups, which proto3 lacks, are left out.
enum class WireType : uint8_t { kVarint = 0, kFixed64 = 1, kBytes = 2, kFixed32 = 5 };

// Steps through the top-level fields of an encoded message, and builds nothing. Every
// publication passes through it, and a CodedInputStream for each would cost several times as much.
class WireReader {
 public:
  struct Field {
    int number = 0;
    WireType type = WireType::kVarint;
    uint64_t value = 0;      // Of a varint or a fixed64.
    std::string_view bytes;  // Of a string or a message.
    std::string_view whole;  // With its tag.

    bool IsBytes(int wanted) const { return number == wanted && type == WireType::kBytes; }
  };

  // `message` must outlive this, and the fields that it gives.
  explicit WireReader(std::string_view message) : rest_(message) {}

  // Null at the end, or where the encoding is broken. The next call overwrites the field.
  const Field* Next() {
    if (broken_ || rest_.empty()) return nullptr;
    const std::string_view before = rest_;
    broken_ = !ReadTag() || !ReadValue();
    field_.whole = before.substr(0, before.size() - rest_.size());
    return broken_ ? nullptr : &field_;
  }

  bool broken() const { return broken_; }

 private:
  bool ReadTag() {
    uint64_t tag = 0;
    if (!ReadVarint(tag) || tag > UINT32_MAX) return false;
    field_.number = static_cast<int>(tag >> 3);
    field_.type = static_cast<WireType>(tag & 7);
    return field_.number != 0;
  }

  bool ReadValue() {
    switch (field_.type) {
      case WireType::kVarint:
        return ReadVarint(field_.value);
      case WireType::kFixed64:
        if (!ReadBytes(sizeof(uint64_t))) return false;
        google::protobuf::io::CodedInputStream::ReadLittleEndian64FromArray(
            reinterpret_cast<const uint8_t*>(field_.bytes.data()), &field_.value);
        return true;
      case WireType::kFixed32:
        return ReadBytes(sizeof(uint32_t));
      case WireType::kBytes:
        return ReadVarint(field_.value) && ReadBytes(field_.value);
    }
    return false;
  }

  bool ReadVarint(uint64_t& value) {
    value = 0;
    for (int shift = 0; shift < 64 && !rest_.empty(); shift += 7) {
      const uint64_t byte = static_cast<uint8_t>(rest_.front());
      rest_.remove_prefix(1);
      value |= (byte & 0x7f) << shift;
      if (byte < 0x80) return true;
    }
    return false;
  }

  bool ReadBytes(uint64_t size) {
    if (size > rest_.size()) return false;
    field_.bytes = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return true;
  }

  std::string_view rest_;
  Field field_;
  bool broken_ = false;
};

}  // namespace belfry

// Conversions between float and the two 16-bit types, on the host.
#pragma once

#include <bit>

inline float from_bf16(unsigned short bits) { return std::bit_cast<float>((unsigned)bits << 16); }
inline float from_f16(unsigned short bits) { return (float)std::bit_cast<_Float16>(bits); }

// Both conversions round to the nearest value, with ties to even.
inline unsigned short to_bf16(float value) {
  unsigned bits = std::bit_cast<unsigned>(value);
  return value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}
inline unsigned short to_f16(float value) { return std::bit_cast<unsigned short>((_Float16)value); }

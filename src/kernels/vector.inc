// The types of an instruction set whose vectors have PTEC_VECTOR_BYTES.

constexpr int64_t lanes = PTEC_VECTOR_BYTES / 4;
template <class T, int64_t count = lanes>
struct Lanes {
  using type __attribute__((vector_size(sizeof(T) * count))) = T;
};
template <class T>
using LanesOf = typename Lanes<T>::type;
using Vector = float __attribute__((vector_size(PTEC_VECTOR_BYTES)));
using Four = float __attribute__((vector_size(16)));
using Bits = uint32_t __attribute__((vector_size(PTEC_VECTOR_BYTES)));
using Integers = int32_t __attribute__((vector_size(PTEC_VECTOR_BYTES)));
using Shorts = int16_t __attribute__((vector_size(PTEC_VECTOR_BYTES)));
using Octets = uint8_t __attribute__((vector_size(PTEC_VECTOR_BYTES)));
using PairsOfBytes = int8_t __attribute__((vector_size(PTEC_VECTOR_BYTES / 2)));

inline Bits bits_of(Vector x) { return reinterpret_cast<Bits>(x); }
inline Vector from_bits(Bits x) { return reinterpret_cast<Vector>(x); }
inline Vector as_floats(Integers x) { return __builtin_convertvector(x, Vector); }

template <class T>
inline T read(const void* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}
template <class T>
inline void write(void* to, T value) {
  std::memcpy(to, &value, sizeof value);
}

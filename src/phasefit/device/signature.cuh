// Makes the compiler write each kernel's parameter types into the binary, under NumPy's names, as
// in "<signature>fill *u4 i8 u4</signature>". The host checks a launch's arguments against that
// text.

namespace pf {

struct Signature {
  char text[512] = {};
  int length = 0;

  __device__ constexpr void append(char letter) { text[length++] = letter; }
  __device__ constexpr void append(const char* word) {
    while (*word) append(*word++);
  }
};

// Any other type, such as void or float4, is spelt "?".
template <class T> struct Spelling {
  static __device__ constexpr void into(Signature& signature) { signature.append('?'); }
};
template <class T> struct Spelling<const T> : Spelling<T> {};
template <class T> struct Spelling<volatile T> : Spelling<T> {};
template <class T> struct Spelling<const volatile T> : Spelling<T> {};
template <class T> struct Spelling<T*> {
  static __device__ constexpr void into(Signature& signature) {
    signature.append('*');
    Spelling<T>::into(signature);
  }
};

#define PF_SPELL(Type, spelling)                                                                \
  template <> struct Spelling<Type> {                                                           \
    static __device__ constexpr void into(Signature& signature) { signature.append(spelling); } \
  };
PF_SPELL(bool, "b1")
PF_SPELL(int8_t, "i1")
PF_SPELL(int16_t, "i2")
PF_SPELL(int32_t, "i4")
PF_SPELL(int64_t, "i8")
PF_SPELL(uint8_t, "u1")
PF_SPELL(uint16_t, "u2")
PF_SPELL(uint32_t, "u4")
PF_SPELL(uint64_t, "u8")
PF_SPELL(float, "f4")
PF_SPELL(double, "f8")

template <class Kernel> struct SignatureOf;
template <class... Parameters> struct SignatureOf<void(Parameters...)> {
  static __device__ constexpr Signature named(const char* name) {
    Signature signature;
    signature.append("<signature>");
    signature.append(name);
    ((signature.append(' '), Spelling<Parameters>::into(signature)), ...);
    signature.append("</signature>");
    return signature;
  }
};

}  // namespace pf

#define PF_SIGNATURE(kernel)                       \
  __device__ pf::Signature pf_signature_##kernel = \
      pf::SignatureOf<decltype(kernel)>::named(#kernel);

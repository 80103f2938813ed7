// What every kernel starts with. Kernels include no headers, so NVRTC alone can compile them, and
// each takes one structure of 8-byte words.
typedef unsigned long long u64;
typedef long long i64;

#define KERNEL extern "C" __global__ void
#define INLINE static __forceinline__
#define UNROLL _Pragma("unroll")

// Numbers that one instruction loads or stores.
template <class T, int N> struct alignas(sizeof(T) * (N & -N)) Chunk { T v[N]; };

// Tells the compiler that an address made from an integer is in global memory.
template <class T> INLINE T* as_global(T* address) {
#ifndef EMULATED
  __builtin_assume(__isGlobal(address));
#endif
  return address;
}

INLINE u64 thread_index() { return (u64)blockIdx.x * blockDim.x + threadIdx.x; }
INLINE u64 thread_count() { return (u64)gridDim.x * blockDim.x; }

// Philox4x32-10 (Salmon et al., 2011), in place on the counter.
INLINE void philox(unsigned& c0, unsigned& c1, unsigned& c2, unsigned& c3, unsigned k0, unsigned k1) {
  UNROLL for (int round = 0; round < 10; round++) {
    const unsigned high0 = __umulhi(0xD2511F53u, c0), low0 = 0xD2511F53u * c0;
    const unsigned high1 = __umulhi(0xCD9E8D57u, c2), low1 = 0xCD9E8D57u * c2;
    c0 = high1 ^ c1 ^ k0, c1 = low1, c2 = high0 ^ c3 ^ k1, c3 = low0;
    k0 += 0x9E3779B9u, k1 += 0xBB67AE85u;
  }
}


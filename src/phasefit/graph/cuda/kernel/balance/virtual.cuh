// Each vertex gets a virtual warp of `width` lanes (Hong, Kim, Oguntebi and Olukotun, 2011). A
// width of 1 is thread-mapped, which has no overhead and does no balancing.
#include "../assignment.cuh"

DEVICE bool assign_virtual_warps(const Job& job, int width, unsigned& round, Assignment& work) {
  const int shift = __ffs(width) - 1;
  const unsigned first = next_round(round, WARP >> shift);
  work = {row_of(job, listed_vertex(job, first + (lane() >> shift))), width, true, false};
  return first < state.list_length;
}

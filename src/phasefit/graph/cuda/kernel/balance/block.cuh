// Block-mapped load balancing. Each thread loads one vertex, and a scan over the block pools their
// edges. Each thread then finds the owner of its next group of edges by binary search.
#include "../assignment.cuh"

DEVICE bool assign_block_mapped(const Job& job, unsigned& round, Assignment& work) {
  while (cursor().next >= cursor().end) {
    const unsigned first = blockIdx.x * blockDim.x + round++ * team_threads();
    if (first >= state.list_length) return false;
    const Row row = row_of(job, listed_vertex(job, first + block_thread()));
    const Prefix<unsigned> groups = block_scan<unsigned>(groups_in(row));
    cursor().row = {row.owner, row.length, groups.before};  // `begin` is its offset in the pool.
    __syncthreads();
    cursor().next = block_thread() - lane();
    cursor().end = groups.total;
  }
  const unsigned index = cursor().next + lane();
  cursor().next += blockDim.x;
  unsigned holder = 0;
  for (unsigned step = blockDim.x / 2; step > 0; step /= 2) {
    if (cursor(holder + step).row.begin <= index) holder += step;
  }
  const Row found = index < cursor().end ? cursor(holder).row : Row{NO_VERTEX, 0, index};
  work = pooled_group(row_of(job, found.owner), index - found.begin);
  return true;
}

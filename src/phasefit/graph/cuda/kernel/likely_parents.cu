// Finds each vertex's likely parent in a search: the neighbour of highest degree among its first 64
// incoming edges, or -1 if it has none. edge_map.cuh tries that neighbour first in a pull.
extern "C" __global__ void find_likely_parents(unsigned vertices, const int64_t* in_offsets,
                                               const int* in_neighbors, const int64_t* out_offsets,
                                               int* parents) {
  constexpr int64_t MOST_TRIED = 64;
  for (int64_t vertex = pf::grid_thread(); vertex < vertices; vertex += pf::grid_threads()) {
    const int64_t begin = in_offsets[vertex], end = min(in_offsets[vertex + 1], begin + MOST_TRIED);
    int best = -1;
    int64_t best_degree = 0;
    for (int64_t edge = begin; edge < end; edge++) {
      const int sender = in_neighbors[edge];
      const int64_t degree = out_offsets[sender + 1] - out_offsets[sender];
      if (degree > best_degree) {
        best = sender;
        best_degree = degree;
      }
    }
    parents[vertex] = best;
  }
}

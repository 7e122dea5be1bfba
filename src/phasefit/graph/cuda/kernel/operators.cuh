// Includes everything that a program's generated code uses. engine.cuh comes after that code.
#include "edge_map.cuh"
#include "hash_table.cuh"
#include "vertex_map.cuh"

// Copies `values` to `result` in the graph's own vertex order, if the layout has renumbered it.
template <class T>
DEVICE void restore_order(const Job& job, T* result, const T* values, int width) {
  for_each_index(job.vertices, [&](int64_t vertex, bool valid) {
    const int64_t place = valid ? __ldg(job.rank + vertex) : 0;
    for (int i = 0; valid && i < width; i++) result[vertex * width + i] = values[place * width + i];
  });
}

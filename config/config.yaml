# The default study. It needs no network. README.md in this folder explains each key.
device: auto
threads: 2

studies: [tuner]
tuner:
  max_edges: 100000
  per_family: 2
  graphs: [road-grid]

graphs:
  - name: kronecker-16
    generator: kronecker
    parameters: { scale: 16 }
    algorithms: [bfs, sssp, pagerank, connected_components, betweenness]
  - name: road-grid
    generator: grid
    parameters: { side: 300 }
  - name: china-photo
    generator: pixel_graph
    parameters: { photo: china }

tables:
  - name: china-pixels
    generator: pixels
    parameters: { photo: china }
    dtype: float32
    algorithms: [kmeans, em]
    components: 10
  - name: digits
    generator: digits
    algorithms: [kmeans, pca]
    components: 10

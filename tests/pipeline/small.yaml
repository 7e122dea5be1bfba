repeats: 2
studies: []
sweep: { patterns: [direction], trials: 1 }
tuner: { graphs: [] }
graphs:
  - { name: tiny, generator: kronecker, parameters: { scale: 8 }, sources: 2 }
tables:
  - { name: blobs, generator: blobs, parameters: { rows: 2000, columns: 3, clusters: 4 }, components: 4 }

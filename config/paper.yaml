# The full study: `snakemake --profile slurm --configfile config/paper.yaml`.
# Neither SNAP nor SuiteSparse publishes checksums. Those below were recorded by third parties. The
# report lists each download's own, with which to replace "unverified".
results: results-paper
threads: 16
repeats: 9
sweep:
  trials: 32

studies: [tuner, graph_speed, mining_speed, reductions, reservations, placement]
tuner:
  max_edges: null
  per_family: null
  jobs: 215
  algorithms: &all [bfs, sssp, pagerank, connected_components, betweenness]
  graphs:
    - web-Google
    - roadNet-CA
    - soc-Epinions1
    - cit-HepPh
    - email-Enron
    - wiki-Vote
    - facebook
    - eu-2005
    - coAuthorsDBLP
    - barth5

graphs:
  - name: kronecker-22
    generator: kronecker
    parameters: { scale: 22 }
    mem_mb: 8000
    algorithms: *all
    sources: 16
  - name: road-grid
    generator: grid
    parameters: { side: 1200 }
    algorithms: *all
  - name: soc-LiveJournal1
    url: https://snap.stanford.edu/data/soc-LiveJournal1.txt.gz
    checksum: sha256:d7bcd5a87b88c896c35fdb9611e804c3f4033c39b58c4c9ea3ba53c680d516d8
    algorithms: *all
  - name: web-Google
    url: https://snap.stanford.edu/data/web-Google.txt.gz
    checksum: sha256:bcac0af0471d749f4a8c010bca92b61cf2868a0570741de06892fc062f265ea6
    algorithms: *all
  - name: roadNet-CA
    url: https://snap.stanford.edu/data/roadNet-CA.txt.gz
    checksum: sha256:383f7b14424530a9e25c392969a9c19dace32ebcfd141f0967a1433498c2acdd
    directed: false
    algorithms: *all
  - name: soc-Epinions1
    url: https://snap.stanford.edu/data/soc-Epinions1.txt.gz
    checksum: sha256:69a2dab71fa5e3a0715487599fc16ca17ddc847379325a6c765bbad6e3e36938
    algorithms: []
  - name: cit-HepPh
    url: https://snap.stanford.edu/data/cit-HepPh.txt.gz
    checksum: sha256:917e77b3344aed33fd2d849443c9512b7c528b9dc87251d4245fb3777bbe4128
    algorithms: []
  - name: email-Enron
    url: https://snap.stanford.edu/data/email-Enron.txt.gz
    checksum: sha256:55cfead79b1f0161786179a48796c2a119bd7026a246238b257b6be9d8b69b68
    directed: false
    algorithms: []
  - name: wiki-Vote
    url: https://snap.stanford.edu/data/wiki-Vote.txt.gz
    checksum: sha256:7d3e53626e14b8b09fb3b396bece9d481ad606bd64ceab066349ff57d4ada7fc
    algorithms: []
  - name: facebook
    url: https://snap.stanford.edu/data/facebook_combined.txt.gz
    checksum: sha256:125e84db872eeba443d270c70315c256b0af43a502fcfe51f50621166ad035d7
    directed: false
    algorithms: []
  - name: eu-2005
    url: https://sparse.tamu.edu/MM/LAW/eu-2005.tar.gz
    checksum: unverified
    algorithms: []
  - name: coAuthorsDBLP
    url: https://sparse.tamu.edu/MM/DIMACS10/coAuthorsDBLP.tar.gz
    checksum: unverified
    algorithms: []
  - name: barth5
    url: https://sparse.tamu.edu/MM/Pothen/barth5.tar.gz
    checksum: unverified
    algorithms: []

tables:
  - name: china-pixels
    generator: pixels
    parameters: { photo: china }
    dtype: float32
    algorithms: [kmeans, em, pca]
    components: 10
  - name: blobs
    generator: blobs
    parameters: { rows: 10000000, columns: 32, clusters: 64 }
    dtype: float32
    mem_mb: 12000
    algorithms: [kmeans, pca]
    components: 64

channels:
  - conda-forge
  - nodefaults
dependencies:
  - python =3.12
  - jinja2
  - matplotlib-base >=3.9
  - networkx
  - numba >=0.64
  - numpy >=2.4.5
  - nvidia-ml-py
  - pandas >=2.3.3
  - psutil
  - pyarrow >=17
  - pyyaml
  - requests
  - rich
  - ruptures >=1.1.9
  - scikit-learn >=1.6.1
  - scipy >=1.15
  # CUDA 12's wheels serve every card from sm_70, and install on a login node with no driver.
  - pip
  - pip:
      - cupy-cuda12x[ctk] >=14
      - cuda-bindings ==12.*
      - cuda-toolkit[nvrtc,cudart,cccl] ==12.*

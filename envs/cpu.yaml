channels:
  - conda-forge
  - nodefaults
dependencies:
  - python =3.12
  - jinja2
  - matplotlib-base >=3.9
  - numba >=0.62
  - numpy >=2
  - nvidia-ml-py
  - pandas >=2.2
  - pillow
  - pooch
  - psutil
  - pyarrow >=17
  - pyyaml
  - rich
  - ruptures >=1.1.9
  - scikit-learn >=1.6
  - scipy >=1.13

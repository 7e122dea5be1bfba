"""Everything that needs a GPU, in stages of under eight minutes. See docs/gpu.md."""

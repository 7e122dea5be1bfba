"""What the pipeline's rules do. Each script in scripts/ calls one function of this package."""

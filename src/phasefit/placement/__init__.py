"""Where buffers lie in memory, and how they travel between ranks."""

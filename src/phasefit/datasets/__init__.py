"""Where inputs come from: downloads, generators and data that installed packages ship."""

"""Which bytes launches and host code read and write, and what is left out."""

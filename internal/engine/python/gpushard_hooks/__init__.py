"""The parts of gpushard that run inside the user's own Python, next to lit, pytest or unittest."""

"""What a child process finds on its PYTHONPATH."""

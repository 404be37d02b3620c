"""Third-party solvers from the `solvers` extra, each run in a child process."""

"""Python functions of the project, as tasks and as sources of rows. Each call has a process of its own."""

"""The `compilewatch` command: the only package that knows both server and worker."""

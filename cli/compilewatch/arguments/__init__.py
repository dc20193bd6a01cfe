"""What each command can be given: one dataclass for each, whose docstring and fields are its `--help`.

Making one refuses the mistakes that can be seen without doing any work. These modules are loaded by every
command, so they import nothing heavy. Settings and scripts are imported by the methods that read them.
"""

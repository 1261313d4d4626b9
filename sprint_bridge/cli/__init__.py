"""The `sprint-bridge` command: arguments in, calls of the API, text out.

A command is a function, whose signature and docstring Cyclopts reads. No module here loads NumPy
when it is imported, so that a command pays only for what it uses and `doctor` always runs.
"""

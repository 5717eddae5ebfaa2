"""The command line: thin commands, and one error handler. Each imports what it needs when it runs."""

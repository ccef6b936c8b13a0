"""One module for each family of commands. Each imports its machinery only when it runs."""

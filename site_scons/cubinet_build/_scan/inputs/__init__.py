"""What is to be scanned, and with which options: the command line, and a compile_commands.json."""

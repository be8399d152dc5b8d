"""What a command may write, and how it knows a file as its own."""

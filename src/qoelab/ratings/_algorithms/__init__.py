"""Statistics on arrays of votes. Nothing here reads a table or a file."""

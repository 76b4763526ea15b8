"""Reading and writing the files that users keep their tables and graphs in."""

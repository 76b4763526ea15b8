"""What the rcf command does, once rcf_command has read its arguments."""

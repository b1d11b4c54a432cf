"""Tables in, and files out that appear whole or not at all. No physics."""

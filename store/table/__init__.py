"""The in-process hash table, and the packed records that it holds."""

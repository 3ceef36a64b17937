"""A folder, with one SQLite database per namespace. An acknowledged update has been synced to disk."""

from .server import FolderServer

__all__ = ["FolderServer"]

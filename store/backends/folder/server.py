"""Finding, creating and deleting the namespaces in a folder."""

from contextlib import closing, suppress
from pathlib import Path
from urllib.parse import quote, unquote

from ....common.errors import StoreError
from ..base import Backend, Server
from ..impressions import ImpressionBackend
from .backend import FolderBackend
from .database import Database, lock_path
from .impressions import SqliteImpressions
from .tables import copy_attached_tables, create_tables, has_table

_SUFFIX = ".fidstore"


class FolderServer(Server):
    """Owns the databases that it has opened."""

    def __init__(self, path: Path) -> None:
        self._shown = str(path)
        self._folder = path.expanduser().absolute()
        self.location = str(self._folder)
        self._databases: list[Database | SqliteImpressions] = []

    def __str__(self) -> str:
        return self._shown

    def _file(self, name: str) -> Path:
        return self._folder / f"{quote(name, safe='')}{_SUFFIX}"

    def _impressions_file(self, name: str) -> Path:
        return self._file(name).with_suffix(".impressions")

    def names(self) -> list[str]:
        return sorted(unquote(path.name.removesuffix(_SUFFIX)) for path in self._folder.glob(f"*{_SUFFIX}"))

    def document(self, name: str) -> bytes | None:
        if not self._file(name).is_file():
            return None
        with closing(Database(self._file(name))) as database, database.reading() as sql:
            if not has_table(sql, "head"):
                return None
            return sql.execute("SELECT document FROM document").fetchone()[0]

    def open(self, name: str, document: bytes, shards: int | None) -> Backend:
        return self._open(self._file(name), document, shards)

    def _open(self, file: Path, document: bytes, shards: int | None) -> Backend:
        self._create_private_file(file)
        database = Database(file)
        self._databases.append(database)
        with database.reading() as sql:
            is_new = not has_table(sql, "head")
            is_complete = has_table(sql, "blob_flags")
        if is_new:
            database.use_write_ahead_log()
        if not is_complete:
            with database.writing() as sql:
                create_tables(sql, document, shards or 1)
        return FolderBackend(database)

    def _create_private_file(self, file: Path) -> None:
        """Only the owner may read a new folder or file. SQLite gives its side files the mode of the database."""
        try:
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with suppress(FileExistsError):
                file.touch(mode=0o600, exist_ok=False)
        except OSError as error:
            raise StoreError(f"{self} cannot be used as a store's folder: {error.strerror}.") from None

    def _replacement(self, name: str) -> Path:
        return self._file(name).with_suffix(f"{_SUFFIX}-replacement")

    def open_replacement(self, name: str, document: bytes, shards: int) -> Backend:
        _delete(self._replacement(name))
        return self._open(self._replacement(name), document, shards)

    def replace(self, name: str, shards: int, generation: int) -> None:
        """It is one transaction, so every reader sees the old tables or the new."""
        with closing(Database(self._file(name))) as database:
            database.require_room(2 * self._replacement(name).stat().st_size)
            with database.writing(attached=self._replacement(name)) as sql:
                copy_attached_tables(sql)
            database.shrink()
        _delete(self._replacement(name))

    def impressions(self, name: str) -> ImpressionBackend:
        impressions = SqliteImpressions(self._impressions_file(name))
        self._databases.append(impressions)
        return impressions

    def drop(self, name: str) -> bool:
        self.close()
        file = self._file(name)
        if not file.is_file():
            return False
        self.document(name)  # SQLite removes its write-ahead log when the last connection closes
        if file.with_name(f"{file.name}-wal").exists():
            raise StoreError(f"{file} is open in another process. Stop that one first.")
        _delete(self._replacement(name))
        _delete(self._impressions_file(name))
        _delete(file)
        return True

    def close(self) -> None:
        for database in self._databases:
            database.close()


def _delete(file: Path) -> None:
    for path in (file, file.with_name(f"{file.name}-wal"), file.with_name(f"{file.name}-shm"), lock_path(file)):
        path.unlink(missing_ok=True)

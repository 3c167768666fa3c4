"""Reads a plant's database through SQLAlchemy, which is imported only here and only when it is used."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

from millside.errors import MillsideError

PATIENCE_S = 20  # for which a driver waits for a feed's answer
_LONGEST_ERROR = 500
# libpq notices within seconds that a link has died without a word, where the system would take hours.
_LIBPQ = {"connect_timeout": 5, "tcp_user_timeout": 10_000, "keepalives_idle": 5, "keepalives_interval": 2}
_MYSQL = "pymysql", {"connect_timeout": 5}, "read_timeout"
# The start of a URL -> the package with its driver, the options that limit its wait for a link, and the one
# that limits its wait for an answer.
DRIVERS: dict[str, tuple[str, dict[str, int], str]] = {
    "sqlite": ("", {"timeout": 5}, ""),
    "postgresql": ("psycopg[binary]", _LIBPQ, ""),
    "postgresql+psycopg": ("psycopg[binary]", _LIBPQ, ""),
    "postgresql+psycopg2": ("psycopg2-binary", _LIBPQ, ""),
    "mssql+pymssql": ("pymssql", {"login_timeout": 5}, "timeout"),
    "mysql+pymysql": _MYSQL,
    "mariadb+pymysql": _MYSQL,
    "oracle+oracledb": ("oracledb", {"tcp_connect_timeout": 5, "expire_time": 1}, ""),
}
_MYSQL_TRUNCATED = 1292  # it has taken a text such as 123B for the number at its start


def without_password(url: str) -> str:
    url = re.sub(r"(//[^:/@]*):.*@", r"\1@", url)
    return re.sub(r"(?i)(password|pwd)(=|%3D)[^&]*", r"\1=...", url)


def packages_for(url: str) -> list[str]:
    """What must be installed to reach this database, as far as that is known."""
    driver, _, _ = DRIVERS.get(url.partition(":")[0], ("", {}, ""))
    return ["sqlalchemy", driver] if driver else ["sqlalchemy"]


class Database:
    """It never commits. An SQLite file is opened read-only, and its path is relative to `folder`."""

    def __init__(self, url: str, folder: Path, password: str | None = None, most_rows: int = 0) -> None:
        """A feed gives `most_rows`, and its queries then also have a time limit."""
        _, link_limits, answer_limit = DRIVERS.get(url.partition(":")[0], ("", {}, ""))
        limits: dict[str, object] = dict(link_limits)
        self._url, self._is_feed = url, bool(most_rows)
        self._is_mysql = url.startswith(("mysql", "mariadb"))
        self._file: Path | None = None
        if self._is_feed and answer_limit:
            limits[answer_limit] = PATIENCE_S
        if self._is_feed and self._is_mysql:  # it sends all its rows, whether they are read or not
            limits["init_command"] = f"SET SESSION sql_select_limit = {most_rows}"
        with _explained(url):
            import sqlalchemy

            address = sqlalchemy.make_url(url).set(password=password)
            options: dict[str, Any] = {"pool_pre_ping": True, "connect_args": limits, "max_overflow": -1}
            if address.get_backend_name() == "sqlite":  # no pool: the plant may replace the file at any time
                self._file = (folder / (address.database or "")).absolute()
                address = address.set(database=self._file.as_uri(), query={"mode": "ro", "uri": "true"})
                options = {"poolclass": sqlalchemy.NullPool, "connect_args": limits}
                at_rest = address.update_query_dict({"immutable": "1"})
                self._at_rest = sqlalchemy.create_engine(at_rest, **options)
            if address.get_driver_name() == "oracledb":  # else a first login that hangs blocks all others
                import_module("oracledb").enable_thin_mode()
            self._engine = sqlalchemy.create_engine(address, **options)

    @contextmanager
    def select(
        self, query: str, values: Mapping[str, object]
    ) -> Iterator[tuple[list[str], Iterable[Sequence[object]]]]:
        """The columns' names, and the rows, which are fetched only as they are read.

        `values` are bound to the query's `:names`.
        """
        import sqlalchemy

        with _explained(self._url):
            resting = self._resting_since()
            with (self._at_rest if resting else self._engine).connect() as connection:
                if connection.dialect.name == "oracle" and self._is_feed:
                    connection.connection.dbapi_connection.call_timeout = 1000 * PATIENCE_S  # type: ignore[union-attr]
                streaming = connection.execution_options(stream_results=True)
                with streaming.execute(sqlalchemy.text(query), dict(values)) as result:
                    yield list(result.keys()), result
                if values and self._is_mysql:
                    for _, code, text in connection.exec_driver_sql("SHOW WARNINGS").all():
                        if code == _MYSQL_TRUNCATED and any(f"'{each}'" in text for each in values.values()):
                            raise MillsideError(text)
            if resting and resting != self._resting_since():
                raise MillsideError("the file was written to while it was read")

    def _resting_since(self) -> int | None:
        """SQLite cannot open an idle file in WAL mode from a folder that it may not write, as under systemd.
        With no log beside it the file is whole, so it is read without locks, and must not change."""
        file = self._file
        if file is None or os.access(file.parent, os.W_OK):
            return None
        has_log = any(Path(f"{file.resolve()}-{log}").exists() for log in ("wal", "journal"))
        return None if has_log else file.stat().st_mtime_ns

    def close(self) -> None:
        self._engine.dispose()


@contextmanager
def _explained(url: str) -> Iterator[None]:
    try:
        yield
    except MillsideError:
        raise
    except ModuleNotFoundError as error:
        wanted = " ".join(f"'{package}'" for package in packages_for(url))
        raise MillsideError(
            f"the Python package {error.name} is missing. `millside pack` includes it for a line that needs "
            f"it; elsewhere: pip install {wanted}"
        ) from None
    except Exception as error:  # each driver has errors of its own
        raise MillsideError(without_password(_words(getattr(error, "orig", None) or error))) from None


def _words(error: object) -> str:
    """On one line. Oracle gives the cause on its second line, and pymssql as bytes in nested tuples."""
    if isinstance(error, tuple):
        text = ": ".join(map(_words, error))
    elif isinstance(error, Exception) and str(error).startswith("("):
        text = _words(error.args)
    else:
        text = error.decode(errors="replace") if isinstance(error, bytes) else str(error)
    return " ".join(text.split())[:_LONGEST_ERROR]

"""Reads a plant's database through SQLAlchemy, which is imported only here and only when it is used."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from millside.errors import MillsideError

# libpq notices within seconds that a link has died without a word, where the system would take hours.
_LIBPQ = {"connect_timeout": 5, "tcp_user_timeout": 10_000, "keepalives_idle": 5, "keepalives_interval": 2}
# The start of a URL -> the package with its driver, and the options that limit its waiting.
DRIVERS: dict[str, tuple[str, dict[str, int]]] = {
    "sqlite": ("", {"timeout": 5}),
    "postgresql": ("psycopg[binary]", _LIBPQ),
    "postgresql+psycopg": ("psycopg[binary]", _LIBPQ),
    "postgresql+psycopg2": ("psycopg2-binary", _LIBPQ),
    "mssql+pymssql": ("pymssql", {"login_timeout": 5}),
    "mysql+pymysql": ("pymysql", {"connect_timeout": 5}),
    "mariadb+pymysql": ("pymysql", {"connect_timeout": 5}),
    "oracle+oracledb": ("oracledb", {"tcp_connect_timeout": 5}),
}


def without_password(url: str) -> str:
    url = re.sub(r"(//[^:/@]*):.*@", r"\1@", url)
    return re.sub(r"(?i)(password|pwd)(=|%3D)[^&]*", r"\1=...", url)


def packages_for(url: str) -> list[str]:
    """What must be installed to reach this database, as far as that is known."""
    driver, _ = DRIVERS.get(url.partition(":")[0], ("", {}))
    return ["sqlalchemy", driver] if driver else ["sqlalchemy"]


class Database:
    """It never commits. An SQLite file is opened read-only, and its path is relative to `folder`."""

    def __init__(self, url: str, folder: Path, password: str | None = None) -> None:
        _, limits = DRIVERS.get(url.partition(":")[0], ("", {}))
        with _explained(url):
            import sqlalchemy

            address = sqlalchemy.make_url(url).set(password=password)
            options = {"pool_pre_ping": True, "connect_args": limits}
            if address.get_backend_name() == "sqlite":
                file = (folder / (address.database or "")).absolute()
                address = address.set(database=file.as_uri(), query={"mode": "ro", "uri": "true"})
                options["poolclass"] = sqlalchemy.NullPool  # the plant may replace the file at any time
            self._engine = sqlalchemy.create_engine(address, **options)
        self._url = url

    @contextmanager
    def select(
        self, query: str, values: Mapping[str, object]
    ) -> Iterator[tuple[list[str], Iterable[Sequence[object]]]]:
        """The columns' names and the rows. `values` are bound to the query's `:names`."""
        import sqlalchemy

        with (
            _explained(self._url),
            self._engine.connect() as connection,
            connection.execute(sqlalchemy.text(query), dict(values)) as result,
        ):
            yield list(result.keys()), result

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
        cause = str(getattr(error, "orig", None) or error).strip().partition("\n")[0]
        raise MillsideError(without_password(cause)) from None

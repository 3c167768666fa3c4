"""The named users of the web page and the OPC UA server. The file is read anew each time it is needed."""

import hashlib
import hmac
import re
import secrets
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import BaseModel, ValidationError

from millside.errors import MillsideError
from millside.system.files import locked, make_folder, write_atomically
from millside.text import find_name, name_key

FORMAT = 1
RIGHTS = {"fallback": "switch the fallback", "reset": "reset a latch or settle a shift"}
PASSWORD_LENGTHS = range(8, 129)


def _stretch(password: str, salt: str) -> str:
    typed = unicodedata.normalize("NFKC", password).encode(errors="replace")
    return hashlib.scrypt(typed, salt=salt.encode(), n=1 << 13, r=8, p=10).hex()  # OWASP's setting for 8 MB


class User(BaseModel, frozen=True):
    name: str
    rights: tuple[str, ...]
    salt: str
    scrypt: str

    def has_password(self, password: str) -> bool:
        return hmac.compare_digest(_stretch(password, self.salt), self.scrypt)


class _Versioned(BaseModel):
    format: int = FORMAT


class _File(_Versioned):
    users: list[User]


class Users:
    def __init__(self, state_dir: Path) -> None:
        self.path = state_dir / "users" / "users.json"  # the agent holds the lock on the folder above

    def read(self) -> dict[str, User]:
        try:
            text = self.path.read_bytes()
            if (version := _Versioned.model_validate_json(text).format) > FORMAT:
                raise MillsideError(f"{self.path} has format {version}, from a later Millside than this one")
            return {user.name: user for user in _File.model_validate_json(text).users}
        except FileNotFoundError:
            return {}
        except ValidationError:
            raise MillsideError(f"{self.path} is damaged: delete it, and add the users again") from None

    def find(self, name: str) -> User | None:
        """A touch keyboard adds capitals and spaces of its own."""
        users = self.read()
        stored = find_name(name, users)
        return users[stored] if stored else None

    def add(self, name: str, password: str, rights: Iterable[str] = (), *, replace: bool = False) -> User:
        name = find_name(name, self.read()) or name_key(name)
        salt = secrets.token_hex(16)
        if not re.fullmatch(r"\w[\w.@-]{0,63}", name):
            raise MillsideError(f"{name!r} must be a short name of letters, digits, _ . @ and -")
        if len(password) not in PASSWORD_LENGTHS:
            raise MillsideError(f"a password has {PASSWORD_LENGTHS[0]} to {PASSWORD_LENGTHS[-1]} characters")
        user = User(name=name, rights=tuple(sorted(set(rights))), salt=salt, scrypt=_stretch(password, salt))
        with self._editing() as users:
            if name in users and not replace:
                raise MillsideError(f"{name} exists already; --replace sets a new password and new rights")
            users[name] = user
        return user

    def remove(self, name: str) -> None:
        with self._editing() as users:
            stored = find_name(name, users)
            if stored is None:
                raise MillsideError(f"there is no user {name!r}")
            del users[stored]

    @contextmanager
    def _editing(self) -> Iterator[dict[str, User]]:
        make_folder(self.path.parent)
        with locked(self.path.parent):
            users = self.read()
            yield users
            text = _File(users=[users[name] for name in sorted(users)]).model_dump_json(indent=2)
            write_atomically(self.path, text.encode(), 0o600)

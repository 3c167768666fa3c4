"""A second copy of the switches, beside the journal. It shows when the journal was lost or restored."""

from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from millside.core.faults import Fault
from millside.core.records import AGENT, Switch
from millside.core.state import LATCHES, asking
from millside.core.trust import VERDICTS
from millside.system.files import birth_time, replacing, sync_folder

SWITCHES_FILE = "switches.json"
TRACES_OF_A_RUN = ("bundles", "status.sock", "damaged-*")


@dataclass
class SwitchCopy:
    born: int  # when its own file was made. A copy of the file, as from a backup, is younger
    last_id: int
    switches: dict[str, Switch]


_CODEC = TypeAdapter(SwitchCopy)


def write_copy(state_dir: Path, last_id: int, switches: dict[str, Switch]) -> None:
    with replacing(state_dir / SWITCHES_FILE) as file:
        file.write(_CODEC.dump_json(SwitchCopy(birth_time(Path(file.name)), last_id, switches)))
    sync_folder(state_dir)


def repairs(state_dir: Path, last_id: int, switches: dict[str, Switch], had_copy: bool) -> list[Switch]:
    """Nothing, if the journal can be believed. Otherwise the latch, and the switches as the copy has them."""
    path = state_dir / SWITCHES_FILE
    try:
        copy = _CODEC.validate_json(path.read_bytes())
    except (FileNotFoundError, ValidationError):
        if had_copy or path.exists():
            return [_latch(f"{SWITCHES_FILE} is missing or damaged")]
        has_run = any(any(state_dir.glob(name)) for name in TRACES_OF_A_RUN)
        return [_latch("the journal was missing or empty")] if has_run and not last_id else []
    if last_id < copy.last_id or switches != copy.switches:
        latch = _latch("the journal was lost, damaged or restored from a backup")
    elif copy.born != birth_time(path):
        latch = _latch("the state folder was copied or restored from a backup")
    else:
        return []
    # Whatever holds the model back stays on, as either of the two files may be the older one.
    kept_on = {ask.name for ask in asking(switches).values()} | {fault.key for fault in (*LATCHES, *VERDICTS)}
    ended = sorted(switches.keys() - copy.switches.keys() - kept_on)
    lost = [switch for name, switch in copy.switches.items() if switches.get(name) != switch]
    return [*lost, *(Switch(name, False, AGENT, latch.why) for name in ended), latch]


def _latch(why: str) -> Switch:
    return Switch(Fault.SWITCHES_LOST.key, True, AGENT, why)

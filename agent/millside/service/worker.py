"""The model's process: `python -m millside.service.worker BUNDLE STATE_DIR [TRUSTED_KEY ...]`.

It prints one line of JSON, then answers each row of doubles on its input with one double.
"""

import json
import signal
import struct
import sys
from pathlib import Path

import numpy as np

from millside.bundle.runtime import load_without_root
from millside.errors import MillsideError
from millside.system.processes import bind_to_parent


def main() -> None:
    bind_to_parent()
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # the agent may have gone before that
    path, state_dir, *trusted_keys = map(Path, sys.argv[1:])
    try:
        bundle = load_without_root(path, trusted_keys, state_dir)
    except (MillsideError, OSError) as error:
        print(json.dumps({"error": str(error)}), flush=True)
        return
    bind_to_parent()  # again, as a change of user undoes it
    print(json.dumps({"id": bundle.id, "card": bundle.card.model_dump(mode="json")}), flush=True)
    size = 8 * len(bundle.inputs)
    while len(row := sys.stdin.buffer.read(size)) == size:
        sys.stdout.buffer.write(struct.pack("d", bundle.predict(np.frombuffer(row)[None])[0]))
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()

"""The model's process: `python -m millside.service.worker BUNDLE STATE_DIR [TRUSTED_KEY ...]`.

It prints one line of JSON, and reads the correction's rules. Then each message is a table of coils to learn
from, or a row of inputs with its product's number, which it answers with a line of JSON. Only the agent's
messages are pickled: this process runs a bundle's native code, so the agent must not unpickle what it says.
"""

import json
import pickle
import signal
import sys
from contextlib import suppress
from pathlib import Path

from millside.bundle.runtime import load_without_root
from millside.correction.model import CorrectedModel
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
    with suppress(EOFError):  # the agent has gone
        model = CorrectedModel(bundle.card, bundle.predict_one, pickle.load(sys.stdin.buffer))
        while True:
            match pickle.load(sys.stdin.buffer):
                case bytes() as table:
                    model.learn(table)
                case row, product:
                    answer, correction = model.answer(row, product)
                    print(json.dumps([answer, vars(correction)]), flush=True)


if __name__ == "__main__":
    main()

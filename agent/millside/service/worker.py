"""The model's process: `python -m millside.service.worker BUNDLE STATE_DIR [TRUSTED_KEY ...]`.

It prints one line of JSON, and reads one with the correction's rules. Then each message is a header and so
many bytes of doubles: a table of coils to learn from, or a product's number and a row of inputs. It answers
those with a line of JSON.
"""

import json
import signal
import sys
from array import array
from pathlib import Path

from millside.bundle.runtime import load_without_root
from millside.core.correction import MESSAGE_HEADER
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
    messages = sys.stdin.buffer
    if not (settings := messages.readline()):
        return
    model = CorrectedModel(bundle.card, lambda row: float(bundle.predict([row])[0]), json.loads(settings))
    while header := messages.read(MESSAGE_HEADER.size):
        is_table, size = MESSAGE_HEADER.unpack(header)
        if is_table:
            model.learn(messages.read(size))
            continue
        product, *row = array("d", messages.read(size))
        answer, correction = model.answer(row, product)
        print(json.dumps([answer, vars(correction)]), flush=True)


if __name__ == "__main__":
    main()

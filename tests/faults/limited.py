"""Runs `python -P -m proxy ...` with other limits and a cap on memory: limited.py JSON COMMAND..."""

import json
import resource
import runpy
import sys

from proxy import limits

if __name__ == "__main__":
    cap_bytes, changed = json.loads(sys.argv[1])
    resource.setrlimit(resource.RLIMIT_DATA, (cap_bytes, cap_bytes))
    for name, value in changed.items():
        assert hasattr(limits, name), name
        setattr(limits, name, value)
    del sys.argv[1 : sys.argv.index("serve")]
    runpy.run_module("proxy", run_name="__main__")

"""The work of each step, a subpackage a stage."""

import os

# The libraries read these when they are first imported. PRISM works on patient data, so nothing phones home.
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
for _name, _value in {
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    "TRANSFORMERS_VERBOSITY": "error",
    "TOKENIZERS_PARALLELISM": "false",
    "OMP_WAIT_POLICY": "PASSIVE",  # spinning threads make a run many times slower when another program wants a core
}.items():
    os.environ.setdefault(_name, _value)

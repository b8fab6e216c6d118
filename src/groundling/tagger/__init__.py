"""The embedded engine: text -> tokens -> network -> spans and evidence."""

import os

# Both libraries report usage unless this is set before they are imported. Importing groundling runs this.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

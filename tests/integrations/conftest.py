import os

# The frameworks' own reporting and look-ups stay off.
os.environ |= dict.fromkeys(
    (
        "DEEPEVAL_TELEMETRY_OPT_OUT",
        "PROMPTFOO_DISABLE_TELEMETRY",
        "PROMPTFOO_DISABLE_UPDATE",
        "PROMPTFOO_DISABLE_REMOTE_GENERATION",
    ),
    "1",
)
os.environ |= {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "RAY_USAGE_STATS_ENABLED": "0"}

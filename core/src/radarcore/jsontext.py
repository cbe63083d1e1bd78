from typing import Any

import pydantic_core


def to_json(value: Any) -> str:
    """Strict JSON: arrays become lists, paths become text, and NaN becomes null."""
    return pydantic_core.to_json(value, indent=2, inf_nan_mode="null", fallback=lambda v: v.tolist()).decode()

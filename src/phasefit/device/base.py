from typing import Any

Gpu = Any

from .presets import condition as condition
from .presets import conditioner as conditioner
from .scan_filter import ScanFilter as ScanFilter
from .viewer import view as view

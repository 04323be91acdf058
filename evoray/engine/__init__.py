"""Running any method: its services, its budget, its final test and its result. A method builds on these names."""

from evoray.data.dataset import Sets
from evoray.engine.archive import Archive
from evoray.engine.context import Context
from evoray.engine.data_sets import read_sets
from evoray.engine.definition import Definition, Hosting
from evoray.engine.evolution import Evolution, Stage
from evoray.engine.forecast import MARGIN, Forecast, Workload
from evoray.engine.memory_estimate import (
    USER_CODE,
    MemoryNeed,
    batch_memory,
    model_memory,
    parameter_memory,
    task_memory,
)
from evoray.engine.services import Host, Services
from evoray.report.progress import Progress
from evoray.report.view import Column, Unit, View

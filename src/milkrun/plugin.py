"""All that a package needs to add a kind of task, warehouse, stage, channel, rule or format.

See docs/how-to/extending.md.

These names stay when milkrun's own modules move. None of them imports a driver or Arrow.
"""

from milkrun.config.environment import Environment
from milkrun.config.model.base import (
    Addresses,
    ChannelName,
    Expression,
    Model,
    PathTemplate,
    Problems,
    Query,
    Script,
    SecretTemplate,
    StageName,
    TableRead,
    TableWritten,
    Template,
    WarehouseName,
    default,
)
from milkrun.config.model.channels import ChannelSettings
from milkrun.config.model.stages import StageSettings
from milkrun.config.model.warehouses import WarehouseSettings
from milkrun.config.templates.render import render_with_variables
from milkrun.core.errors import MilkrunError
from milkrun.core.kinds import ChannelKind, FormatKind, RuleKind, StageKind, TaskKind, WarehouseKind
from milkrun.core.units import ByteSize, Duration
from milkrun.core.variables import expand, expand_secret
from milkrun.core.waiting import Waiting
from milkrun.delivery.channels.base import Channel, ChannelDown, Outcome
from milkrun.delivery.channels.singly import SinglyChannel
from milkrun.delivery.message import Address, Message
from milkrun.stages.base import Stage, StageFile
from milkrun.stages.folder import FolderStage
from milkrun.tasks.check.rules.base import CheckContext, Expectation, Failures, Finding
from milkrun.tasks.context import TaskContext, TaskResult
from milkrun.tasks.report.writers.base import Format, LineFile, SheetWriter
from milkrun.warehouses.base import Warehouse
from milkrun.warehouses.dialect import Dialect
from milkrun.warehouses.sources import WarehouseSource

__all__ = [
    "Address", "Addresses", "ByteSize", "Channel", "ChannelDown", "ChannelKind", "ChannelName", "ChannelSettings",
    "CheckContext", "Dialect", "Duration", "Environment", "Expectation", "Expression", "Failures", "Finding",
    "FolderStage", "Format", "FormatKind", "LineFile", "Message", "MilkrunError", "Model", "Outcome", "PathTemplate",
    "Problems", "Query", "RuleKind", "Script", "SecretTemplate", "SheetWriter", "SinglyChannel", "Stage", "StageFile",
    "StageKind", "StageName", "StageSettings", "TableRead", "TableWritten", "TaskContext", "TaskKind", "TaskResult",
    "Template", "Waiting", "Warehouse", "WarehouseKind", "WarehouseName", "WarehouseSettings", "WarehouseSource",
    "default", "expand", "expand_secret", "render_with_variables",
]  # fmt: skip

"""The built-in kinds of task, warehouse, stage, channel, rule and report format.

To add one, define it in a file of its own and give it a line here, such as `"dbt": "milkrun.tasks.dbt:KIND"`.
Nothing that this file names is imported until a project uses it. See docs/how-to/extending.md.
"""

from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar

from milkrun.core.registry import Lazy, Registry

# TaskContext and TaskResult, which are in a higher layer.
Context = TypeVar("Context")
Result = TypeVar("Result")


class TaskKind(NamedTuple, Generic[Context, Result]):
    run: Callable[[Context], Result]
    # The type of the value under its key, unless `Task` declares that key. `run` finds it in `context.task.settings`.
    settings: Any = None
    # All the tables that it reads and writes show in its keys. Otherwise it may touch anything.
    transparent: bool = False
    # Safe to run again after it was cut off. For `sql` the parser decides.
    repeatable: bool = False
    # It mostly waits, so it takes no place among the working tasks, and counts its own timeout.
    sleeps: bool = False
    # `validate` refuses it in an environment that has no warehouse for it.
    needs_warehouse: bool = True


class WarehouseKind(NamedTuple):
    # Takes the settings and the project's folder, and returns a WarehouseSource.
    open: Callable[[Any, Any], Any]
    settings: Any


class StageKind(NamedTuple):
    # Takes the settings and the Environment, and returns a Stage.
    open: Callable[[Any, Any], Any]
    settings: Any


class ChannelKind(NamedTuple):
    # Takes the settings and the Environment, and returns a Channel.
    open: Callable[[Any, Any], Any]
    settings: Any


class RuleKind(NamedTuple):
    # Takes the value under its key and the check under way, and yields each Expectation.
    plan: Callable[[Any, Any], Any]
    # The type of that value, unless `Rule` declares the key.
    settings: Any = None
    # It finds failing rows, so it takes `allow` and `into`.
    counts_rows: bool = True
    # It is about the check's `table`.
    needs_table: bool = True


class FormatKind(NamedTuple):
    # Takes the Report and a Setting, and returns a Format.
    open: Callable[[Any, Any], Any]
    # The class of its options, if it has any. They stand under the format's name, as those of `csv` do.
    settings: Any = None


TASKS: Registry[TaskKind[Any, Any]] = Registry(
    "task kind",
    "milkrun.tasks",
    TaskKind,
    {
        "wait": TaskKind(
            Lazy("milkrun.tasks.wait:run_wait"), transparent=True, repeatable=True, sleeps=True, needs_warehouse=False
        ),
        "load": TaskKind(Lazy("milkrun.tasks.load.discreet:run_load_discreetly"), transparent=True, repeatable=True),
        "sql": TaskKind(Lazy("milkrun.tasks.sql:run_sql"), transparent=True),
        "profile": TaskKind(Lazy("milkrun.tasks.profile.task:run_profile"), transparent=True, repeatable=True),
        "check": TaskKind(Lazy("milkrun.tasks.check.task:run_check"), transparent=True, repeatable=True),
        "report": TaskKind(Lazy("milkrun.tasks.report.task:run_report"), transparent=True, repeatable=True),
        "command": TaskKind(Lazy("milkrun.tasks.command:run_command"), needs_warehouse=False),
        "python": TaskKind(Lazy("milkrun.tasks.python.task:run_python"), needs_warehouse=False),
    },
)

WAREHOUSES = Registry(
    "warehouse type",
    "milkrun.warehouses",
    WarehouseKind,
    {
        "duckdb": WarehouseKind(
            Lazy("milkrun.warehouses.duckdb.source:DuckDBSource", "duckdb", "a duckdb warehouse"),
            Lazy("milkrun.config.model.warehouses:DuckDBSettings"),
        ),
        "postgres": WarehouseKind(
            Lazy("milkrun.warehouses.postgres.source:PostgresSource", "postgres", "a postgres warehouse"),
            Lazy("milkrun.config.model.warehouses:PostgresSettings"),
        ),
        "snowflake": WarehouseKind(
            Lazy("milkrun.warehouses.snowflake.source:SnowflakeSource", "snowflake", "a snowflake warehouse"),
            Lazy("milkrun.config.model.snowflake:SnowflakeSettings"),
        ),
        "bigquery": WarehouseKind(
            Lazy("milkrun.warehouses.bigquery.source:BigQuerySource", "bigquery", "a bigquery warehouse"),
            Lazy("milkrun.config.model.bigquery:BigQuerySettings"),
        ),
        "mysql": WarehouseKind(
            Lazy("milkrun.warehouses.mysql.source:MySQLSource", "mysql", "a mysql database"),
            Lazy("milkrun.config.model.warehouses:MySQLSettings"),
        ),
        "sqlalchemy": WarehouseKind(
            Lazy("milkrun.warehouses.sqlalchemy.source:SQLAlchemySource", "sqlalchemy", "a sqlalchemy database"),
            Lazy("milkrun.config.model.warehouses:SQLAlchemySettings"),
        ),
    },
)

_STANDARD_STAGE = Lazy("milkrun.config.model.stages:StandardStageSettings")
_MAILBOX = StageKind(
    Lazy("milkrun.stages.imap:ImapStage", "imap", "a mailbox"), Lazy("milkrun.config.model.inboxes:MailboxSettings")
)
_WEB_SERVER = StageKind(Lazy("milkrun.stages.web:WebStage"), Lazy("milkrun.config.model.inboxes:WebSettings"))

# By the scheme of the URL. A folder and a Snowflake @stage have none.
STAGES = Registry(
    "stage scheme",
    "milkrun.stages",
    StageKind,
    {
        "s3": StageKind(Lazy("milkrun.stages.s3:S3Stage", "s3", "a stage on s3://"), _STANDARD_STAGE),
        "gs": StageKind(Lazy("milkrun.stages.gcs:GcsStage", "gcs", "a stage on gs://"), _STANDARD_STAGE),
        "az": StageKind(Lazy("milkrun.stages.azure:AzureStage", "azure", "a stage on az://"), _STANDARD_STAGE),
        "sftp": StageKind(Lazy("milkrun.stages.sftp:SftpStage", "sftp", "a stage on sftp://"), _STANDARD_STAGE),
        "imaps": _MAILBOX,
        "imap": _MAILBOX,
        "https": _WEB_SERVER,
        "http": _WEB_SERVER,
    },
)

CHANNELS = Registry(
    "channel type",
    "milkrun.channels",
    ChannelKind,
    {
        "outbox": ChannelKind(
            Lazy("milkrun.delivery.channels.outbox:OutboxChannel"), Lazy("milkrun.config.model.channels:OutboxSettings")
        ),
        "smtp": ChannelKind(
            Lazy("milkrun.delivery.channels.smtp:SmtpChannel"), Lazy("milkrun.config.model.channels:SmtpSettings")
        ),
        "ses": ChannelKind(
            Lazy("milkrun.delivery.channels.ses:SesChannel"), Lazy("milkrun.config.model.channels:SesSettings")
        ),
        "slack": ChannelKind(
            Lazy("milkrun.delivery.channels.slack:SlackChannel"), Lazy("milkrun.config.model.channels:SlackSettings")
        ),
        "webhook": ChannelKind(
            Lazy("milkrun.delivery.channels.webhook:WebhookChannel"),
            Lazy("milkrun.config.model.channels:WebhookSettings"),
        ),
        "apprise": ChannelKind(
            Lazy("milkrun.delivery.channels.apprise:AppriseChannel"),
            Lazy("milkrun.config.model.channels:AppriseSettings"),
        ),
    },
)

RULES = Registry(
    "rule",
    "milkrun.rules",
    RuleKind,
    {
        "not_null": RuleKind(Lazy("milkrun.tasks.check.rules.not_null:not_null")),
        "unique": RuleKind(Lazy("milkrun.tasks.check.rules.unique:unique")),
        "row_count": RuleKind(Lazy("milkrun.tasks.check.rules.row_count:row_count"), counts_rows=False),
        "range": RuleKind(Lazy("milkrun.tasks.check.rules.value_range:value_range")),
        "accepted_values": RuleKind(Lazy("milkrun.tasks.check.rules.accepted_values:accepted_values")),
        "pattern": RuleKind(Lazy("milkrun.tasks.check.rules.pattern:pattern")),
        "references": RuleKind(Lazy("milkrun.tasks.check.rules.references:references")),
        "freshness": RuleKind(Lazy("milkrun.tasks.check.rules.freshness:freshness"), counts_rows=False),
        "reconcile": RuleKind(Lazy("milkrun.tasks.check.rules.reconcile:reconcile"), needs_table=False),
        "sql": RuleKind(Lazy("milkrun.tasks.check.rules.sql:sql"), needs_table=False),
        "anomaly": RuleKind(Lazy("milkrun.tasks.check.rules.anomaly:anomaly"), counts_rows=False),
        "schema": RuleKind(Lazy("milkrun.tasks.check.rules.schema:schema"), counts_rows=False),
    },
)

# By the ending of the file.
FORMATS = Registry(
    "report format",
    "milkrun.formats",
    FormatKind,
    {
        "csv": FormatKind(Lazy("milkrun.tasks.report.writers.csv:CsvFormat")),
        "xlsx": FormatKind(Lazy("milkrun.tasks.report.writers.xlsx:XlsxFormat")),
        "parquet": FormatKind(Lazy("milkrun.tasks.report.writers.parquet:ParquetFormat")),
        "pdf": FormatKind(Lazy("milkrun.tasks.report.writers.pdf.format:PdfFormat", "pdf", "the format pdf")),
    },
)

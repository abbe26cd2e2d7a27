"""Plants secrets in settings, and looks for them in all that milkrun prints and keeps."""

import base64
import re
from email import message_from_bytes, policy

import duckdb
import msgspec.inspect

from milkrun.config.model.inboxes import MailboxSettings, WebSettings
from milkrun.config.model.stages import StandardStageSettings
from milkrun.core.kinds import CHANNELS, WAREHOUSES

# Each kind of quoting changes some of these: URLs, forms, JSON, HTML, SQL, repr and shells.
ODD = " +&=%2C\"'<\\~"
_MARK = re.compile(r"zq(\d{4})x", re.IGNORECASE)
# Anything longer is an echo of a whole mail, whose addresses belong there.
_LOGIN_IN_BASE64 = r"(?<![A-Za-z0-9+/])[A-Za-z0-9+/]{20,300}(?![A-Za-z0-9+/])"


def text_settings():
    """Every key of a warehouse, stage or channel that takes text, as ("channels.smtp", "oauth.token")."""

    def choices(kind):
        kind = getattr(kind, "type", kind)
        return [each for one in kind.types for each in choices(one)] if hasattr(kind, "types") else [kind]

    def keys(model):
        for field in model.fields:
            for kind in choices(field.type):
                if isinstance(kind, msgspec.inspect.StructType):
                    yield from (f"{field.encode_name}.{key}" for key in keys(kind))
                elif isinstance(kind, msgspec.inspect.StrType):
                    yield field.encode_name
                elif isinstance(kind, msgspec.inspect.DictType):
                    yield f"{field.encode_name}.any"
                elif isinstance(kind, msgspec.inspect.ListType):
                    yield field.encode_name

    models = {"stages": StandardStageSettings, "stages.imap": MailboxSettings, "stages.http": WebSettings} | {
        f"{section}.{name}": registry.get(name).settings.load()
        for section, registry in (("warehouses", WAREHOUSES), ("channels", CHANNELS))
        for name in registry.built_in
    }
    return [(name, key) for name, model in models.items() for key in keys(msgspec.inspect.type_info(model))]


class Secrets:
    """A secret starts and ends with a mark of letters and digits, which no quoting changes, and so gives it away."""

    def __init__(self):
        self.variables, self._places = {}, []

    def new(self, place, middle="-"):
        self._places.append(place)
        mark = f"Zq{len(self._places) - 1:04}x"
        return f"{mark}{mark}{middle}{mark}"

    def variable(self, value):
        name = f"PLANTED_{len(self.variables)}"
        self.variables[name] = value
        return f"${{{name}}}"

    def found_in(self, texts):
        """{the secret's place: where it showed, and amid what}. Base64 is decoded, since logins travel in it."""
        found = {}
        for where, text in texts.items():
            for form in (text, *map(_decoded, set(re.findall(_LOGIN_IN_BASE64, text)))):
                for mark in _MARK.finditer(form):
                    if int(mark[1]) < len(self._places):
                        amid = form[max(0, mark.start() - 90) : mark.end() + 50]
                        found.setdefault(
                            self._places[int(mark[1])], f"{where}{' as base64' * (form != text)}: {amid!r}"
                        )
        return found


def _decoded(word):
    return base64.b64decode(word[: len(word) // 4 * 4]).decode("latin-1")


def all_that_is_kept(root):
    """The name and text of each file that milkrun wrote: mails decoded, and databases row by row."""
    texts = {}
    for path in root.rglob("*"):
        name = path.relative_to(root).as_posix()
        if not path.is_file() or name.startswith(("milkrun.yml", "pipelines/")):
            continue
        if path.suffix == ".eml":
            parts = list(message_from_bytes(path.read_bytes(), policy=policy.default).walk())
            bodies = [part.get_content() for part in parts if part.get_content_maintype() == "text"]
            texts[name] = "\n".join([*(str(value) for part in parts for value in part.values()), *bodies])
        elif path.suffix == ".duckdb":
            with duckdb.connect(path, read_only=True) as warehouse:
                for schema, table in warehouse.sql("select schema_name, table_name from duckdb_tables()").fetchall():
                    # A file's location is its identity, so the ledger holds a stage's URL with its variables filled in.
                    columns = "* exclude (location)" if (schema, table) == ("milkrun", "loads") else "*"
                    query = f'select t::text from (select {columns} from "{path.stem}"."{schema}"."{table}") t'
                    rows = warehouse.sql(query).fetchall()
                    texts[f"{name} {schema}.{table}"] = str(rows)
        else:
            texts[name] = path.read_bytes().decode("latin-1")
    return texts

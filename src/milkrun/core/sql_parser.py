"""Works out a statement's `Effects` with sqlglot. Slow to import: go through `sql_analyzer.Analyzer`."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from contextvars import ContextVar
from itertools import pairwise

from sqlglot import Dialect, exp
from sqlglot.tokenizer_core import Token, TokenType

from milkrun.core.sql_conditions import conjuncts, is_bounded, is_upper_limit, truth
from milkrun.core.sql_effects import Effects, Name
from milkrun.core.sql_reads import is_deduplicated, is_read_whole, numbers_new_rows
from milkrun.core.sqltext import MASKED_TEXT, DialectName, code_only, looks_like_file, words

LONGEST_STATEMENT = 300_000  # Characters. sqlglot needs about a second for these.
# Some nested brackets make sqlglot backtrack without end. It counts the nodes that it throws away too.
_MOST_NODES_PER_TOKEN = 20

_HARMLESS_STATEMENTS = frozenset([
    "abort", "analyze", "checkpoint", "comment", "commit", "desc", "describe", "force", "grant", "install", "list",
    "load", "lock", "ls", "put", "reindex", "release", "remove", "revoke", "rollback", "savepoint", "show", "unset",
    "vacuum",
])  # fmt: skip
_TRANSACTION_WORDS = frozenset([
    "begin", "start", "end", "transaction", "work", "isolation", "level", "serializable", "repeatable", "read",
    "committed", "uncommitted", "write", "only", "not", "deferrable",
])  # fmt: skip
_OBJECTS_WITHOUT_ROWS = frozenset([
    "domain", "extension", "file", "function", "index", "macro", "procedure", "role", "secret", "sequence", "stage",
    "type",
])  # fmt: skip
_OBJECTS = _OBJECTS_WITHOUT_ROWS | {"database", "schema", "session", "table", "view"}
_SETTINGS_THAT_MOVE_NAMES = frozenset(["search_path", "schema", "role", "authorization", "dataset_id", "all"])
# Built-in table functions that sqlglot has no class for. Any other may be the user's own, and read any table.
_BUILT_IN_FUNCTIONS = frozenset([
    "delta_scan", "generate_series", "generate_subscripts", "generator", "glob", "iceberg_metadata", "iceberg_scan",
    "iceberg_snapshots", "parquet_file_metadata", "parquet_kv_metadata", "parquet_metadata", "parquet_scan",
    "parquet_schema", "range", "read_avro", "read_blob", "read_csv", "read_csv_auto", "read_json", "read_json_auto",
    "read_json_objects", "read_json_objects_auto", "read_ndjson", "read_ndjson_auto", "read_ndjson_objects",
    "read_parquet", "read_text", "read_xlsx", "regexp_matches", "regexp_split_to_table", "repeat", "repeat_row",
    "sniff_csv", "split_to_table", "st_read", "string_to_table", "strtok_split_to_table", "unnest",
    *(
        f"{kind}_{name}"
        for kind in ("json", "jsonb")
        for name in (
            "array_elements", "array_elements_text", "each", "each_text", "object_keys", "path_query",
            "populate_record", "populate_recordset", "to_record", "to_recordset", "tree",
        )
    ),
])  # fmt: skip
_SYSTEM_PREFIXES = ("duckdb_", "pragma_", "pg_")

_parsing = ContextVar("parsing", default=False)
logging.getLogger("sqlglot").addFilter(lambda record: not _parsing.get())


def _grammar(dialect: DialectName) -> Dialect:
    return Dialect.get_or_raise(None if dialect == "ansi" else dialect)


def parse(statement: str, dialect: DialectName) -> exp.Expr:
    """Raises whatever sqlglot does, which on odd input includes AttributeError and RecursionError."""
    if len(statement) > LONGEST_STATEMENT:
        raise ValueError("the statement is too long")
    grammar = _grammar(dialect)
    quiet = _parsing.set(True)
    try:
        tokens = _readable_create(grammar.tokenize(statement))
        (tree,) = filter(None, grammar.parser(max_nodes=_MOST_NODES_PER_TOKEN * len(tokens)).parse(tokens, statement))
        return tree
    finally:
        _parsing.reset(quiet)


def _readable_create(tokens: list[Token]) -> list[Token]:
    """Two common forms of CREATE TABLE that sqlglot does not read: ON COMMIT DROP, and AS PIVOT without brackets."""
    kinds = [token.token_type for token in tokens]
    for at in range(len(kinds) if kinds[0] == TokenType.CREATE else 0):
        match kinds[at : at + 3]:
            case [TokenType.ON, TokenType.COMMIT, TokenType.DROP]:
                return tokens[:at] + tokens[at + 3 :]
            case [TokenType.ALIAS, TokenType.PIVOT | TokenType.UNPIVOT, _]:
                query = tokens[at + 1 :]
                return [*tokens[: at + 1], Token(TokenType.L_PAREN, "("), *query, Token(TokenType.R_PAREN, ")")]
            case [TokenType.ALIAS, *_]:
                break
    return tokens


def analyze(statement: str, dialect: DialectName) -> Effects:
    """Takes the text that `without_literals` gives."""
    code = words(statement, dialect)
    if _touches_no_table(code, dialect):
        return Effects()
    moves_names = code[0] in ("set", "reset") and _SETTINGS_THAT_MOVE_NAMES.intersection(code[1:3])
    if moves_names or code[:3] == ["copy", "from", "database"]:
        return Effects(unknown=True)
    try:
        tree = parse(statement, dialect)
        if isinstance(tree, _STATEMENTS):
            return _TreeReader(dialect, code).read(tree)
    except Exception:
        pass
    return _from_tokens(statement, code, dialect)


def _touches_no_table(code: list[str], dialect: DialectName) -> bool:
    """Such statements have many forms that sqlglot does not read, and their first words say enough."""
    match code:
        case []:
            return True
        case ["load", "data", *_]:
            return False
        case ["begin" | "start" | "end", *_]:
            # Where there are scripting blocks, END closes one.
            return _TRANSACTION_WORDS.issuperset(code) and (code[0] != "end" or dialect in ("duckdb", "postgres"))
        case ["explain", *rest]:
            return "analyze" not in rest and "analyse" not in rest
        case ["set" | "reset" | "declare", *rest]:
            return not _SETTINGS_THAT_MOVE_NAMES.intersection(rest[:2]) and "from" not in rest
        case ["create" | "drop" | "alter" as verb, *rest]:
            kind = next((word for word in rest[:5] if word in _OBJECTS), None)
            if kind in ("schema", "database"):
                return verb == "create" and "replace" not in rest and "clone" not in rest
            if kind == "session":
                return "search_path" not in rest
            # A macro that holds a query reads its tables wherever it is called.
            return kind in _OBJECTS_WITHOUT_ROWS and "cascade" not in rest and not {"select", "from"} <= set(rest)
    return code[0] in _HARMLESS_STATEMENTS


_STATEMENTS = (
    *(exp.Query, exp.Values, exp.Pivot, exp.Summarize, exp.Set, exp.Declare),
    *(exp.Insert, exp.MultitableInserts, exp.Copy, exp.Merge, exp.Update, exp.Delete, exp.TruncateTable),
    *(exp.Create, exp.Drop, exp.Alter),
)
# The tables named in these give their shape, not their rows.
_DEFINITIONS = (exp.Reference, exp.LikeProperty)


class _TreeReader:
    def __init__(self, dialect: DialectName, code: list[str]) -> None:
        self._dialect = dialect
        self._code = code  # For the words that sqlglot leaves out of its tree.
        self._names: defaultdict[str, dict[Name, None]] = defaultdict(dict)
        self._targets: set[int] = set()
        self._delete_bounds: list[bool] = []
        self._trims = True
        self._unknown = False

    def read(self, tree: exp.Expr) -> Effects:
        for node, ctes in _walk(tree):
            self._visit(node, ctes)
        if self._dialect == "postgres" and isinstance(tree, exp.Select):
            # `SELECT refresh_marts()` and `SELECT refresh(id) FROM shops` are how Postgres calls a function for what
            # it changes. One that only gives a value from a table's rows is part of a column that has a name.
            columns = [each for each in tree.expressions if isinstance(each, exp.Anonymous | exp.Dot)]
            calls = (call for each in (columns if self._names else [tree]) for call in each.find_all(exp.Anonymous))
            self._unknown |= not all(map(_is_built_in, calls))
        bounded = bool(self._delete_bounds) and all(self._delete_bounds)
        return Effects(
            **{key: tuple(names) for key, names in self._names.items()},
            bounded=bounded,
            trims=bool(self._delete_bounds) and self._trims,
            unknown=self._unknown,
        )

    def _visit(self, node: exp.Expr, ctes: frozenset[str]) -> None:
        match node:
            case exp.Table() | exp.TableFromRows() | exp.Lateral():
                if id(node) not in self._targets:
                    self._source(node, ctes)
            case exp.Insert() | exp.Update() | exp.Delete() if isinstance(node.parent, exp.When):
                pass  # A clause of a MERGE.
            case exp.Insert():
                is_upsert = any(node.args.get(key) for key in ("conflict", "alternative", "ignore"))
                is_upsert &= not _may_lack_a_key(self._code, self._dialect)
                overwrites = node.args.get("overwrite") or self._code[:2] == ["insert", "overwrite"]
                self._write("replaces" if overwrites else "updates" if is_upsert else "appends", node.this)
            case exp.Update():
                self._write("updates", node.this)
            case exp.Merge():
                self._write("appends" if _merge_only_adds(node) else "updates", node.this)
            case exp.Delete():
                self._delete(node)
            case exp.TruncateTable():
                self._write("empties", *node.expressions)
                self._unknown |= str(node.args.get("option")).lower() == "cascade"
            case exp.Copy():
                self._copy(node)
            case exp.Into():
                self._write("replaces", node.this)
                if node.args.get("temporary"):
                    self._write("temporary", node.this)
            case exp.Create():
                self._create(node)
            case exp.Drop() if node.parent is None:
                self._drop(node)
            case exp.Alter():
                self._alter(node)
            case exp.Command():
                self._unknown = True

    def _source(self, node: exp.Expr, ctes: frozenset[str]) -> None:
        source = node.this
        if isinstance(node, exp.Table) and isinstance(source, exp.Identifier | exp.Dot):
            name = self._name(node)
            is_file = self._dialect == "duckdb" and looks_like_file(".".join(name))
            # In a name of two parts, `raw.json` is more likely a table.
            is_numbering = name in self._names.get("appends", ()) and numbers_new_rows(node)
            if name and not (is_numbering or (len(name) == 1 and (name[0] in ctes or is_file))):
                self._names["reads"][name] = None
                if is_read_whole(node):
                    self._names["reads_whole"][name] = None
                elif is_deduplicated(node):
                    self._names["deduplicates"][name] = None
        elif isinstance(source, exp.Anonymous):
            self._unknown |= not _is_built_in(source)
        elif isinstance(source, exp.DynamicIdentifier | exp.Literal | exp.Parameter | exp.Placeholder | exp.Dot):
            self._unknown |= not _is_stage(node)

    def _name(self, table: exp.Expr) -> Name:
        """Empty, and the statement unknown, if only the warehouse can tell which table is meant."""
        parts = table.parts if isinstance(table, exp.Table) else []
        name = tuple(part.name.lower() for part in parts)
        is_plain = parts and all(isinstance(part, exp.Identifier) for part in parts)
        if not is_plain or MASKED_TEXT in name or name[-1].endswith("*"):
            self._unknown = True
            return ()
        if len(name) == 2 and table.args.get("catalog"):
            return (name[0], "public", name[1])  # Snowflake's `database..table`.
        return name

    def _write(self, effect: str, *targets: exp.Expr) -> None:
        for target in targets:
            table = target.this if isinstance(target, exp.Schema) else target
            self._targets.add(id(table))
            if name := self._name(table):
                self._names[effect][name] = None

    def _delete(self, node: exp.Expr) -> None:
        where = node.args.get("where")
        conditions = [each for each in conjuncts(where.this) if truth(each) is not True] if where else []
        is_partial = bool(conditions or node.args.get("using"))
        self._write("deletes" if is_partial else "empties", node.this or node.args["tables"][0])
        if is_partial:
            self._trims &= bool(conditions) and all(map(is_upper_limit, conditions))
            self._delete_bounds.append(not node.args.get("using") and is_bounded(conditions))

    def _copy(self, node: exp.Expr) -> None:
        if not node.args.get("kind") or _is_stage(node.this):
            return  # From a table to a file.
        # https://docs.snowflake.com/en/sql-reference/sql/copy-into-table: a loaded file is skipped unless FORCE = TRUE.
        is_forced = any(
            each.name.lower() == "force" and truth(each.expression) is not False
            for each in node.args.get("params") or []
        )
        self._write("updates" if self._dialect == "snowflake" and not is_forced else "appends", node.this)

    def _create(self, node: exp.Create) -> None:
        properties = {type(each) for each in (node.args.get("properties") or exp.Properties()).expressions}
        if node.kind not in ("TABLE", "VIEW"):
            self._unknown = True
        elif node.kind == "VIEW" and exp.MaterializedProperty not in properties:
            self._write("views", node.this)
        elif self._code[:3] == ["create", "or", "alter"]:
            self._write("updates", node.this)  # It keeps its rows.
        elif not node.args.get("exists"):
            self._write("replaces", node.this)
        elif node.expression or node.args.get("clone"):
            self._write("updates", node.this)
        if exp.TemporaryProperty in properties:
            self._write("temporary", node.this)
        self._targets.add(id(node.this.find(exp.Table)))

    def _drop(self, node: exp.Drop) -> None:
        if node.kind in ("TABLE", "VIEW"):
            is_view = node.kind == "VIEW" and not node.args.get("materialized")
            self._write("views" if is_view else "empties", *(node.args.get("tables") or [node.this]))
        else:
            self._unknown = True
            self._targets.update(map(id, node.find_all(exp.Table)))

    def _alter(self, node: exp.Alter) -> None:
        self._targets.update(map(id, node.find_all(exp.Table)))
        move = node.find(exp.AlterRename, exp.SwapTable)
        if node.kind != "TABLE":
            self._unknown = True
        elif move is None:
            self._write("updates", node.this)
        else:
            old, new = self._name(node.this), self._name(move.this)
            if len(new) == 1 and self._dialect != "snowflake":
                new = old[:-1] + new  # The table stays in its schema. Snowflake moves it to the session's.
            self._names["replaces"].update(dict.fromkeys(filter(None, [old, new])))


def _walk(tree: exp.Expr) -> Iterator[tuple[exp.Expr, frozenset[str]]]:
    """Each node, parents first, with the names of the CTEs that it can see."""
    stack: list[tuple[exp.Expr, frozenset[str]]] = [(tree, frozenset())]
    while stack:
        node, ctes = stack.pop()
        yield node, ctes
        children = []
        if clause := node.args.get("with_"):
            everything = ctes | {cte.alias.lower() for cte in clause.expressions}
            for cte in clause.expressions:
                # Without RECURSIVE, the inner `t` of `WITH t AS (SELECT * FROM t)` is a table.
                is_recursive = clause.args.get("recursive") and isinstance(cte.this.unnest(), exp.SetOperation)
                ctes |= {cte.alias.lower()} if is_recursive else set()
                children.append((cte, ctes))
                ctes |= {cte.alias.lower()}
            ctes = everything
        children += [
            (each, ctes) for each in node.iter_expressions() if not isinstance(each, (exp.With, *_DEFINITIONS))
        ]
        stack += reversed(children)


def _is_built_in(call: exp.Anonymous) -> bool:
    name = call.name.lower()
    return name in _BUILT_IN_FUNCTIONS or name.startswith(_SYSTEM_PREFIXES)


def _is_stage(node: exp.Expr) -> bool:
    """Snowflake's `@stage`, or an address in quotes."""
    return isinstance(node, exp.Literal) or (
        isinstance(node, exp.Table) and isinstance(node.this, exp.Var | exp.Literal)
    )


def _may_lack_a_key(code: list[str], dialect: DialectName) -> bool:
    """Postgres takes an ON CONFLICT that names no key even where no key can find the rows, and then adds them all."""
    return dialect == "postgres" and ("conflict", "do") in pairwise(code)


def _merge_only_adds(node: exp.Merge) -> bool:
    never_matches = node.args.get("on") and any(truth(each) is False for each in conjuncts(node.args["on"]))
    # BigQuery's way to replace rows: ON FALSE, with WHEN NOT MATCHED BY SOURCE THEN DELETE.
    return bool(never_matches) and not any(when.args.get("source") for when in node.find_all(exp.When))


def _from_tokens(statement: str, code: list[str], dialect: DialectName) -> Effects:
    """What the tokens alone show of a statement that sqlglot does not read."""
    try:
        # Without the bracket, the tokenizer takes all that follows REFRESH or BEGIN as one string.
        tokens = _grammar(dialect).tokenize("(" + _head(statement, dialect))[1:]
        if code[:3] == ["refresh", "materialized", "view"]:
            return Effects(replaces=(_name_at(tokens, 4 if "concurrently" in code[3:4] else 3),))
    except Exception:
        return Effects(unknown=True)
    starts = [at for at, token in enumerate(tokens[:-2]) if token.token_type == TokenType.INSERT]
    targets = tuple(_name_at(tokens, at + 2) for at in starts if tokens[at + 1].token_type == TokenType.INTO)
    if ("on", "conflict") in pairwise(code) and not _may_lack_a_key(code, dialect):
        return Effects(updates=targets, unknown=True)
    return Effects(appends=targets, unknown=True)


def _head(statement: str, dialect: DialectName) -> str:
    """As much as is worth reading, cut outside any quotes."""
    if len(statement) <= LONGEST_STATEMENT:
        return statement
    return statement[: code_only(statement, dialect).rfind(" ", 0, LONGEST_STATEMENT // 10)]


def _name_at(tokens: list[Token], at: int) -> Name:
    parts = [tokens[at].text]
    while at + 2 < len(tokens) and tokens[at + 1].token_type == TokenType.DOT:
        at += 2
        parts.append(tokens[at].text)
    return tuple(".".join(parts).lower().split("."))  # BigQuery quotes a whole path as one name.

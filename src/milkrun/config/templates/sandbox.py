"""The Jinja sandbox, and its errors in milkrun's words."""

from collections.abc import Callable, Mapping
from datetime import timedelta
from functools import lru_cache, partial
from typing import Any

from jinja2 import StrictUndefined, Template, TemplateSyntaxError, Undefined, pass_context
from jinja2.runtime import Context, LoopContext, Macro
from jinja2.sandbox import ImmutableSandboxedEnvironment

from milkrun.config.templates.budget import BUDGET, MAX_CALL_DEPTH, METERS, Budget, CostCounter, budget_of
from milkrun.config.templates.formats import format_date, format_number
from milkrun.config.templates.language import FILTERS, METHODS, TEXT_FILTERS, parsed
from milkrun.config.templates.scope import Names
from milkrun.core.errors import MilkrunError, suggest
from milkrun.core.text import shorten, text_of, to_json


class _Unknown(StrictUndefined):
    @property
    def _undefined_message(self) -> str:
        names, name = self._undefined_obj, str(self._undefined_name)
        if isinstance(names, Names):
            return f'unknown name "{names._label}.{name}"; {suggest(name, names._values)}'
        return super()._undefined_message


def printable(value: Any) -> Any:
    """Raises for an unknown name, and for what has no sensible text."""
    if isinstance(value, StrictUndefined):
        value._fail_with_undefined_error()
    if isinstance(value, Undefined):  # From an `if` with no `else`.
        return None
    if isinstance(value, Names):
        raise TypeError(f"name one of its values: {', '.join(f'{value._label}.{name}' for name in value._values)}")
    if callable(value):
        raise TypeError("this is a function; call it with ()")
    if isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            printable(item)
    return value


def _printed(value: Any) -> str:
    return text_of(printable(value), to_the_second=True)


def _number(kind: Callable[[Any], Any], value: Any, default: Any = None) -> Any:
    """Jinja's own filters turn NULL, and any text that is no number, into 0 unasked."""
    try:
        return default if value is None else kind(value)
    except ValueError:
        if default is None:
            raise
        return default


class Sandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset(["*", "**", "%"])

    def __init__(self, finalize: Callable[..., str], as_text: Callable[[Any], str] = _printed) -> None:
        """`finalize` gives the output of a placeholder, and `as_text` what `~` and the text filters work on."""
        # The optimizer would work out constant expressions where nothing counts them.
        super().__init__(undefined=_Unknown, finalize=finalize, keep_trailing_newline=True, optimized=False)
        self._as_text = as_text
        self.globals = {"range": self.globals["range"], "days": lambda number: timedelta(days=number)}
        self.filters.update(
            tojson=lambda value: to_json(printable(value)),
            int=partial(_number, int),
            float=partial(_number, float),
            format_number=lambda value, *code: format_number(printable(value), *code),
            format_date=lambda value, *code: format_date(printable(value), *code),
        )
        self.filters = {name: self._metered(name, self.filters[name]) for name in FILTERS}
        self.filters.update(METERS, _text=as_text)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        budget_of(context).before_operator(operator, left, right)
        return super().call_binop(context, operator, left, right)

    def call(self, context: Context, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        if isinstance(function, Macro | LoopContext):
            return self._call_nested(context, function, args, kwargs)
        method = getattr(function, "__wrapped__", function)  # Jinja wraps str.format.
        if hasattr(method, "__self__"):
            if method.__name__ not in METHODS:
                raise TypeError(f'unknown method "{method.__name__}"; {suggest(method.__name__, METHODS)}')
            if isinstance(method.__self__, str):
                self._as_text(method.__self__)  # It refuses text that must stay as it is.
            given = [*args, *(value for name, value in kwargs.items() if name != "_loop_vars")]
            budget_of(context).before_call(method.__name__, method.__self__, given)
        return super().call(context, function, *args, **kwargs)

    def _call_nested(self, context: Context, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        budget = budget_of(context)
        budget.call_depth += 1
        if budget.call_depth > MAX_CALL_DEPTH:
            raise OverflowError(f"macros call each other more than {MAX_CALL_DEPTH} levels deep")
        result = super().call(context, function, *args, **kwargs)
        budget.call_depth -= 1
        return result

    def _metered(self, name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        @pass_context
        def metered(context: Context, value: Any, *args: Any, **kwargs: Any) -> Any:
            if name in TEXT_FILTERS:
                if value is None:
                    return None
                value = self._as_text(value)
            elif name == "join" and len(args) < 2 and "attribute" not in kwargs:
                value = [self._as_text(item) for item in value]
            budget_of(context).before_call(name, value, [*args, *kwargs.values()])
            return context.call(function, value, *args, **kwargs)

        return metered


TEXT = Sandbox(_printed)


@lru_cache(maxsize=4096)
def _compiled(sandbox: Sandbox, source: str) -> Template:
    return sandbox.from_string(CostCounter().visit(parsed(sandbox, source)).set_environment(sandbox))


def render(sandbox: Sandbox, source: str, names: Mapping[str, Any]) -> str:
    """A template that is filled in from within another spends the same budget."""
    try:
        return "".join(_compiled(sandbox, source).generate({BUDGET: Budget(), **names}))
    except MilkrunError:
        raise
    except Exception as error:  # A template can raise whatever its expressions raise.
        reason = error.message if isinstance(error, TemplateSyntaxError) else error
        raise MilkrunError(f"in the template `{shorten(' '.join(source[:500].split()), 60)}`: {reason}") from error

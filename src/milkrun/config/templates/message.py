"""Templates that people read: a title, a subject and a body."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

from jinja2 import pass_context
from jinja2.runtime import Context

from milkrun.config.templates.budget import budget_of
from milkrun.config.templates.formats import readable
from milkrun.config.templates.language import tag_characters
from milkrun.config.templates.sandbox import Sandbox, printable, render
from milkrun.config.templates.scope import FIXED_NAMES, Names, is_template
from milkrun.core.errors import MilkrunError
from milkrun.core.text import shorten, text_of

# In a template's context, under a name that it cannot spell.
_NESTED = "(nested)"


def for_people(value: Any) -> str:
    return text_of(readable(printable(value)), to_the_second=True)


class MessageSandbox(Sandbox):
    def __init__(self, finalize: Callable[..., str]) -> None:
        super().__init__(finalize, for_people)
        self.filters["template"] = self._fill_in

    @pass_context
    def _fill_in(self, context: Context, value: Any) -> str | None:
        """Once: the placeholders in a value of a stored template stay as they are."""
        if printable(value) is None:
            return None
        source = for_people(value)
        if _NESTED in context or not is_template(source):
            return value if isinstance(value, str) else source
        # Compiling is far slower than any step, and a loop could ask for it again and again.
        budget_of(context).spend(steps=500 + 10 * tag_characters(self, source))
        names = context.get_all()
        try:
            filled = render(self, source, {**names, _NESTED: True})
        except MilkrunError as error:
            # No MilkrunError, so that the template around it is named too, and with it the column.
            raise ValueError(_first_problem(source, names, self.filters) or str(error)) from None
        # What was marked as Markdown stays so.
        return type(value)(filled) if isinstance(value, str) else filled


def _first_problem(source: str, names: Mapping[str, Any], filters: Collection[str]) -> str | None:
    """In the words of `validate`, which cannot see a stored template."""
    from milkrun.config.templates.validate import problems_in

    known = {name: FIXED_NAMES.get(name) for name, value in names.items() if isinstance(value, Names)}
    problems = problems_in(source, known, {"template", "markdown"} & {*filters}, sql=False)
    shown = shorten(" ".join(source.split()), 60)
    return next((f"in the stored text `{shown}`: {problem}" for _, problem in problems), None)


MESSAGE = MessageSandbox(for_people)

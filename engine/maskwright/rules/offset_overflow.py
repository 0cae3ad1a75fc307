"""`offset-overflow`: an access is out of bounds because its offset wraps int32."""

from collections.abc import Iterator

from maskwright.rules import out_of_bounds
from maskwright.rules.context import Context
from maskwright.rules.rule import RuleStage, Violation, rule


@rule("offset-overflow", "error", stage=RuleStage.LIVE, fix=out_of_bounds.fix)
def check(context: Context) -> Iterator[Violation]:
    return out_of_bounds.faults(context, from_wrap=True)

"""Gives an access a mask, or extends the one that it has."""

import ast
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, cached_property

from maskwright.model.report import Fix
from maskwright.model.results import AnalysedLaunch
from maskwright.repair import access_call, candidates
from maskwright.repair.address import Address
from maskwright.repair.choice import Choice, Chooser, Conditions
from maskwright.repair.condition import conjunction
from maskwright.repair.evidence import Evidence
from maskwright.repair.mask_edit import needs_of_other, write_mask
from maskwright.repair.probe import Probed, probe
from maskwright.repair.proof import Recheck, lost_only_faults, prove
from maskwright.repair.scope import Scope
from maskwright.repair.site import FaultySite
from maskwright.repair.trial import Trial
from maskwright.repair.vocabulary import Vocabulary

_EXAMPLES = 3  # launches to learn from, as each may be ragged along another axis


class MaskSearch:
    def __init__(self, site: FaultySite) -> None:
        self._site = site
        self._probed: dict[AnalysedLaunch, dict[int, Probed]] = {}
        self._prove = cache(lambda mask: prove(site, write_mask(site, mask).edits))
        self._holds = cache(self._is_proven)

    def reuse(self) -> Fix | None:
        """A fix from masks and comparisons that the author wrote for the same indices."""
        return self._find(may_build=False)

    def build(self) -> Fix | None:
        """A fix that may also compare indices with the kernel's sizes."""
        return self._find(may_build=True)

    @cached_property
    def _words(self) -> Vocabulary | None:
        site = self._site
        pointer, scope = access_call.argument(site, "pointer"), Scope(site.function, site.call)
        is_loop_test = isinstance(scope.enclosing[-1], ast.While)
        if not pointer or is_loop_test or "mask" not in access_call.parameters(site):
            return None
        return Vocabulary(scope, pointer)

    def _find(self, may_build: bool) -> Fix | None:
        example, given = self._site.example.checked, Choice((), ())
        for _ in range(_EXAMPLES):
            unmet = None
            for choice in self._choices(example, given, may_build):
                if self._holds(choice.conditions):
                    return self._offer(choice)
                if still_faulty := self._prove(choice.conditions).still_faulty:
                    unmet = unmet or (still_faulty, choice)
            if not unmet or unmet[0] is example:
                break
            example, given = unmet
        return None

    def _choices(self, example: AnalysedLaunch, given: Choice, may_build: bool) -> Iterator[Choice]:
        words, visits = self._words, self._site.visits
        site = replace(self._site, visits=[visit for visit in visits if visit.checked is example])
        if not words or not site.faults:
            return
        if example not in self._probed:
            self._probed[example] = probe(site, example, words.everything)
        if not (accesses := self._probed[example]):
            return
        address = Address(accesses[site.example.number])
        evidence = Evidence(site, address, words, site.view)
        conditions = list(candidates.stated(address, words))
        if may_build:
            conditions += candidates.built(address, words, site.view)
        elif not (conditions := list(filter(evidence.is_authors, conditions))):
            return
        trial = Trial(accesses.values(), [*given.conditions, *conditions], site.budget)
        x, y, z = (size - 1 for size in example.launch.grid)
        trial.focus({(0, 0, 0), (x, y, z), site.fault.program})
        if set(given.conditions) <= set(trial.usable):
            yield from Chooser(trial, evidence, given).choices()

    def _offer(self, choice: Choice) -> Fix | None:
        site, conditions = self._site, choice.conditions
        for meant, rival in choice.ties:
            if self._holds(tuple(rival if each == meant else each for each in conditions)):
                first, second = (ast.unparse(each.spelled()) for each in (meant, rival))
                site.remark = (
                    f"no fix is offered: `{first}` and `{second}` both fit every known launch, "
                    "and nothing shows which is meant"
                )
                return None
        if len(needs_of_other(site)) > 1:
            site.remark = (
                f"the mask `{conjunction([each.spelled() for each in conditions])}` fits, but no "
                "one `other=` is neutral for all that the value feeds; mask the load, and give "
                "each reduction its own `where`"
            )
            return None
        return write_mask(site, conditions)

    def _is_proven(self, mask: Conditions) -> bool:
        results = self._prove(mask).results
        return bool(results) and all(self._keeps_work(mask, result) for result in results)

    def _keeps_work(self, mask: Conditions, result: Recheck) -> bool:
        site, checked, pairs = self._site, result.before, list(result.accesses())
        if all(lost_only_faults(*pairs[index]) for index in site.indices.get(checked, ())):
            return True
        texts = (text for condition in mask for text in condition.probes)
        accesses = self._probed.get(checked) or probe(site, checked, texts)
        trial = Trial(accesses.values(), mask, site.budget)
        return bool(accesses) and len(trial.usable) == len(mask) and trial.is_harmless(*mask)

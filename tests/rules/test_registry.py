"""Codes, their pages and the settings all follow from the rules' own modules."""

import pytest

from maskwright import rules
from maskwright.driver.opening import find_project
from maskwright.model.launch import Place
from maskwright.model.reasons import Why
from maskwright.model.report import Failure, FailureKind
from maskwright.rules import out_of_bounds
from maskwright.rules.failures import finding_of
from maskwright.rules.rule import all_rules, by_code, page_of
from maskwright.workspace.files import Workspace
from support.engine import check
from support.front import BUGGY

NEW_RULE = """
from maskwright.rules.rule import RuleStage, Violation, rule

@rule("any-access", "hint", stage=RuleStage.LIVE)
def check(context):
    for span in context.results.sites:
        yield Violation(span, "here is one")
"""


def test_rules_and_pages_match(request):
    pages = sorted((request.config.rootpath / "docs" / "codes").iterdir())
    assert sorted(map(page_of, by_code())) == pages


@pytest.mark.parametrize("kind", FailureKind)
def test_every_kind_of_failure_has_a_code(kind):
    finding = finding_of(Failure(kind, Why.QUOTED("text"), Place("gone.py", 2)), Workspace())
    assert (finding.message, finding.span.line) == ("text", 2)
    assert finding.code in [rule.code for rule in all_rules()]


def test_a_new_rule_is_one_file(tmp_path, monkeypatch, request):
    (tmp_path / "any_access.py").write_text(NEW_RULE)
    (tmp_path / "pyproject.toml").write_text("[tool.maskwright]\nignore = ['any-access']\n")
    assert find_project(str(tmp_path)).mistakes
    monkeypatch.setattr(rules, "__path__", [*rules.__path__, str(tmp_path)])
    all_rules.cache_clear()
    request.addfinalizer(all_rules.cache_clear)
    assert not find_project(str(tmp_path)).mistakes
    (folder := tmp_path / "project").mkdir()
    codes = [finding.code for finding in check(folder, BUGGY).findings]
    assert sorted(codes) == ["any-access", "any-access", "out-of-bounds"]


def test_a_rule_for_errors_that_raises_is_not_silent(tmp_path, monkeypatch):
    monkeypatch.setattr(out_of_bounds, "_violation", None)
    report = check(tmp_path, BUGGY)
    assert [finding.code for finding in report.findings] == ["internal-error"]
    assert report.incomplete
    assert [site.verdict for site in report.sites] == ["out-of-bounds", "safe"]

"""One module for each finding code. Every `Rule` in them is found by `rule.all_rules`."""

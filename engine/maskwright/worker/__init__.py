"""Runs checks in processes of their own, where users' code can hang or crash without harm.

    client (in the server or the CLI)  <->  warm process  <->  one forked child for each check

The client imports `client`, and nothing that imports torch.
"""

import logging

import pytest


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    logger = logging.getLogger("facetasks")
    monkeypatch.setattr(logger, "handlers", [])  # `main` sets these
    monkeypatch.setattr(logger, "propagate", True)

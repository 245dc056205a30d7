"""The Python API, which the commands and the workflows call too.

Settings are a mapping of dotted keys, such as `{"train.epochs": 5}`; keys with no dot may be keywords.
A mistake raises `UserError`.
"""

"""Reads what a model wrote: its reasoning apart from its answer, its JSON and its tool calls.

Every role and back end reads replies through this package. A new family of models needs only a
row in `reasoning.MARKUPS` or `calls.SYNTAXES`.
"""

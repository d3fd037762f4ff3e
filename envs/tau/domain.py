"""What tells retail from airline. Everything else in this folder serves both."""

import random
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import BaseModel

from ...core.records import JsonObject
from ..tools.calls import Exchange
from .database import Draft, Key, Tables
from .task import Task
from .toolkit import Toolkit


def id_field(table: str) -> str:
    """Return the field in which a table's records hold their own key."""
    return "flight_number" if table == "flights" else f"{table[:-1]}_id"


class Domain(ABC):
    """One line of business. A `customer` is the record of the user whom a task is about."""

    name: str  # as upstream's folder is named
    toolkit: Toolkit
    forms: Mapping[str, type[BaseModel]]  # the form of each table's records
    file_forms: Mapping[str, type[BaseModel]]  # the same, for the tables of upstream's db.json
    bookings: str  # the table of what customers buy, and the field in which a user lists theirs
    getters: Mapping[str, str]  # for an id's argument, the tool that shows its record
    overview: str  # a tool that takes no argument

    def from_file(self, tables: Tables) -> Tables:
        """Return the tables as the tools use them, from the tables of upstream's file."""
        return tables

    def as_file(self, tables: Tables) -> Tables:
        """Undo `from_file`."""
        return tables

    @abstractmethod
    def generate(self, rng: random.Random, seed: int) -> Task:
        """Draw a task with a small database of its own. `seed` decides what all tasks share."""

    @abstractmethod
    def plausible_calls(
        self, draft: Draft, customer: JsonObject, rng: random.Random
    ) -> Iterator[Exchange]:
        """Yield calls of every tool on the customer's records. Many will be refused."""

    @abstractmethod
    def near_misses(
        self, draft: Draft, customer: JsonObject, call: Exchange, rng: random.Random
    ) -> Iterator[tuple[str, JsonObject]]:
        """Yield families of mistakes, each with the arguments to replace in an accepted call."""

    @abstractmethod
    def repairs(self, draft: Draft, table: str, wanted: JsonObject) -> Iterator[Exchange]:
        """Yield calls that set the parts of a record that can be set again at no cost."""

    @abstractmethod
    def related(self, draft: Draft, booking: JsonObject) -> Iterator[Key]:
        """Yield the records that a change to an order or reservation is likely to need."""

    @abstractmethod
    def shown_by(self, call: Exchange, value: Any) -> Iterator[tuple[Key, Any]]:
        """Yield the records that a call's decoded reply claims to show whole."""

    @abstractmethod
    def misfit(
        self, known: Mapping[Key, JsonObject | None], call: Exchange, value: Any
    ) -> str | None:
        """Return the label of a fault that a decoded reply has whatever the unknown records are."""

    def named_in(self, tables: Tables, call: Exchange) -> Iterator[Key]:
        """Yield the records that a call names by several arguments together."""
        return iter(())

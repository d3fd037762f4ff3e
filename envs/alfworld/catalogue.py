"""What rooms hold and where things usually lie. Frequencies follow the official games loosely."""

import functools
from typing import NamedTuple

from ..wording import word_set


class Furniture(NamedTuple):
    chance: float
    fewest: int = 1
    most: int = 1


class Room(NamedTuple):
    furniture: dict[str, Furniture]
    usual: str  # object types in every such room
    occasional: str


ROOMS = {
    "kitchen": Room(
        {
            "Cabinet": Furniture(1, 3, 18),
            "CoffeeMachine": Furniture(1),
            "CounterTop": Furniture(1, 1, 3),
            "DiningTable": Furniture(0.4, 1, 2),
            "Drawer": Furniture(0.95, 2, 10),
            "Fridge": Furniture(1),
            "GarbageCan": Furniture(1),
            "Microwave": Furniture(1),
            "Shelf": Furniture(0.4, 3, 3),
            "SinkBasin": Furniture(1),
            "StoveBurner": Furniture(1, 4, 4),
            "Toaster": Furniture(1),
        },
        "Apple Bowl Bread ButterKnife Cup DishSponge Egg Fork Knife Lettuce Mug Pan PepperShaker "
        "Plate Pot Potato SaltShaker SoapBottle Spatula Spoon Tomato",
        "CellPhone CreditCard Glassbottle HousePlant Kettle Ladle PaperTowelRoll Statue Vase "
        "WineBottle",
    ),
    "living room": Room(
        {
            "ArmChair": Furniture(0.95, 1, 2),
            "Cabinet": Furniture(0.25, 1, 6),
            "CoffeeTable": Furniture(0.65, 1, 2),
            "DiningTable": Furniture(0.45),
            "Drawer": Furniture(0.8, 1, 9),
            "Dresser": Furniture(0.5),
            "GarbageCan": Furniture(1),
            "Ottoman": Furniture(0.12),
            "Safe": Furniture(0.18),
            "Shelf": Furniture(0.5, 1, 13),
            "SideTable": Furniture(1, 1, 4),
            "Sofa": Furniture(1),
            "TVStand": Furniture(0.25),
        },
        "Box CreditCard KeyChain Laptop Pillow RemoteControl Statue Television",
        "Book Candle CellPhone DeskLamp HousePlant Newspaper Pen Plate TissueBox Vase Watch",
    ),
    "bedroom": Room(
        {
            "ArmChair": Furniture(0.17),
            "Bed": Furniture(1),
            "Cabinet": Furniture(0.12, 1, 4),
            "Desk": Furniture(0.85, 1, 2),
            "Drawer": Furniture(1, 2, 10),
            "Dresser": Furniture(0.4),
            "GarbageCan": Furniture(1),
            "LaundryHamper": Furniture(0.35),
            "Safe": Furniture(0.35),
            "Shelf": Furniture(0.65, 1, 10),
            "SideTable": Furniture(0.7, 1, 2),
        },
        "AlarmClock Book CD CellPhone CreditCard DeskLamp KeyChain Laptop Pen Pencil Pillow",
        "BaseballBat BasketBall Bowl HousePlant Mug TeddyBear TennisRacket TissueBox",
    ),
    "bathroom": Room(
        {
            "BathtubBasin": Furniture(0.55),
            "Cabinet": Furniture(0.6, 2, 6),
            "Cart": Furniture(0.08),
            "CounterTop": Furniture(1),
            "Drawer": Furniture(0.35, 1, 8),
            "GarbageCan": Furniture(1),
            "HandTowelHolder": Furniture(1, 1, 2),
            "Shelf": Furniture(0.2, 1, 4),
            "SinkBasin": Furniture(1, 1, 2),
            "Toilet": Furniture(1),
            "ToiletPaperHanger": Furniture(1),
            "TowelHolder": Furniture(1, 1, 2),
        },
        "Candle Cloth HandTowel SoapBar SoapBottle SprayBottle ToiletPaper Towel",
        "DishSponge PaperTowelRoll Plunger TissueBox",
    ),
}

# The chance that a room's receptacles of this type have doors.
DOORS = {"Cabinet": 0.8, "Drawer": 0.85, "Fridge": 1.0, "Microwave": 1.0, "Safe": 1.0}

_TABLES = "Desk SideTable CoffeeTable Dresser DiningTable"
_SEATS = "Sofa ArmChair Ottoman"

# Where each type lies, likeliest first. These are also the places that accept it.
_PLACES = {
    "Apple Potato Tomato": "CounterTop Fridge DiningTable GarbageCan SinkBasin Microwave",
    "Egg": "Fridge CounterTop GarbageCan SinkBasin Microwave DiningTable",
    "Lettuce": "CounterTop Fridge DiningTable SinkBasin GarbageCan",
    "Bread": "CounterTop DiningTable Fridge Microwave GarbageCan",
    "ButterKnife Fork Knife Spatula Spoon": "CounterTop Drawer DiningTable SinkBasin",
    "Ladle": "CounterTop Drawer Cabinet DiningTable SinkBasin",
    "Bowl Plate": f"Cabinet CounterTop Fridge Shelf {_TABLES} SinkBasin Microwave",
    "Cup": "Cabinet Fridge CounterTop SinkBasin DiningTable Microwave Shelf",
    "Mug": "CounterTop CoffeeMachine Desk Fridge Cabinet Shelf DiningTable SideTable SinkBasin "
    "Microwave Dresser",
    "Pan Pot": "StoveBurner CounterTop Cabinet Fridge DiningTable SinkBasin",
    "Kettle": "StoveBurner CounterTop Cabinet DiningTable SinkBasin Shelf",
    "PepperShaker SaltShaker": "Cabinet CounterTop Drawer DiningTable Shelf",
    "Glassbottle WineBottle": "CounterTop Cabinet DiningTable Fridge Shelf GarbageCan",
    "DishSponge": "CounterTop Cabinet Drawer DiningTable SinkBasin BathtubBasin Toilet Shelf Cart",
    "SoapBottle SprayBottle": "CounterTop Cabinet Toilet GarbageCan Shelf DiningTable Drawer Cart",
    "SoapBar": "CounterTop Toilet SinkBasin Cabinet BathtubBasin Shelf GarbageCan Drawer Cart",
    "Cloth": "Cabinet BathtubBasin CounterTop Drawer SinkBasin Toilet Shelf Cart LaundryHamper",
    "Candle": "Toilet CounterTop Cabinet Shelf Drawer SideTable CoffeeTable DiningTable Cart",
    "ToiletPaper": "Toilet Cabinet CounterTop ToiletPaperHanger GarbageCan Drawer Shelf Cart",
    "HandTowel": "HandTowelHolder CounterTop Cabinet Drawer GarbageCan",
    "Towel": "TowelHolder",
    "Plunger": "Cabinet Cart",
    "PaperTowelRoll": "CounterTop GarbageCan Shelf DiningTable",
    "TissueBox": f"{_TABLES} Shelf CounterTop Drawer Cabinet Toilet TVStand Cart",
    "CreditCard KeyChain": f"Drawer {_TABLES} CounterTop Shelf {_SEATS} Safe",
    "CellPhone": f"Bed Drawer CounterTop {_TABLES} {_SEATS} Shelf Safe",
    "Watch": f"{_TABLES} Drawer Shelf Safe",
    "CD": "Drawer Desk GarbageCan Dresser SideTable Shelf Safe Cabinet",
    "Pen Pencil": f"Desk Drawer Shelf {_TABLES} GarbageCan",
    "Book": f"Bed {_TABLES} Drawer {_SEATS} Cabinet Shelf",
    "Laptop": f"Bed {_TABLES} {_SEATS}",
    "Newspaper RemoteControl": f"{_SEATS} {_TABLES} Shelf Drawer",
    "Box": f"{_TABLES} {_SEATS} Cabinet Shelf",
    "Pillow": f"Bed {_SEATS}",
    "TeddyBear": "Bed",
    "BaseballBat BasketBall TennisRacket": "Bed SideTable",
    "AlarmClock": "Desk Shelf SideTable Dresser",
    "Statue": f"Shelf CounterTop {_TABLES} Safe",
    "Vase": f"Shelf Cabinet CounterTop {_TABLES} Safe",
    "DeskLamp": "Desk SideTable Dresser Shelf",
    "HousePlant": "CounterTop SideTable CoffeeTable DiningTable Shelf Desk",
    "Television": "TVStand Dresser CoffeeTable SideTable",
}
PLACES = {
    kind: tuple(dict.fromkeys(places.split()))
    for kinds, places in _PLACES.items()
    for kind in kinds.split()
}

FIXED = frozenset({"DeskLamp", "HousePlant", "Television"})

_FOOD = "Apple Egg Potato Tomato"
PROPERTIES = {
    "cleanable": word_set(
        f"{_FOOD} Bowl ButterKnife Cloth Cup DishSponge Fork Kettle Knife Ladle Lettuce Mug Pan "
        "Plate Pot SoapBar Spatula Spoon"
    ),
    "heatable": word_set(f"{_FOOD} Bread Cup Mug Plate"),
    "coolable": word_set(f"{_FOOD} Bowl Bread Cup Lettuce Mug Pan Plate Pot WineBottle"),
    "sliceable": word_set(f"{_FOOD} Bread Lettuce"),
    "isReceptacleObject": word_set("Bowl Box Cup Mug Pan Plate Pot"),
    "toggleable": word_set("DeskLamp FloorLamp"),
}

# Types that the official games also use, and that the fact parser should know.
_OTHER_OBJECTS = (
    "Bathtub Blinds Boots Chair Curtains Faucet FloorLamp Footstool LaundryHamperLid LightSwitch "
    "Mirror Painting PaperTowel Poster ScrubBrush ShowerDoor ShowerGlass Sink StoveKnob "
    "ToiletPaperRoll WateringCan Window"
)
OBJECT_NAMES = frozenset(kind.lower() for kind in (*PLACES, *_OTHER_OBJECTS.split()))
RECEPTACLE_NAMES = frozenset(
    kind.lower() for room in ROOMS.values() for kind in (*room.furniture, "PaintingHanger")
)


@functools.cache
def usual_places(name: str) -> tuple[str, ...]:
    """Lower-case receptacle types for a lower-case object type, likeliest first."""
    kinds = (kind for kind in PLACES if kind.lower() == name)
    return tuple(place.lower() for kind in kinds for place in PLACES[kind])

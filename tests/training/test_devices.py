"""Choosing a card, for cards and launchers that are only described to torch."""

from contextlib import nullcontext

import pytest
import torch

from pgmuda.errors import PgmudaError
from pgmuda.training.devices import choose_device
from pgmuda.training.ranks import Ranks, joined

LAUNCHED = {"WORLD_SIZE": "8", "RANK": "5", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "1"}


@pytest.fixture
def cards(monkeypatch):
    """Describes a machine by its cards' capabilities, and torch by what it was built for."""

    def describe(*capabilities, built="sm_75 sm_80 sm_90"):
        for name, stand_in in {
            "is_available": lambda: True,
            "device_count": lambda: len(capabilities),
            "current_device": lambda: 0,
            "device": lambda _: nullcontext(),
            "get_arch_list": built.split,
            "get_device_name": lambda _: "Old card",
            "get_device_capability": lambda card: capabilities[card.index or 0],
        }.items():
            monkeypatch.setattr(torch.cuda, name, stand_in)

    return describe


@pytest.mark.parametrize(
    ("capability", "built", "usable"),
    [
        ((9, 0), "sm_80 sm_90a", True),
        ((8, 9), "sm_80 sm_90", True),
        ((12, 0), "sm_90 compute_90", True),
        ((12, 1), "sm_120", True),
        ((9, 4), "gfx942", True),
        ((6, 1), "sm_75 compute_75", False),
        ((7, 0), "sm_75 sm_80", False),
        ((12, 0), "sm_90 sm_100", False),
    ],
)
def test_a_card_is_taken_only_if_torch_has_kernels_for_it(cards, capability, built, usable):
    cards(capability, built=built)
    told = []
    assert choose_device(tell=told.append).type == ("cuda" if usable else "cpu")
    assert ["no kernels" in message for message in told] == [True] * (not usable)


def test_a_card_without_kernels_is_passed_over_or_if_named_refused(cards):
    cards((6, 1), (8, 6))
    assert choose_device() == choose_device("cuda:1") == torch.device("cuda", 1)
    with pytest.raises(PgmudaError, match=r"no kernels for cuda:0 .*6\.1"):
        choose_device("cuda:0")


@pytest.fixture
def launch(monkeypatch):
    """Sets a launcher's variables. No process group is made, so nothing is connected to."""
    stand_ins = {"get_rank": 5, "get_world_size": 8, "is_initialized": True}
    for name in ("init_process_group", "destroy_process_group", *stand_ins):
        monkeypatch.setattr(torch.distributed, name, lambda *_, name=name: stand_ins.get(name))

    def launch(variables):
        for name in (*LAUNCHED, "LOCAL_RANK", "LOCAL_WORLD_SIZE", "SLURM_LOCALID"):
            monkeypatch.delenv(name, raising=False)
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        return joined(torch.device("cuda"))

    return launch


@pytest.mark.parametrize(
    ("count", "more", "card"),
    [
        (4, {"LOCAL_RANK": "2", "LOCAL_WORLD_SIZE": "4"}, 2),
        (4, {"SLURM_LOCALID": "3"}, 3),
        (4, {}, 1),
        (1, {"LOCAL_RANK": "2"}, 0),
    ],
)
def test_each_process_finds_its_card_under_any_launcher(cards, launch, count, more, card):
    cards(*[(9, 0)] * count)
    with launch(LAUNCHED | more) as device:
        assert (device, Ranks.current()) == (torch.device("cuda", card), Ranks(5, 8))


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"WORLD_SIZE": "2"}, "RANK, MASTER_ADDR, MASTER_PORT must be set"),
        ({"WORLD_SIZE": "many"}, "not a count"),
        (LAUNCHED | {"LOCAL_RANK": "0", "LOCAL_WORLD_SIZE": "4"}, "has 2 for 4"),
    ],
)
def test_a_launch_that_cannot_work_is_explained(cards, launch, variables, message):
    cards((9, 0), (9, 0))
    with pytest.raises(PgmudaError, match=message), launch(variables):
        pass


def test_the_calling_programs_own_process_group_is_not_used(launch):
    assert torch.distributed.is_initialized() and Ranks.current() == Ranks(0, 1)

"""Random programs of calls, which must leave the same in every tensor whether they are compiled or not."""

import random

import pytest
import torch

LENGTH = 8
INPUTS = 3

# Each takes the kernels, two tensors that may overlap, and a number.
CALLS = {
    "put": lambda k, x, y, number: k.put.launch(1, 4, y, number),
    "mix": lambda k, x, y, number: k.mix.launch(1, 1, x, y, number),
    "flip": lambda k, x, y, number: k.flip.launch(1, 1, x, y, 4),
    "trade": lambda k, x, y, number: k.trade.launch(1, 1, x, y),
    "cheat": lambda k, x, y, number: k.cheat.launch(1, 1, {"from": x, "to": y}),
    "push": lambda k, x, y, number: k.push.launch(1, 1, x, y),
    "peek": lambda k, x, y, number: k.peek.launch(1, 1, y),
    "biased": lambda k, x, y, number: k.biased.launch(1, 2, y),
    "set_bias": lambda k, x, y, number: k.set_bias(number, y),
    "draw": lambda k, x, y, number: k.draw(y),
    "pure": lambda k, x, y, number: k.pure(x, y, 4),
    "staged": lambda k, x, y, number: k.staged(x, y),
}


def random_program(seed, with_clones):
    """Return some steps, and the tensors to give back. A step's operand is a tensor's index and an offset in it."""
    chance = random.Random(seed)
    count = INPUTS
    steps = []
    for _ in range(12):
        name = chance.choice([*CALLS, "new", "new", *["clone", "clone"] * with_clones])
        first = chance.randrange(count)
        second = chance.choice([first, chance.randrange(count), count - 1])
        steps.append((name, first, chance.randrange(4), second, chance.randrange(4), chance.randrange(1, 9)))
        count += name in ("new", "clone")
    return tuple(steps), tuple(index for index in range(INPUTS, count) if chance.random() < 0.5)


def run(k, steps, results, *inputs):
    tensors = list(inputs)
    for name, first, first_offset, second, second_offset, number in steps:
        if name == "clone":
            tensors.append(tensors[first].clone())
        elif name == "new":
            tensors.append(torch.empty_like(tensors[first]))
            k.put.launch(1, LENGTH, tensors[-1], number)
        else:
            CALLS[name](k, tensors[first][first_offset:], tensors[second][second_offset:], number)
    return [tensors[index] for index in results]


def outcome(k, function, program):
    """Run a program twice from a known state, and return all that it leaves."""
    inputs = [torch.arange(float(LENGTH)).add(10 * index).cuda() for index in range(INPUTS)]
    k.reset.launch(1, 1)
    k.rewind_draws()
    k.set_bias(1, None)
    results = [*function(k, *program, *inputs), *function(k, *program, *inputs)]
    state = torch.zeros(3).cuda()
    k.biased.launch(1, 3, state)
    k.peek.launch(1, 1, state)
    k.draw(state)
    return [tensor.tolist() for tensor in (*inputs, *results, state)]


# Inductor clones with a kernel of PyTorch's, which the stand-in cannot run.
@pytest.mark.parametrize(
    ("backend", "seed"),
    [*(("aot_eager", seed) for seed in range(12)), *(("inductor", seed) for seed in range(3))],
)
def test_a_program_gives_the_same_when_it_is_compiled(k, backend, seed):
    program = random_program(seed, with_clones=backend != "inductor")
    compiled = torch.compile(run, backend=backend, fullgraph=seed % 4 != 3)
    assert outcome(k, compiled, program) == outcome(k, run, program), program

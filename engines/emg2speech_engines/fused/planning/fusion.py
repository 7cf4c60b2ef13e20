"""Make fewer and larger steps of the recorded ones. No step writes over another's result, so any may move later."""

from collections import Counter
from collections.abc import Sequence

from emg2speech_engines.fused.code.elementwise import MOST_LINKS, RANK
from emg2speech_engines.fused.code.tiles import MOST_ADDENDS
from emg2speech_engines.fused.planning.products import Product
from emg2speech_engines.fused.planning.recorder import Step
from emg2speech_engines.fused.planning.steps import Call, Chain, Link
from emg2speech_engines.fused.planning.tensors import Buffer, Tensor

_COMMUTING = ("add", "multiply")
_GAINS = (2**-8, 2**8)  # One outside these could push the weights out of range.


def fused(steps: Sequence[Step], outputs: Sequence[Tensor]) -> list[Step]:
    """Also without whatever `outputs` do not need."""
    makers = {step.out.buffer: step for step in steps if step.out.is_whole}
    for step in steps:
        if isinstance(step, Product):
            while _take_activation(step, makers.get(step.x.buffer)):
                pass
    return _parts_copied_early(_trimmed(_joined(_needed(steps, outputs), outputs), outputs))


def _take_activation(product: Product, maker: Step | None) -> bool:
    """A leaky ReLU before a product becomes part of it, and so does a positive factor."""
    if not isinstance(maker, Chain) or not maker.source.lies_like(maker.out):
        return False
    ((function, operand),) = maker.links
    if operand.buffer.array is None or operand.buffer.size > 1:
        return False
    number = float(operand.buffer.array.item())
    if function == "leaky_relu" and 0 <= number <= 1:
        product.slope *= number
    elif function == "at_least" and number == 0:
        product.slope = 0
    elif function in ("multiply", "divide") and _GAINS[0] <= number <= _GAINS[1] and product.gain == 1:
        product.gain = number if function == "multiply" else 1 / number
    else:
        return False
    product.x = product.x.moved_to(maker.source)
    return True


def _needed(steps: Sequence[Step], outputs: Sequence[Tensor]) -> list[Step]:
    wanted = {output.buffer for output in outputs}
    kept = []
    for step in reversed(steps):
        if isinstance(step, Call) or step.out.buffer in wanted:
            wanted.update([tensor.buffer for tensor in step.reads])
            kept.append(step)
    return kept[::-1]


def _joined(steps: Sequence[Step], outputs: Sequence[Tensor]) -> list[Step]:
    """An elementwise function joins the step that made its input, if nothing else reads that."""
    readers = Counter([tensor.buffer for step in steps for tensor in step.reads] + [each.buffer for each in outputs])
    makers: dict[Buffer, Step] = {}
    result: dict[Step, None] = {}
    for step in steps:
        if isinstance(step, Chain) and step.out.is_whole:
            ((function, operand),) = step.links
            choices = [(step.source, operand), (operand, step.source)][: 2 if function in _COMMUTING else 1]
            # A product is the better host, since it spares a pass over memory.
            choices.sort(key=lambda pair: not isinstance(makers.get(pair[0].buffer), Product))
            for given, other in choices:
                maker = makers.get(given.buffer)
                if maker and readers[given.buffer] == 1 and _join(maker, given, Link(function, other), step.out):
                    del result[maker]
                    step = maker
                    break
        result[step] = None
        if step.out.is_whole:
            makers[step.out.buffer] = step
    return list(result)


def _join(maker: Step, given: Tensor, link: Link, out: Tensor) -> bool:
    """Have `maker` go on to apply `link` to its result, which `given` is a view of, and write `out`."""
    if isinstance(maker, Call) or not given.is_whole or not given.lies_like(out):
        return False
    if isinstance(maker, Chain):
        longer = Chain(out, maker.source, [*maker.links, link])
        if not maker.out.lies_like(out) or len(longer.links) > MOST_LINKS or len(longer.axes()) > RANK:
            return False
        maker.links = longer.links
    elif link.function != "add":
        return False
    elif link.operand.lies_like(out) and len(maker.addends) < MOST_ADDENDS:
        maker.addends += (maker.out.moved_to(link.operand),)
    elif maker.bias is None and _is_bias(link.operand, out, maker.out.shape[3]):
        assert link.operand.buffer.array is not None
        maker.bias = link.operand.buffer.array.ravel()
    else:
        return False
    maker.out = maker.out.moved_to(out)
    return True


def _is_bias(operand: Tensor, out: Tensor, outputs: int) -> bool:
    along_channels = operand.strides == tuple(int(stride == 1) for stride in out.strides)
    is_all = operand.buffer.size == outputs == operand.end and not operand.offset
    return operand.buffer.array is not None and along_channels and is_all


def _trimmed(steps: Sequence[Step], outputs: Sequence[Tensor]) -> list[Step]:
    """Each step computes only the stretch that later ones read. So context costs only where it is still needed."""
    stretches: dict[Buffer, tuple[int, int]] = {}

    def want(tensors: Sequence[Tensor]) -> None:
        for tensor in tensors:
            start, stop = stretches.get(tensor.buffer, (tensor.offset, tensor.end))
            stretches[tensor.buffer] = (min(start, tensor.offset), max(stop, tensor.end))

    want(outputs)
    kept = []
    for step in reversed(steps):
        if not isinstance(step, Call):
            start, stop = stretches[step.out.buffer]
            if start > step.out.offset or stop < step.out.end:
                step = step.trimmed(start, stop)
        want(step.reads)
        kept.append(step)
    return kept[::-1]


def _parts_copied_early(steps: Sequence[Step]) -> list[Step]:
    """A stream's state is the last frames of many tensors, gathered at the end. Each would be held whole till then."""
    made = {step.out.buffer for step in steps}
    times: dict[Step, int] = {}
    last_uses: dict[Buffer, int] = {}
    for index, step in enumerate(steps):
        time = index
        if isinstance(step, Chain) and step.source.buffer in made and _copies_a_small_part(step):
            time = last_uses[step.source.buffer]
        times[step] = time
        for tensor in (step.out, *step.reads):
            last_uses[tensor.buffer] = max(time, last_uses.get(tensor.buffer, 0))
    return sorted(steps, key=times.__getitem__)


def _copies_a_small_part(chain: Chain) -> bool:
    is_copy = all(link.function == "copy" for link in chain.links)
    return is_copy and 2 * chain.source.size <= chain.source.buffer.size
